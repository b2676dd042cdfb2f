"""All that one tenant stores."""

from pathlib import Path
from typing import NamedTuple

from abhed.data.artifacts import Artifacts, FolderArtifacts
from abhed.data.log import Store
from abhed.data.registry import FolderRegistry, Registry
from abhed.data.sqlite_store import SqliteStore


class Stores(NamedTuple):
    events: Store
    artifacts: Artifacts
    registry: Registry


def embedded(state: Path, tenant: str = "local") -> Stores:
    return Stores(
        SqliteStore(state, tenant), FolderArtifacts(state, tenant), FolderRegistry(state, tenant)
    )
