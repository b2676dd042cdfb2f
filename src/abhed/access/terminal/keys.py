"""The keys. Those that prompt_toolkit binds for Emacs-style editing stay as they are."""

import time
from typing import TYPE_CHECKING

from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import ConditionalKeyBindings, KeyBindings, KeyBindingsBase
from prompt_toolkit.key_binding import KeyPressEvent as Press
from prompt_toolkit.keys import Keys

if TYPE_CHECKING:
    from abhed.access.terminal.screen import Screen

HELP = {
    "enter": "send; during a run, steer it",
    "ctrl+j": "new line (or \\ then enter, or alt+enter)",
    "esc": "interrupt",
    "shift+tab": "next mode",
    "↑ ↓": "history; ↑ also takes back a queued message",
    "ctrl+r": "search the history",
    "ctrl+g": "edit the message in $EDITOR",
    "ctrl+o": "unfold the last reasoning or output; again for the one before",
    "ctrl+c": "clear the message, or interrupt; twice to leave",
    "ctrl+d": "leave",
    "@path": "attach a file, a folder's listing or an image",
    "!command": "run it as yourself, outside the sandbox",
}

_SHIFT_ENTER = ("\x1b[13;2u", "\x1b[27;2;13~")
_BURST_SECONDS = 0.05
_TYPED_AHEAD = 3
"""Over a slow link, this many typed keys may arrive together with an enter."""


@Condition
def _alone() -> bool:
    """No key came with this one. Alt+X arrives as Esc and X together, and a paste all at once."""
    return not get_app().key_processor.input_queue


class _Enter:
    def __init__(self, screen: "Screen") -> None:
        self._screen, self._burst = screen, 0.0

    def __call__(self, press: Press) -> None:
        draft, buffer = self._screen.draft, self._screen.draft.buffer
        behind = len(press.key_processor.input_queue)
        if behind > _TYPED_AHEAD or time.monotonic() - self._burst < _BURST_SECONDS:
            # A paste, in a terminal that does not mark pastes.
            buffer.insert_text("\n")
            self._burst = time.monotonic()
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif not draft.complete and not buffer.text.startswith("/"):
            draft.accept()
        else:
            if not draft.complete:
                draft.accept()
            if text := draft.take():
                self._screen.tell("say", text)


def draft_keys(screen: "Screen") -> KeyBindingsBase:
    ANSI_SEQUENCES.update(dict.fromkeys(_SHIFT_ENTER, Keys.ControlJ))
    keys, draft, buffer = KeyBindings(), screen.draft, screen.draft.buffer
    add, tell = keys.add, screen.tell
    empty = Condition(lambda: not buffer.text)
    suggesting = Condition(lambda: bool(draft.suggestions))

    @add("up")
    @add("down")
    def move(press: Press) -> None:
        up = press.key_sequence[-1].key == Keys.Up
        if suggesting():
            draft.chosen = (draft.chosen + (-1 if up else 1)) % len(draft.suggestions)
        elif up and empty() and screen.queued:
            tell("take back")
        else:
            buffer.auto_up() if up else buffer.auto_down()
            draft.suggestions = []

    @add("escape", eager=_alone)
    def escape(press: Press) -> None:
        if suggesting():
            draft.suggestions = []
        else:
            tell("interrupt")

    @add("c-c")
    def cancel(press: Press) -> None:
        if not draft.take():
            tell("cancel")

    @add("tab")
    def tab(press: Press) -> None:
        if not _alone() and not (suggesting() and buffer.text.count("\n") == 0):
            buffer.insert_text("\t")
        elif suggesting():
            draft.accept()

    add("enter")(_Enter(screen))
    add("c-j")(lambda _: buffer.insert_text("\n"))
    add("escape", "enter")(lambda _: buffer.insert_text("\n"))
    add("c-d", filter=empty)(lambda _: tell("leave"))
    add("s-tab")(lambda _: tell("next mode"))
    add("c-o")(lambda _: tell("unfold"))
    add("c-g")(lambda _: buffer.open_in_editor())
    add("c-x", "c-e")(lambda _: buffer.open_in_editor())
    add("c-z")(lambda press: press.app.suspend_to_background())
    return ConditionalKeyBindings(keys, has_focus(buffer))


def dialog_keys(screen: "Screen") -> KeyBindingsBase:
    keys = KeyBindings()
    choosing = Condition(lambda: bool(screen.dialog and screen.dialog.options))

    @keys.add("enter")
    def enter(press: Press) -> None:
        if dialog := screen.dialog:
            dialog.settle(dialog.chosen if dialog.options else screen.reply.text.strip())

    @keys.add("escape", eager=_alone)
    @keys.add("c-c")
    @keys.add("c-d", filter=Condition(lambda: not screen.reply.text))
    def cancel(press: Press) -> None:
        if screen.dialog:
            screen.dialog.settle(None)

    @keys.add("up", filter=choosing)
    @keys.add("down", filter=choosing)
    def move(press: Press) -> None:
        if dialog := screen.dialog:
            step = -1 if press.key_sequence[-1].key == Keys.Up else 1
            dialog.chosen = (dialog.chosen + step) % len(dialog.options)

    @keys.add("<any>", filter=choosing)
    def pick(press: Press) -> None:
        if screen.dialog:
            screen.dialog.press(press.data)

    @keys.add(Keys.BracketedPaste)
    def paste(press: Press) -> None:
        if not choosing():
            screen.reply.insert_text(" ".join(press.data.splitlines()))

    return ConditionalKeyBindings(keys, Condition(lambda: screen.dialog is not None))
