"""Reads the layers of settings and combines them."""

import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from abhed.core.errors import SettingsError
from abhed.core.events import Json
from abhed.core.home import find_home
from abhed.core.settings.schema import Config, Settings

VARIABLES = ("model", "base_url", "context_window", "effort", "mode", "strategy")


def load_config(
    folder: str | os.PathLike[str],
    flags: Json,
    *,
    trust: str | None = None,
    environ: Mapping[str, str] = os.environ,
) -> Config:
    """`flags` has the shape of config.toml. `trust` is a hash that `abhed trust` printed."""
    workspace = os.path.realpath(folder)
    if not os.path.isdir(workspace):
        raise SettingsError(f"{folder} is not a folder.")
    home = find_home(environ)
    variables = {key: value for key in VARIABLES if (value := environ.get(f"ABHED_{key.upper()}"))}
    table = merged(merged(_read(home.config / "config.toml"), variables), flags)
    try:
        return Config(msgspec.convert(table, Settings, strict=False), home, workspace, flags)
    except msgspec.ValidationError as error:
        raise SettingsError(f"Bad setting: {error}") from None


def merged(lower: Json, upper: Json) -> Json:
    """Tables merge, lists add up, and any other value of `upper` wins."""
    result = dict(lower)
    for key, value in upper.items():
        below = result.get(key)
        if isinstance(below, dict) and isinstance(value, dict):
            value = merged(below, value)
        elif isinstance(below, list) and isinstance(value, list):
            value = below + [item for item in value if item not in below]
        result[key] = value
    return result


def _read(path: Path) -> Json:
    if not path.exists():
        return {}
    import tomllib

    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"{path}: {error}") from None
