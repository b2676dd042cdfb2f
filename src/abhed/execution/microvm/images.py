"""Images are folders named by their digest. The registry gives them names.

The one named `guest` is a kernel and its initrd. The others are toolchains: root file systems.
"""

import asyncio
import hashlib
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from abhed.core.errors import SandboxError
from abhed.core.home import Home, private_folder
from abhed.data.registry import FolderRegistry

GUEST, FORMAT = "guest", 1
_BUILD = "Build it: abhed image build"


class Image(Struct, frozen=True):
    name: str
    digest: Annotated[str, Meta(pattern="^sha256:[0-9a-f]{64}$")]
    env: dict[str, str] = {}
    format: int = FORMAT

    def folder(self, home: Home) -> Path:
        return home.state / "images" / self.digest.removeprefix("sha256:")


def digest_of(top: Path) -> str:
    """Of each path, its kind, whether it can be run, and its content. It follows no link."""
    whole = hashlib.sha256()
    for folder, folders, files in os.walk(top):
        folders.sort()
        for path in (Path(folder, name) for name in sorted(folders + files)):
            content = b"folder"
            if path.is_symlink():
                content = b"link " + os.fsencode(os.readlink(path))
            elif path.is_file():
                with path.open("rb") as file:
                    kind = b"program " if path.stat().st_mode & 0o100 else b"file "
                    content = kind + hashlib.file_digest(file, "sha256").hexdigest().encode()
            whole.update(b"%b\0%b\0" % (os.fsencode(path.relative_to(top)), content))
    return f"sha256:{whole.hexdigest()}"


@contextmanager
def drafting(home: Home) -> Iterator[Path]:
    images = private_folder(home.state / "images")
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=images) as scratch:
        Path(scratch, "image").mkdir()
        yield Path(scratch, "image")


async def keep(home: Home, name: str, draft: Path, env: dict[str, str]) -> Image:
    image = Image(name, digest_of(draft), env)
    if (folder := image.folder(home)).exists() and digest_of(folder) != image.digest:
        folder.rename(draft.with_name("damaged"))
    if not folder.exists():
        draft.rename(folder)
    await FolderRegistry(home.state).put("images", name, msgspec.to_builtins(image))
    return image


async def recorded(home: Home) -> list[Image]:
    records = await FolderRegistry(home.state).all("images")
    try:
        return [msgspec.convert(record.value, Image) for record in records]
    except msgspec.ValidationError as error:
        raise SandboxError(f"An image's record is damaged ({error}). Add it again.") from None


def find(home: Home, name: str) -> Image | None:
    # A launch may come before the event loop, or inside it.
    with ThreadPoolExecutor(1) as thread:
        known = thread.submit(asyncio.run, recorded(home)).result()
    usable = (it for it in known if it.format == FORMAT and it.folder(home).is_dir())
    return next((image for image in usable if image.name == name), None)


def guest(home: Home, *, checked: bool = True) -> Image:
    if (image := find(home, GUEST)) is None:
        raise SandboxError(f"The microvm tier has no guest image. {_BUILD}")
    if checked and digest_of(image.folder(home)) != image.digest:
        raise SandboxError(f"The guest image no longer has the digest {image.digest}. {_BUILD}")
    return image


def toolchain(home: Home, name: str) -> Image:
    if name == GUEST or (image := find(home, name)) is None:
        raise SandboxError(f"There is no toolchain image {name}. Add it: abhed image add NAME PATH")
    return image
