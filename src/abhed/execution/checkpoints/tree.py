"""A folder as it was when last looked at, with its content in the store."""

import errno
import os
import stat
import sys
import time
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING

from abhed.execution.checkpoints import beneath
from abhed.execution.checkpoints.nodes import (
    ABSENT,
    Delta,
    Node,
    Nodes,
    advance,
    between,
    is_folder,
    is_left_out,
    node_of,
    parents,
)
from abhed.execution.checkpoints.scope import TOOL_FOLDERS, TOOL_MARKERS, UNSEEN, Limits, heaviest
from abhed.execution.checkpoints.store import Index, Store

if TYPE_CHECKING:
    from abhed.execution.checkpoints.watch import Watch

SMALL = 100
"""Up to this many entries, walking is about as cheap as watching."""

Status = tuple[int, int, int, int, int]
"""Mode, size, mtime, ctime and inode. A folder has only a mode, and size -1 if not entered."""
Ignored = Callable[[], Iterable[str]]


def _status(found: os.stat_result) -> Status:
    return found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino


class Tree:
    def __init__(
        self, root: str, store: Store, hidden: Callable[[str], object], limits: Limits
    ) -> None:
        self.root, self.store, self.hidden, self.limits = root, store, hidden, limits
        self.nodes: Nodes = {}
        self.index: Index = {}
        self.index_changed = False
        self.heavy: set[str] = set()
        """Files and folders that are left out to keep within the limits."""
        self.repositories: set[str] = set()
        """Each `.git` that has been passed over."""
        self.weigh_large = False
        """Whether files that are too large to store count toward making a folder heavy."""
        self.stopping = False
        """Set from another thread to abandon a scan."""
        self._watch: Watch | None = None
        self._trusted = False

    def scan(self, ignored: Ignored | None = None, *, watch: bool = False) -> Delta:
        """Look at everything. With `ignored`, first decide what is too heavy to hold."""
        self._trusted = False
        if self._watch:
            self._watch.touched()
        elif watch:
            self._start_watching(len(self.index))
        found = self._walk("")
        if watch and not self._watch and self._start_watching(len(found)):
            found = self._walk("")
        if ignored and self._lighten(found, ignored):
            found = self._walk("")
        nodes = self._captured(found)
        delta = {} if nodes == self.nodes else between(self.nodes, nodes)
        if stale := self.index.keys() - nodes.keys():
            self.index_changed = True
            for path in stale:
                del self.index[path]
        self.nodes, self._trusted = nodes, True
        return delta

    def touched(self) -> set[str] | None:
        """What to `update`. None if everything must be scanned."""
        paths = self._watch.touched() if self._watch and self._trusted else None
        self._trusted = paths is not None
        return paths

    def update(self, paths: Collection[str] | None) -> Delta:
        if paths is None:
            return self.scan(watch=True)
        self._trusted = False
        found: dict[str, Status] = {}
        redone: set[str] = set()
        for path in sorted(paths):
            above = parents(path)
            if redone.intersection(above) or not self._in_view(path, above):
                continue
            redone.add(path)
            status = beneath.status_of(self.root, path)
            if status and stat.S_ISDIR(status.st_mode):
                found |= self._walk(path)
            elif status and status.st_nlink > 1:
                # The file's other names have changed too, and no event says so.
                return self.scan()
            elif status:
                found[path] = _status(status)
        old = {path: self.nodes[path] for path in redone if path in self.nodes}
        if folders := tuple(f"{path}/" for path, node in old.items() if is_folder(node)):
            old |= {path: node for path, node in self.nodes.items() if path.startswith(folders)}
        delta = between(old, self._captured(found))
        advance(self.nodes, delta)
        self._trusted = True
        return delta

    def look(self, path: str) -> Node:
        """What is at one path now."""
        if (status := beneath.status_of(self.root, path)) is None:
            return ABSENT
        if stat.S_ISDIR(status.st_mode):
            return node_of(status.st_mode)
        return self._captured({path: _status(status)}).get(path) or node_of(status.st_mode, "!")

    def remember(self, path: str, status: os.stat_result, node: Node) -> None:
        """Note what a file holds, so that it need not be read."""
        self._remember(path, _status(status), node)

    def recall(self, path: str, status: os.stat_result) -> Node | None:
        stamp, node = self.index.get(path, (0, None))
        return node if stamp == hash(_status(status)) else None

    def close(self) -> None:
        if self._watch:
            self._watch.close()

    def _start_watching(self, entries: int) -> bool:
        if entries > SMALL and sys.platform == "linux":
            from abhed.execution.checkpoints.watch import Watch

            self._watch = Watch()
        return self._watch is not None

    def _in_view(self, path: str, above: list[str]) -> bool:
        if path.rpartition("/")[2] in UNSEEN or self.hidden(path):
            return False
        outer = self.nodes.get(above[0], ABSENT) if above else node_of(stat.S_IFDIR)
        return is_folder(outer) and not is_left_out(outer)

    def _walk(self, start: str) -> dict[str, Status]:
        """Breadth first, so that past the limit it is the deepest folders that are left out."""
        found: dict[str, Status] = {}
        folders = [start]
        for folder in folders:
            self._check_stopping()
            if len(found) > self.limits.entries:
                self.heavy.add(folder)
            try:
                fd = beneath.open_folder(self.root, folder)
            except OSError as error:
                if not folder or error.errno not in (*beneath.GONE, errno.EACCES):
                    raise
                status = beneath.status_of(self.root, folder)
                if status and stat.S_ISDIR(status.st_mode):
                    found[folder] = status.st_mode, -1, 0, 0, 0
                continue
            try:
                entries = self._entries(fd, folder)
                if folder:
                    found[folder] = os.fstat(fd).st_mode, -(entries is None), 0, 0, 0
                self._sort_out(entries or (), f"{folder}/" if folder else "", found, folders)
            finally:
                os.close(fd)
        return found

    def _entries(self, fd: int, folder: str) -> list[os.DirEntry[str]] | None:
        """None for a folder that is left out."""
        # A folder that is held already stays so: planting a marker must not take it out of undo.
        known = self.nodes.get(folder, ABSENT)
        held = not folder or (is_folder(known) and not is_left_out(known))
        if folder in self.heavy or folder.rpartition("/")[2] in TOOL_FOLDERS:
            return None
        if self._watch:
            self._watch.add(fd, folder)
        entries = list(os.scandir(fd))
        if held or TOOL_MARKERS.isdisjoint([entry.name for entry in entries]):
            return entries
        return entries if any(f"{folder}/{each.name}" in self.index for each in entries) else None

    def _sort_out(
        self,
        entries: Iterable[os.DirEntry[str]],
        prefix: str,
        found: dict[str, Status],
        folders: list[str],
    ) -> None:
        hidden = self.hidden
        for entry in entries:
            path = prefix + entry.name
            if entry.name == ".git":
                self.repositories.add(path)
            if entry.name in UNSEEN or hidden(path):
                continue
            try:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(path)
                else:
                    found[path] = _status(entry.stat(follow_symlinks=False))
            except (FileNotFoundError, PermissionError):
                continue

    def _lighten(self, found: dict[str, Status], ignored: Ignored) -> bool:
        limits = self.limits
        if sum(status[1] for status in found.values()) <= limits.with_ignored:
            return False
        most = sys.maxsize if self.weigh_large else limits.file
        sizes = {path: status[1] for path, status in found.items() if 0 < status[1] <= most}
        chosen = heaviest(sizes, ignored(), limits.with_ignored)
        self.heavy.update(chosen)
        return bool(chosen)

    def _captured(self, found: dict[str, Status]) -> Nodes:
        nodes, unread, room = {}, [], self.limits.workspace
        for path, status in found.items():
            known = self.index.get(path)
            if known and known[0] == hash(status):
                nodes[path] = known[1]
                room -= status[1]
            elif stat.S_ISDIR(status[0]):
                nodes[path] = node_of(status[0], "!" * -status[1])
            elif stat.S_ISREG(status[0]) or stat.S_ISLNK(status[0]):
                unread.append((status[1], path))
        # Smallest first, so that what does not fit is a few large files.
        for size, path in sorted(unread):
            self._check_stopping()
            room -= size
            full = self.store.written > self.limits.storage and size > self.limits.file // 32
            fits = size <= self.limits.file and room >= 0 and not full and path not in self.heavy
            if node := self._read(path, found[path], fits):
                nodes[path] = node
        return nodes

    def _read(self, path: str, status: Status, fits: bool) -> Node:
        mode, size, modified, _, _ = status
        left_out = node_of(mode, f"!{size}-{modified}")
        try:
            if stat.S_ISLNK(mode):
                digest = self.store.put(beneath.link_target(self.root, path))
            elif not fits:
                return left_out
            else:
                with beneath.open_file(self.root, path) as file:
                    digest = self.store.put_file(file)
        except OSError as error:
            # The store's own errors name an absolute path, and must stop the checkpoint.
            if os.path.isabs(error.filename or ""):
                raise
            if error.errno in (errno.EACCES, errno.EPERM):
                return left_out
            if error.errno in (*beneath.GONE, errno.EINVAL):
                return ABSENT
            raise
        self._remember(path, status, node := node_of(mode, digest))
        return node

    def _remember(self, path: str, status: Status, node: Node) -> None:
        # A second write within one tick of the file system's clock would leave the same stamp.
        modified = status[2]
        tick = 20_000_000 if modified % 1_000_000_000 else 2_000_000_000
        settled = abs(time.time_ns() - modified) > tick
        self.index[path] = hash(status) if settled else 0, node
        self.index_changed = True

    def _check_stopping(self) -> None:
        if self.stopping:
            raise InterruptedError(errno.EINTR, "The session is closing")
