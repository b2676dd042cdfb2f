"""The one door to the workspace. Every tier is this class, around a differently jailed executor."""

import asyncio
import errno
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Literal

from msgspec import Struct

from abhed.core.errors import SandboxError
from abhed.core.events import Json
from abhed.core.settings.schema import Config
from abhed.execution.channel import Channel, OnFrame, OpError, Stream
from abhed.execution.launch import Launched, View, launch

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


class Sandbox:
    def __init__(self, config: Config, *, attended: bool, session: str | None = None) -> None:
        self._config, self._attended, self._session = config, attended, session
        self._view = View(config.folder, config.folder)
        self.workspace = config.folder
        """The user's real folder."""
        self.env: dict[str, str] = {}
        """Added to every spawn."""
        self.on_start: list[Callable[[], Awaitable[None]]] = []
        self.folder = config.folder
        """The workspace, as commands see it."""
        self.enclosing: list[str] = []
        """The folders above it that are in the same repository, outermost first. Read-only."""
        self.tier = ""
        self.writable = config.settings.mode != "plan"
        self.notices: list[str] = []
        """What the user should be told about the protection in force."""
        self._channel = Channel()
        self._launched: Launched | None = None
        self._programs: dict[str, str | None] = {}

    async def start(self, launched: Launched | None = None) -> None:
        launched = launched or launch(
            self._config, attended=self._attended, writable=self.writable, view=self._view
        )
        self._launched, self.tier = launched, launched.tier
        _, self._channel = await asyncio.get_running_loop().create_unix_connection(
            Channel, sock=launched.channel
        )
        try:
            await self.call("main.hello", env=launched.env, folder=self.folder)
        except SandboxError:
            said = launched.process.communicate()[1].decode(errors="replace").strip()
            raise SandboxError(f"The {self.tier} sandbox did not start: {said}") from None
        for started in self.on_start:
            await started()

    @property
    def contained(self) -> bool:
        return self.tier == "process"

    async def unenforced(self) -> list[tuple[str, Literal["any", "git"]]]:
        rules = self._config.settings.permissions.deny
        return [(rule, "any") for rule in rules if rule.startswith(("Read(", "Edit("))]

    @asynccontextmanager
    async def widened(self, paths: Iterable[str]) -> AsyncIterator["Sandbox"]:
        git = f"{self.folder}/.git"
        async with self.sibling(
            mounts=[f"{git}:rw" for p in paths if f"{p}/".startswith(f"{git}/")]
        ) as other:
            yield other

    @asynccontextmanager
    async def sibling(
        self,
        folder: str | None = None,
        *,
        writable: bool | None = None,
        mounts: Sequence[str] = (),
        at: str | None = None,
    ) -> AsyncIterator["Sandbox"]:
        other = Sandbox(self._config, attended=self._attended)
        host = folder or self._view.host
        other.folder = (at if self.tier == "process" else None) or host
        other._view = View(host, other.folder, tuple(mounts))
        other.writable = self.writable if writable is None else writable
        try:
            await other.start()
            yield other
        finally:
            await other.close()

    async def refresh(self) -> None:
        pass

    async def settle(self) -> str:
        return ""

    def read_only(self, paths: Iterable[str]) -> None:
        pass

    async def set_writable(self, writable: bool) -> None:
        """Mounts are fixed at start, so this restarts the sandbox and ends its processes."""
        if writable != self.writable:
            await self.close()
            self.writable = writable
            await self.start()

    async def revive(self) -> None:
        """Start again if the sandbox has died since the last run."""
        if self._launched is None or self._launched.process.poll() is not None:
            await self.close()
            await self.start()

    async def close(self) -> None:
        self._channel.close()
        if self._launched is not None:
            process, self._launched = self._launched.process, None
            await asyncio.to_thread(process.communicate)

    def open(
        self, op: str, data: bytes = b"", on_frame: OnFrame | None = None, **arguments: object
    ) -> Stream:
        return self._channel.open(op, data, arguments, on_frame)

    async def call(self, op: str, data: bytes = b"", **arguments: object) -> tuple[Json, bytes]:
        return await self._channel.open(op, data, arguments, None).result()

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
        arguments = {
            "argv": argv,
            "folder": folder or self.folder,
            "env": {**self.env, **env},
            "outputs": outputs,
            "quota": quota,
            "eof": stdin is not None,
        }
        return self._channel.open("processes.spawn", stdin or b"", arguments, on_frame)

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
