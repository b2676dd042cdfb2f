"""What checkpoints, undo and merges tell their callers. Paths start at the workspace."""

from collections.abc import Sequence

from msgspec import Struct

from abhed.core.text import whole


def listed(paths: Sequence[str], most: int = 8) -> str:
    more = f" and {len(paths) - most:,} more" if len(paths) > most else ""
    return whole(", ".join(paths[:most]) + more)


class Changes(Struct, frozen=True):
    created: tuple[str, ...] = ()
    modified: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()

    @classmethod
    def of(cls, delta: dict[str, tuple[str, str]]) -> "Changes":
        """Folders are named, with a slash, only if nothing inside them is."""
        from abhed.execution.checkpoints.nodes import is_folder, parents

        outer = {folder for path in delta for folder in parents(path)}
        kinds: tuple[list[str], ...] = [], [], []
        for path, (before, after) in sorted(delta.items()):
            folder = all(is_folder(node) for node in (before, after) if node)
            if not (folder and path in outer):
                kinds[bool(before) + (not after)].append(whole(path) + "/" * folder)
        return cls(*map(tuple, kinds))

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(sorted((*self.created, *self.modified, *self.deleted)))


class Undo(Struct, frozen=True):
    """A preview, or what came of applying one. False if there is nothing to undo."""

    changes: Changes = Changes()
    """What undoing does: a file that the session deleted is under `created`."""
    conflicts: dict[str, str] = {}
    """Paths that stay as they are, and why."""
    patch: str = ""
    earlier: int = 0
    """How many earlier prompts can be undone after this."""
    kept: str = ""
    """Once applied: the folder that holds what was replaced, and the conflicts' old versions."""
    prompts: tuple[int, ...] = ()
    delta: dict[str, tuple[str, str]] = {}
    originals: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self.prompts)

    def lines(self) -> list[str]:
        """One for each path. Pass them through `printable`."""
        changes = self.changes
        verbs = {"restore": changes.created, "revert": changes.modified, "delete": changes.deleted}
        rows = [f"{verb:<9}{path}" for verb, paths in verbs.items() for path in paths]
        rows += [f"{'keep':<9}{path} ({why})" for path, why in sorted(self.conflicts.items())]
        return [whole(row).replace("\n", "\\n") for row in rows]


class MergeReport(Struct, frozen=True):
    changed: tuple[str, ...] = ()
    conflicts: dict[str, str] = {}
    """Paths that stay as they were in the workspace, and why."""
    held: tuple[str, ...] = ()
    """Protected and denied paths that were changed in the copy, and not in the workspace."""
    skipped: tuple[str, ...] = ()
    """Folders that a tool made in the copy and can make again, such as node_modules."""
    patch: str = ""
    """What was done to the workspace."""
    kept: str = ""
    """The folder that holds the copy's versions of conflicts and held paths."""

    def summary(self) -> str:
        """Empty if the copy had no changes."""
        conflicts = [f"{path} ({why})" for path, why in sorted(self.conflicts.items())]
        rows = {
            "Applied from the copy": self.changed,
            "Not applied, because of a conflict": conflicts,
            "Held back, as protected or denied": self.held,
            "Not applied, since a tool can make them again": self.skipped,
        }
        said = [f"{title}: {listed(paths, 20)}." for title, paths in rows.items() if paths]
        return "\n".join([*said, f"The copy's versions are in {self.kept}"] if self.kept else said)
