"""Changes the user's config.toml, and keeps its comments and its order."""

import os
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import tomlkit

from abhed.core.events import Json
from abhed.core.home import Home, write_private
from abhed.core.settings.layer import checked, parsed, read_file
from abhed.core.settings.schema import Settings


def save_user_settings(home: Home, table: Json) -> Path:
    """Tables merge, None removes a key, and any other value replaces. Returns the file.

    If the result would not load, nothing is written.
    """
    path = os.path.realpath(home.config / "config.toml")
    document = tomlkit.parse(parsed("user", path, read_file(path)).text)
    _update(document, table)
    content = tomlkit.dumps(document).encode()
    checked(parsed("user", path, content), Settings)
    write_private(Path(path), content)
    return Path(path)


def _update(target: MutableMapping[str, Any], changes: Json) -> None:
    for key, value in changes.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict) and isinstance(target.get(key), MutableMapping):
            _update(target[key], value)
        elif isinstance(value, dict):
            fresh: Json = {}
            _update(fresh, value)
            if fresh:
                target[key] = fresh
        else:
            target[key] = value
