"""One workspace's checkpoints on disk, under STATE/TENANT/checkpoints/v1/KEY.

objects/AB/DIGEST   file contents and manifests, named by their SHA-256
sessions/ID         a session's journal
index               a cache of digests by file stamp, which can be deleted at any time
copies/NAME/        a working copy
kept/NAME/          versions that an undo replaced or a merge held back
lock                shared by all who use the store, and exclusive while it is pruned
"""

import errno
import fcntl
import json
import os
import time
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path
from typing import BinaryIO

from abhed.core.home import private_folder, write_private
from abhed.execution.checkpoints.nodes import Node, Nodes

VERSION = 1
Index = dict[str, tuple[int, Node]]
_BLOCK = 1 << 20


def stores_folder(state: Path, tenant: str = "local") -> Path:
    return state / tenant / "checkpoints" / f"v{VERSION}"


def store_folder(state: Path, workspace: str, tenant: str = "local") -> Path:
    return stores_folder(state, tenant) / sha256(os.fsencode(workspace)).hexdigest()[:24]


class Store:
    def __init__(self, root: Path) -> None:
        self.root, self.written = root, 0
        self._objects = str(root / "objects")
        self._lock = os.open(private_folder(root) / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        private_folder(root / "objects")

    def close(self) -> None:
        os.close(self._lock)

    def put(self, content: bytes) -> str:
        digest = sha256(content).hexdigest()
        if not self._has(digest, len(content)):
            with self._draft() as draft:
                draft.write(content)
            self._keep(draft.name, digest, len(content))
        return digest

    def put_file(self, file: BinaryIO) -> str:
        head = file.read(_BLOCK)
        if not (block := file.read(_BLOCK)):
            return self.put(head)
        hasher = sha256(head)
        with self._draft() as draft:
            size = draft.write(head)
            while block:
                hasher.update(block)
                size += draft.write(block)
                block = file.read(_BLOCK)
        if self._has(hasher.hexdigest(), size):
            os.unlink(draft.name)
        else:
            self._keep(draft.name, hasher.hexdigest(), size)
        return hasher.hexdigest()

    def open(self, digest: str) -> BinaryIO:
        """The content is checked first: a damaged object must never reach the workspace."""
        with suppress(FileNotFoundError):
            file = open(self._path(digest), "rb")  # noqa: SIM115
            if file_digest(file, "sha256").hexdigest() == digest:
                file.seek(0)
                return file
            file.close()
        raise OSError(errno.EIO, "Its checkpoint is missing or damaged")

    def get(self, digest: str) -> bytes:
        with self.open(digest) as file:
            return file.read()

    def size(self, digest: str) -> int:
        return os.stat(self._path(digest)).st_size

    def put_manifest(self, nodes: Nodes) -> str:
        # The standard encoder, because file names may hold lone surrogates.
        return self.put(json.dumps({"version": VERSION, "nodes": nodes}, sort_keys=True).encode())

    def manifest(self, digest: str) -> Nodes:
        return dict(json.loads(self.get(digest))["nodes"])

    def index(self) -> Index:
        try:
            return dict(json.loads((self.root / "index").read_bytes()))
        except (OSError, ValueError):
            return {}

    def save_index(self, index: Index) -> None:
        write_private(self.root / "index", json.dumps(index).encode())

    def new_kept_folder(self, name: str) -> str:
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        return str(private_folder(self.root / "kept" / f"{stamp}-{name}-{os.urandom(2).hex()}"))

    def _path(self, digest: str) -> str:
        if not (len(digest) == 64 and digest.isalnum()):
            raise FileNotFoundError(errno.ENOENT, "Not in the checkpoint")
        return f"{self._objects}/{digest[:2]}/{digest}"

    def _has(self, digest: str, size: int) -> bool:
        try:
            return self.size(digest) == size
        except FileNotFoundError:
            return False

    def _draft(self) -> BinaryIO:
        path = f"{self._objects}/draft-{os.urandom(8).hex()}"
        return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))

    def _keep(self, draft: str, digest: str, size: int) -> None:
        try:
            os.replace(draft, self._path(digest))
        except FileNotFoundError:
            os.makedirs(f"{self._objects}/{digest[:2]}", 0o700, exist_ok=True)
            os.replace(draft, self._path(digest))
        self.written += size
