"""Fills a working copy: its files, links to what it borrows, and a repository of its own."""

import fcntl
import io
import os
import shutil
import stat
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress

from abhed.execution.checkpoints import beneath
from abhed.execution.checkpoints.nodes import parents
from abhed.execution.checkpoints.scope import CACHES, TOOL_FOLDERS

HISTORY_LIMIT = 256 << 20
_FICLONE = 0x40049409
_HISTORY = ("HEAD", "index", "packed-refs", "shallow", "refs", "objects", "info/exclude")
"""Never `config`, which may hold credentials, nor `hooks`."""
_SCRATCH = (".cache", ".vite", ".vite-temp")

Hidden = Callable[[str], object]


def everything(root: str, path: str) -> Iterator[tuple[str, os.stat_result]]:
    """A path and all beneath it, each folder before its contents."""
    found = [path]
    for each in found:
        if status := beneath.status_of(root, each):
            yield each, status
            if stat.S_ISDIR(status.st_mode):
                found += [f"{each}/{name}" for name in beneath.names_in(root, each)]


def copy_one(source: str, target: str, path: str) -> os.stat_result | None:
    """Copy a file or a link that `target` lacks, with its time. Returns the original's status."""
    status = beneath.status_of(source, path)
    if status and stat.S_ISLNK(status.st_mode):
        beneath.put(target, path, status.st_mode, io.BytesIO(beneath.link_target(source, path)))
    elif status and stat.S_ISREG(status.st_mode):
        with (
            beneath.open_file(source, path) as old,
            beneath.located(target, path, create=True) as (folder, name),
            open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder), "wb") as new,
        ):
            try:
                fcntl.ioctl(new, _FICLONE, old.fileno())
            except OSError:
                shutil.copyfileobj(old, new)
                new.flush()
            status = os.fstat(old.fileno())
            os.fchmod(new.fileno(), status.st_mode & 0o777)
            os.utime(new.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
    return status


def copy_all(source: str, target: str, path: str) -> None:
    for each, status in everything(source, path):
        if stat.S_ISDIR(status.st_mode):
            os.close(beneath.open_folder(target, each, create=True))
        else:
            copy_one(source, target, each)


def lend(source: str, target: str, path: str, hidden: Hidden | None) -> list[str]:
    """Stand a folder of links in for a large one. Returns the folders that the links need.

    A folder that holds a denied file is never lent whole.
    """
    denied = [each for each, _ in everything(source, path) if hidden(each)] if hidden else []
    mixed = {folder for each in denied for folder in parents(each)}
    lent, folders = [], [path]
    for folder in folders:
        os.close(beneath.open_folder(target, folder, create=True))
        if folder not in mixed:
            lent.append(folder)
            _link_entries(source, target, folder)
            continue
        for each in (f"{folder}/{name}" for name in beneath.names_in(source, folder)):
            status = None if each in denied else copy_one(source, target, each)
            if status and stat.S_ISDIR(status.st_mode):
                folders.append(each)
    return lent


def _link_entries(source: str, target: str, folder: str) -> None:
    """Links are copied as they are, so that a monorepo's packages resolve inside the copy."""
    for name in beneath.names_in(source, folder):
        path = f"{folder}/{name}"
        if name in _SCRATCH or not (status := beneath.status_of(source, path)):
            continue
        if stat.S_ISLNK(status.st_mode):
            copy_one(source, target, path)
        elif stat.S_ISDIR(status.st_mode) and name.startswith("@"):
            _link_entries(source, target, path)
        else:
            beneath.put(target, path, stat.S_IFLNK, io.BytesIO(os.fsencode(f"{source}/{path}")))


def editable_folders(source: str, environment: str) -> list[str]:
    """The workspace's folders that a virtual environment puts on Python's path."""
    found = []
    with suppress(OSError):
        for version in beneath.names_in(source, f"{environment}/lib"):
            site = f"{environment}/lib/{version}/site-packages"
            names = beneath.names_in(source, site) if beneath.status_of(source, site) else []
            for name in (name for name in names if name.endswith(".pth")):
                with beneath.open_file(source, f"{site}/{name}") as file:
                    found += os.fsdecode(file.read(1 << 16)).splitlines()
    return [os.path.relpath(line, source) for line in found if f"{line}/".startswith(f"{source}/")]


class Repository:
    """The copy's own. Git runs on the host only while no command has yet seen the copy."""

    def __init__(self, source: str, folder: str) -> None:
        self._source, self._folder = source, folder

    def ignored_folders(self) -> list[str]:
        options = "--others", "--ignored", "--exclude-standard", "--directory"
        self._git("init", "--quiet", "--template=")
        found = self._git(f"--work-tree={self._source}", "ls-files", "-z", *options)
        return [path[:-1] for path in os.fsdecode(found).split("\0") if path.endswith("/")]

    def make(self, *, with_history: bool) -> None:
        """Without the history, the files as they are now become the only commit."""
        with suppress(OSError):
            beneath.remove_all(self._folder, ".git")
            if with_history and self._is_plain():
                self._git("init", "--quiet", "--template=")
                shared = [n for n in beneath.names_in(self._source, ".git") if "sharedindex" in n]
                beneath.remove(self._folder, ".git/HEAD")
                for name in (*_HISTORY, *shared):
                    copy_all(self._source, self._folder, f".git/{name}")
                self._git("update-index", "-q", "--refresh", "--ignore-submodules")
                return
        beneath.remove_all(self._folder, ".git")
        self._git("init", "--quiet", "--template=", "--initial-branch=main")
        exclude = "".join(f"{name}/\n" for name in sorted(TOOL_FOLDERS | CACHES)).encode()
        beneath.put(self._folder, ".git/info/exclude", 0o644, io.BytesIO(exclude))
        self._git("-c", "core.compression=0", "add", "--all", "--ignore-errors")
        author = "-c", "user.name=Abhed", "-c", "user.email=abhed@localhost", "-c", "gc.auto=0"
        self._git(*author, "commit", "--quiet", "--allow-empty", "-m", "The workspace, as copied")

    def _is_plain(self) -> bool:
        """Whether the history is small, and in a form that needs none of its settings."""
        with beneath.open_file(self._source, ".git/config") as file:
            settings = file.read(1 << 20).lower()
        if b"[extensions]" in settings or b"promisor" in settings:
            return False
        size = 0
        for path, status in everything(self._source, ".git/objects"):
            size += status.st_size
            if size > HISTORY_LIMIT or stat.S_ISLNK(status.st_mode) or "alternates" in path:
                return False
        return True

    def _git(self, *words: str) -> bytes:
        # Only absolute folders outside the workspace: a command may have planted a `git`.
        folders = [each for each in os.get_exec_path() if os.path.isabs(each)]
        outside = [each for each in folders if not f"{each}/".startswith(f"{self._source}/")]
        if (git := shutil.which("git", path=os.pathsep.join([os.defpath, *outside]))) is None:
            return b""
        env = {"GIT_DIR": f"{self._folder}/.git", "GIT_WORK_TREE": self._folder}
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        if words[0] == "init":
            env = {key: value for key, value in env.items() if "CONFIG" in key}
        return subprocess.run(
            [git, *words], cwd=self._folder, env=env, stdin=subprocess.DEVNULL, capture_output=True
        ).stdout
