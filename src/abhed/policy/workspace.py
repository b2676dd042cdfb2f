"""What policy needs of the sandbox."""

from collections.abc import Mapping, Sequence
from typing import Protocol


class Finished(Protocol):
    @property
    def code(self) -> int: ...
    @property
    def stdout(self) -> bytes: ...
    @property
    def stderr(self) -> bytes: ...


class Workspace(Protocol):
    @property
    def folder(self) -> str: ...
    @property
    def tier(self) -> str: ...
    @property
    def writable(self) -> bool: ...
    @property
    def host(self) -> str: ...

    @property
    def contained(self) -> bool: ...

    async def unenforced(self) -> Sequence[tuple[str, str]]: ...

    async def resolve(self, paths: Sequence[str]) -> list[str]: ...

    async def run(
        self,
        argv: Sequence[str],
        *,
        folder: str | None = None,
        env: Mapping[str, str] = {},
        stdin: bytes = b"",
    ) -> Finished: ...
