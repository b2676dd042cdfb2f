"""A question that takes the place of the prompt until it is answered."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from rich.text import Text

from abhed.access.terminal.paint import clipped, joined, plain, wrapped


@dataclass
class Dialog:
    title: str
    options: Sequence[str] = ()
    """With none, the answer is typed."""
    letters: str = ""
    """A key for each option, beside its number."""
    chosen: int = 0
    secret: bool = False
    answer: asyncio.Future[int | str | None] = field(default_factory=asyncio.Future)

    def settle(self, answer: int | str | None) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)

    def press(self, key: str) -> None:
        numbers = "123456789"[: len(self.options)]
        for keys in (numbers, self.letters):
            if len(key) == 1 and key in keys:
                self.settle(keys.index(key))

    def rows(self, width: int, room: int) -> list[Text]:
        title = wrapped(plain(self.title, "bold"), width, " ")
        options = [self._option(number, width) for number in range(len(self.options))]
        if len(title) + sum(map(len, options)) > room:
            options = [self._option(number, 0) for number in range(len(self.options))]
        rows = [clipped(row, width) for option in options for row in option]
        return [*title, *around(rows, self.chosen, max(room - len(title), 1))]

    def _option(self, number: int, width: int) -> list[Text]:
        """With no width, on one row."""
        style, mark = ("bold", "›") if number == self.chosen else ("", " ")
        key = self.letters[number : number + 1]
        label = joined((self.options[number], style), (f" ({key})" if key else "", "dim"))
        return wrapped(
            label, width or 1 << 20, joined((f" {mark} ", "cyan"), (f"{number + 1}. ", style))
        )

    @property
    def hint(self) -> str:
        return f"{'↑↓ to choose · ' if self.options else ''}enter to confirm · esc to cancel"


def around(rows: list[Text], chosen: int, room: int) -> list[Text]:
    """As many rows as fit, the chosen one among them."""
    first = max(min(chosen - room // 2, len(rows) - room), 0)
    return rows[first : first + room]
