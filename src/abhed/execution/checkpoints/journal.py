"""A session's record of what changed and who changed it: one JSON object a line.

base     the whole workspace as a manifest, and the Read rules in force
prompt   the user gave a new prompt
call     a call that can write has started; the file's mtime then says how long it lived
ours     changes made during a call, and whether any call is still running
theirs   changes made at any other time
mark     a point that a strategy may go back to
undone   these prompts have been undone
"""

import fcntl
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from abhed.core.errors import LogError
from abhed.core.home import private_folder
from abhed.execution.checkpoints.nodes import Node

Record = dict[str, Any]
Moves = dict[str, list[tuple[Node, Node]]]
"""Each path's changes in order. There are several if someone else changed it in between."""


def _parsed(content: bytes) -> list[Record]:
    return [json.loads(line) for line in content.split(b"\n")[:-1]]


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        private_folder(path.parent)
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.last_alive = os.fstat(self._fd).st_mtime
            content = path.read_bytes()
            self.records = _parsed(content)
        except (BlockingIOError, ValueError) as error:
            os.close(self._fd)
            if isinstance(error, ValueError):
                raise LogError(f"The checkpoint journal {path} is damaged. Delete it.") from None
            raise LogError(f"Session {path.name} is still running. Stop it first.") from None
        self._size = content.rfind(b"\n") + 1
        if self._size < len(content):
            os.ftruncate(self._fd, self._size)
        kinds = [each for each in self.records if each["kind"] in ("call", "ours")]
        self.in_call = bool(kinds) and kinds[-1].get("running", True)

    def add(self, kind: str, **fields: object) -> None:
        record = {"kind": kind, **fields}
        line = json.dumps(record).encode() + b"\n"
        if os.write(self._fd, line) < len(line):
            os.ftruncate(self._fd, self._size)
            raise OSError(0, "No space left for the journal")
        self._size += len(line)
        if kind in ("call", "ours"):
            self.in_call = bool(fields.get("running", True))
        if kind != "call" and fields.get("changes", True):
            self.records.append(record)

    def beat(self) -> None:
        with suppress(OSError):
            os.utime(self._fd)

    def close(self) -> None:
        os.close(self._fd)

    def by_prompt(self) -> dict[int, list[Record]]:
        """The session's changes that are still to undo, under each prompt's number."""
        prompts: dict[int, list[Record]] = {}
        number = 0
        for record in self.records:
            number += record["kind"] == "prompt"
            if record["kind"] == "ours":
                prompts.setdefault(number, []).append(record)
            for undone in record.get("prompts", ()):
                prompts.pop(undone, None)
        return prompts

    def moves(self, records: Iterable[Record]) -> Moves:
        """The net changes of the `ours` records.

        When calls of two sessions overlap, both see a change. It goes to the shorter call.
        """
        ours = [each for each in records if each["kind"] == "ours" and each["changes"]]
        claims = self._claims(ours[0]["start"]) if ours else {}
        moves: Moves = {}
        for record in ours:
            start, end = record["start"], record["end"]
            for path, (before, after) in record["changes"].items():
                rivals = claims.get((path, after), ())
                if any(a < end and start < b and b - a < end - start for a, b in rivals):
                    continue
                chain = moves.setdefault(path, [])
                if chain and chain[-1][1] == before:
                    before = chain.pop()[0]
                if before != after:
                    chain.append((before, after))
        return {path: chain for path, chain in moves.items() if chain}

    def _claims(self, since: float) -> dict[tuple[str, Node], list[tuple[float, float]]]:
        claims: dict[tuple[str, Node], list[tuple[float, float]]] = {}
        for other in self._path.parent.iterdir():
            with suppress(OSError, ValueError):
                # A journal with a suffix is about a working copy, which nobody shares.
                alone = other == self._path or other.suffix or self._path.suffix
                if alone or other.stat().st_mtime < since - 1:
                    continue
                for record in _parsed(other.read_bytes()):
                    made = record["changes"] if record["kind"] == "ours" else {}
                    for path, (_, after) in record.get("reverted", made).items():
                        window = record["start"], record["end"]
                        claims.setdefault((path, after), []).append(window)
        return claims
