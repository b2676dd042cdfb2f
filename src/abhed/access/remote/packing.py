"""Packs a folder for upload."""

import io
import os
import re
import subprocess
import tarfile
from collections.abc import Iterator

from abhed.core.errors import AbhedError
from abhed.core.paths import inside
from abhed.core.settings.schema import Config
from abhed.execution.bubblewrap import system_program
from abhed.execution.git import INERT
from abhed.execution.path_rules import any_of, path_rules

LIMIT = 1 << 30


def packed(config: Config) -> bytes:
    """Without what git ignores or a `Read` rule denies, Abhed's home, and links that lead out."""
    folder, buffer = config.folder, io.BytesIO()
    denied = any_of(path_rules(config, folder), "Read")
    private = [*map(str, (config.home.config, config.home.state, config.home.cache))]
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=3) as archive:
        for name in dict.fromkeys(_names(folder)):
            path = os.path.join(folder, name)
            real, linked = os.path.realpath(path), os.path.islink(path)
            if (
                not (linked or os.path.isfile(path))
                or not inside(real, folder)
                or inside(real, *private)
            ):
                continue
            if (denied and (re.fullmatch(denied, path) or re.fullmatch(denied, real))) or (
                linked and os.path.isabs(os.readlink(path))
            ):
                continue
            try:
                archive.add(path, name, recursive=False)
            except OSError as error:
                raise AbhedError(f"Cannot upload {name}: {error.strerror}.") from None
            if buffer.tell() > LIMIT:
                raise AbhedError(f"{folder} is over the limit of {LIMIT >> 30} GiB. Use --remote.")
    return buffer.getvalue()


def _names(folder: str) -> Iterator[str]:
    if git := system_program("git"):
        argv = [git, *INERT, "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        listed = subprocess.run(argv, cwd=folder, capture_output=True)
        if not listed.returncode:
            yield from os.fsdecode(listed.stdout).split("\0")[:-1]
            return
    for top, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        yield from (os.path.relpath(os.path.join(top, name), folder) for name in (*files, *folders))
