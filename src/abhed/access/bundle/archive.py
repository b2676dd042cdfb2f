"""The archive's layout.

abhed/bundle.json      the manifest
abhed/runtime/         Python, with every wheel installed, and ripgrep
abhed/install          installs the archive on a machine that has no Abhed yet
abhed/sbom.cdx.json    abhed/apparmor/    abhed/models/    abhed/images/
"""

import tarfile
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from abhed.access.bundle.signing import sign

FORMAT, TOP, MANIFEST = 1, "abhed", "bundle.json"


class Manifest(Struct, frozen=True):
    format: int
    version: str
    machine: str
    extras: tuple[str, ...] = ()


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    member.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    # Bytecode records its source's time in whole seconds.
    member.mtime = int(member.mtime)
    return member


def pack(
    tree: Path, manifest: Manifest, more: Mapping[str, Path], archive: Path, key: Path
) -> None:
    """It is not compressed: weights would not shrink, and it travels on a disk."""
    (tree / MANIFEST).write_bytes(msgspec.json.encode(manifest))
    with tarfile.open(archive, "w") as tar:
        tar.add(tree, TOP, filter=_anonymous)
        # A model's folder in a download cache is made of links.
        tar.dereference = True
        for name, path in more.items():
            tar.add(path, f"{TOP}/{name}", filter=_anonymous)
    sign(archive, key, f"abhed {manifest.version} {manifest.machine}")
