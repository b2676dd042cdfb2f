"""What the user is typing, with its history and its suggestions."""

import heapq
import re
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory

from abhed.core.home import private_folder
from abhed.core.text import printable, whole

FILES_OFFERED = 50


class Suggestion(NamedTuple):
    text: str
    """Replaces the word before the cursor."""
    note: str = ""


class Draft:
    def __init__(self, state: Path, folder: str) -> None:
        name = sha256(whole(folder).encode()).hexdigest()[:24]
        history = FileHistory(private_folder(state / "history" / "v1") / name)
        self.buffer = Buffer(history=history, multiline=True, tempfile_suffix=".md")
        self.buffer.on_text_changed += lambda _: self.suggest()
        self.buffer.on_cursor_position_changed += lambda _: self.suggest()
        self.commands: dict[str, str] = {}
        self.on_mention: Callable[[], object] = lambda: None
        """Called as an `@` is typed, so that the files can be listed afresh."""
        self.suggestions: list[Suggestion] = []
        self.chosen = 0
        self._word = ""
        self._files: list[tuple[str, str]] = []

    def set_files(self, paths: Sequence[str]) -> None:
        folders = {path[: found.end()] for path in paths for found in re.finditer("/", path)}
        self._files = [
            (path.lower(), path) for path in (*folders, *paths) if path == printable(path)
        ]
        self.suggest()

    def suggest(self) -> None:
        document = self.buffer.document
        word = re.split(r"\s", document.current_line_before_cursor[-500:])[-1]
        was_mention, self._word = self._word.startswith("@"), word
        self.suggestions, self.chosen = [], 0
        if word.startswith("/") and word == document.text:
            names = sorted(
                self.commands, key=lambda name: (name != word, not name.startswith(word))
            )
            self.suggestions = [Suggestion(n, self.commands[n]) for n in names if word[1:] in n]
        elif word.startswith("@"):
            if not was_mention:
                self.on_mention()
            paths = _matching(self._files, word[1:].lstrip('"').lower())
            self.suggestions = [Suggestion(f'@"{p}"' if " " in p else f"@{p}") for p in paths]

    @property
    def complete(self) -> bool:
        """There is no suggestion that would change the word."""
        return not self.suggestions or self.suggestions[self.chosen].text == self._word

    def accept(self) -> None:
        text = self.suggestions[self.chosen].text
        self.buffer.delete_before_cursor(len(self._word))
        self.buffer.insert_text(text if text.endswith("/") else f"{text} ")

    def take(self) -> str:
        self.buffer.text = whole(self.buffer.text)
        text = self.buffer.text
        self.buffer.reset(append_to_history=bool(text.strip()))
        self.suggest()
        return text.strip("\n").rstrip()

    def put_back(self, texts: Sequence[str]) -> None:
        self.buffer.document = Document("\n".join(filter(None, (*texts, self.buffer.text))))
        self.suggestions = []


def _matching(files: list[tuple[str, str]], query: str) -> list[str]:
    """Paths that hold the query come first, by name before folder. Else, its letters in order."""
    found = [(low, path) for low, path in files if query in low and low != query.rstrip("/") + "/"]
    if not found:
        letters = re.compile("".join(f"[^{re.escape(c)}]*+{re.escape(c)}" for c in query))
        found = [(low, path) for low, path in files if letters.match(low)]

    def rank(file: tuple[str, str]) -> tuple[bool, bool, bool, int, str]:
        low = file[0].rstrip("/")
        name = low.rpartition("/")[2]
        hidden = "/." in f"/{low}"
        return low != query, not name.startswith(query), hidden, low.count("/"), low

    return [path for _, path in heapq.nsmallest(FILES_OFFERED, found, key=rank)]
