"""Keeps the secrets that Abhed knows out of the log and away from the model."""

MASK = "[masked secret]"
SHORTEST = 8


class Secrets:
    def __init__(self) -> None:
        self._values: list[str] = []

    def add(self, value: str) -> None:
        """Very short values are left alone: masking them would mangle ordinary text."""
        if len(value) >= SHORTEST and value not in self._values:
            self._values = sorted([*self._values, value], key=len, reverse=True)

    def mask(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return text
