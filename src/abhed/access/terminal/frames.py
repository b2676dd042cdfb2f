"""Draws frames: finished rows go to the terminal's own scrollback, and a small area is redrawn."""

import os
import sys
from typing import Any, cast

from prompt_toolkit.application import Application
from prompt_toolkit.output.vt100 import Vt100_Output

_BEGIN, _END = "\x1b[?2026h", "\x1b[?2026l"
"""Synchronised output. Terminals that lack it ignore it."""


class Output(Vt100_Output):
    """Sends a whole frame in one write, so that nothing half-drawn is ever seen."""

    held = False

    @classmethod
    def standard(cls) -> "Output":
        output = cast(Output, cls.from_pty(sys.stdout, os.environ.get("TERM")))
        # Knowing the cursor's row would only stretch the live area to the foot of the window.
        output.enable_cpr = False
        return output

    def flush(self) -> None:
        if not self.held:
            super().flush()


class Frames:
    def __init__(self, app: Application[Any], output: Output) -> None:
        self._app, self._output = app, output
        self.pending: list[str] = []
        """Rows for the scrollback, which the next frame writes."""
        self._columns = output.get_size().columns
        self._above: list[dict[int, Any]] = []
        self._cursor_column = 0
        app.before_render += self._begin
        app.after_render += self._end

    def _begin(self, app: Application[Any]) -> None:
        output, columns = self._output, self._output.get_size().columns
        output.held = True
        output.write_raw(_BEGIN)
        if self.pending or columns != self._columns:
            app.renderer.erase()
        if columns < self._columns and _reflows():
            output.cursor_up(self._rows_added(columns))
            output.write_raw("\r")
            output.erase_down()
        self._columns = columns
        output.write_raw("".join(f"{row}\r\n" for row in self.pending))
        self.pending.clear()

    def _end(self, app: Application[Any]) -> None:
        if screen := app.renderer.last_rendered_screen:
            cursor = screen.get_cursor_position(app.layout.current_window)
            self._above = [screen.data_buffer[row] for row in range(cursor.y)]
            self._cursor_column = cursor.x
        self._output.write_raw(_END)
        self._output.held = False
        self._output.flush()

    def _rows_added(self, columns: int) -> int:
        """A narrowed terminal has wrapped the live area, so its top is further up than it was."""
        ends = (
            max((at for at, cell in row.items() if cell.char != " "), default=0)
            for row in self._above
        )
        return sum(end // columns for end in (*ends, self._cursor_column))


def _reflows() -> bool:
    cuts = "XTERM_VERSION" in os.environ or os.environ.get("TERM") == "linux"
    return "TMUX" in os.environ or not cuts
