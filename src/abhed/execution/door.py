"""What can be asked of an executor, in whichever tier it runs."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from msgspec import Struct

from abhed.core.events import Json
from abhed.execution.channel import OnFrame, OpError, Stream

FILE_LIMIT = 32 << 20
OUTPUT_QUOTA = 1 << 20
"""Of a command's output, this much of the start and this much of the end leave the sandbox."""


class File(Struct, frozen=True):
    path: str
    """With links resolved."""
    content: bytes
    stamp: str
    """Changes when the file does."""


class Finished(Struct, frozen=True):
    code: int
    stdout: bytes
    stderr: bytes


class Door(ABC):
    def __init__(self, folder: str) -> None:
        self.folder = folder
        """The workspace, as commands see it."""
        self.env: dict[str, str] = {}
        """Added to every spawn."""
        self._programs: dict[str, str | None] = {}

    @abstractmethod
    def open(
        self, op: str, data: bytes = b"", on_frame: OnFrame | None = None, **arguments: object
    ) -> Stream: ...

    async def call(self, op: str, data: bytes = b"", **arguments: object) -> tuple[Json, bytes]:
        return await self.open(op, data, None, **arguments).result()

    def spawn(
        self,
        argv: Sequence[str],
        on_frame: OnFrame,
        *,
        folder: str | None = None,
        env: Mapping[str, str] = {},
        stdin: bytes | None = b"",
        outputs: Sequence[Sequence[int]] = ((1,), (2,)),
        quota: int | None = OUTPUT_QUOTA,
    ) -> Stream:
        """Frames carry `output`, an index into `outputs`, and the last one carries `code`.

        With `stdin=None` the input stays open for `Stream.send`.
        """
        arguments: Json = {
            "argv": argv,
            "folder": folder or self.folder,
            "env": {**self.env, **env},
            "outputs": outputs,
            "quota": quota,
            "eof": stdin is not None,
        }
        return self.open("processes.spawn", stdin or b"", on_frame, **arguments)

    async def run(
        self,
        argv: Sequence[str],
        *,
        folder: str | None = None,
        env: Mapping[str, str] = {},
        stdin: bytes = b"",
        quota: int | None = OUTPUT_QUOTA,
    ) -> Finished:
        """Run a program to its end. Cancelling this kills it."""
        outputs = bytearray(), bytearray()
        stream = self.spawn(
            argv,
            lambda head, data: outputs[head["output"]].extend(data),
            folder=folder,
            env=env,
            stdin=stdin,
            quota=quota,
        )
        try:
            head, _ = await stream.result()
        finally:
            stream.cancel()
        return Finished(head["code"], bytes(outputs[0]), bytes(outputs[1]))

    async def which(self, name: str) -> str | None:
        if name not in self._programs:
            self._programs[name] = (await self.call("processes.which", name=name))[0]["path"]
        return self._programs[name]

    async def resolve(self, paths: Sequence[str]) -> list[str]:
        """Follow links, as a command would."""
        return list((await self.call("files.resolve", paths=paths))[0]["paths"])

    async def read(self, path: str, limit: int = FILE_LIMIT) -> File | None:
        """None if there is no such file."""
        try:
            head, content = await self.call("files.read", path=path, limit=limit)
        except OpError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR):
                return None
            raise
        return File(head["path"], content, head["stamp"])

    async def write(self, path: str, content: bytes, replacing: File | None) -> str:
        """Write atomically, unless the file has changed since `replacing` was read.

        Returns the real path.
        """
        stamp = replacing and replacing.stamp
        return str((await self.call("files.write", content, path=path, stamp=stamp))[0]["path"])

    async def listing(self, path: str) -> list[str]:
        """A folder's entries, sorted. Folders end in a slash."""
        return list((await self.call("files.listing", path=path))[0]["names"])
