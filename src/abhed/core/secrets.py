"""Keeps the secrets that Abhed knows out of the log and away from the model."""

import re
from binascii import b2a_base64
from collections.abc import Iterator, Mapping

MASK = "[masked secret]"
SHORTEST = 8
_SHORTEST_GUESS = 12

_SECRET_NAME = r"(?i)(?:^|_)(?:(?:API)?KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$|PGPASSWORD"
_URL_PASSWORD = r"://[^/\s:@]*:([^/\s@]+)@"


class Secrets:
    def __init__(self, *environments: Mapping[str, str]) -> None:
        self._values: list[str] = []
        for environment in environments:
            self.learn(environment)

    def learn(self, environment: Mapping[str, str]) -> None:
        """Variables count as secret by their names, as do the passwords in their URLs."""
        for name, value in environment.items():
            # A guess must not hide an ordinary word, as in POSTGRES_PASSWORD=postgres.
            if len(value) < _SHORTEST_GUESS:
                continue
            if re.search(_SECRET_NAME, name) and not value.startswith(("/", "~/", "./")):
                self.add(value)
            elif "@" in value and (found := re.search(_URL_PASSWORD, value)):
                self.add(found[1] if len(found[1]) >= _SHORTEST_GUESS else "")

    def add(self, value: str) -> None:
        """Very short values are left alone: masking them would mangle ordinary text."""
        if len(value := value.strip()) >= SHORTEST and value not in self._values:
            forms = {form for form in _forms(value) if len(form) >= SHORTEST and form not in MASK}
            self._values = sorted({*self._values, *forms}, key=lambda form: (-len(form), form))

    def mask(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def split(self, text: str) -> tuple[str, str]:
        """For text that comes in pieces: what can be shown now, and what may begin a secret."""
        text = self.mask(text)
        cut = len(text)
        for value in self._values:
            at = text.find(value[0], max(len(text) - len(value) + 1, 0), cut)
            while at >= 0 and not value.startswith(text[at:]):
                at = text.find(value[0], at + 1, cut)
            cut = cut if at < 0 else at
        return text[:cut], text[cut:]


def _forms(value: str) -> Iterator[str]:
    """The value as programs commonly print it: plain, by line, in JSON, in a URL, in base64."""
    raw = value.encode(errors="replace")
    yield value
    yield from (line for line in value.splitlines() if len(line) >= 2 * _SHORTEST_GUESS)
    yield value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    yield re.sub(rb"[^\w.~-]", lambda found: b"%%%02X" % found[0][0], raw).decode()
    for skip in range(3):
        # Only whole groups of three bytes encode the same whatever surrounds them.
        groups = raw[skip : skip + (len(raw) - skip) // 3 * 3]
        yield b2a_base64(groups, newline=False).decode()
