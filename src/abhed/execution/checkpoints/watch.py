"""The paths of a tree that have been touched."""

from abhed.execution.inotify import CHANGING, Inotify


class Watch:
    def __init__(self) -> None:
        self._inotify = Inotify()
        self._folders: dict[int, str] = {}

    def add(self, fd: int, path: str) -> None:
        """Watch an open folder. Past the system's limit on watches, give them all back."""
        if (number := self._inotify.watch(f"/proc/self/fd/{fd}", CHANGING)) is None:
            self.close()
        else:
            self._folders[number] = f"{path}/" if path else ""

    def touched(self) -> set[str] | None:
        """The paths touched since the last call, or None if some may have been missed."""
        if (names := self._inotify.read()) is None:
            return None
        return {self._folders[number] + name for number, name in names if number in self._folders}

    def close(self) -> None:
        self._inotify.close()
