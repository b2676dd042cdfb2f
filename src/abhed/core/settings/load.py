"""Reads the layers of settings and combines them.

From the lowest: the user's file, rules granted with "always", the project's file, variables, flags.
managed.toml caps them all.
"""

import os
from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from abhed.core.errors import SettingsError
from abhed.core.events import Json
from abhed.core.home import Home, find_home
from abhed.core.settings import project as projects
from abhed.core.settings.central import policy_path, with_policy
from abhed.core.settings.layer import Layer, checked, merged, parsed, read_file
from abhed.core.settings.managed import MANAGED, ManagedSettings, capped, limits_of, within
from abhed.core.settings.schema import Config, Settings

__all__ = ["VARIABLES", "load_config", "merged", "reloaded", "stamps_of"]

VARIABLES = (
    *("model", "base_url", "context_window", "effort", "tool_calls", "dialect", "task_class"),
    *("strategy", "mode", "max_turns", "max_tokens", "timeout"),
)


def load_config(
    folder: str | os.PathLike[str],
    flags: Json,
    *,
    trust: str | None = None,
    environ: Mapping[str, str] = os.environ,
    managed: str | os.PathLike[str] = MANAGED,
) -> Config:
    """`flags` has the shape of config.toml. `trust` is a hash that `abhed trust` printed."""
    workspace = os.path.realpath(folder)
    if not os.path.isdir(workspace):
        raise SettingsError(f"{folder} is not a folder.")
    variables: Json = {key: it for key in VARIABLES if (it := environ.get(f"ABHED_{key.upper()}"))}
    if tier := environ.get("ABHED_SANDBOX"):
        variables["sandbox"] = {"tier": tier}
    return _load(find_home(environ), workspace, variables, flags, trust, os.fspath(managed))


def reloaded(config: Config) -> Config:
    """The same settings, with the files as they are now."""
    layers = {layer.origin: layer for layer in config.layers}
    if not layers:
        return config
    variables, managed = layers["variables"].table, layers["managed"].source
    trust = config.digest if config.trusted and config.trusted_by_flag else None
    return _load(config.home, config.folder, variables, config.flags, trust, managed)


def stamps_of(paths: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """A value that changes when any of these files does."""
    stamps: dict[str, tuple[int, ...]] = {}
    for path in paths:
        try:
            status = os.stat(path)
            stamps[path] = (status.st_ino, status.st_size, status.st_ctime_ns)
        except OSError:
            stamps[path] = ()
    return stamps


def _load(
    home: Home, folder: str, variables: Json, flags: Json, trust: str | None, managed_path: str
) -> Config:
    user_path = str(home.config / "config.toml")
    record_path = str(projects.record_path(home, folder))
    own = (os.path.join(folder, name) for name in (projects.CONFIG, projects.SERVERS))
    stamps = stamps_of((managed_path, user_path, record_path, *own))
    managed = checked(parsed("managed", managed_path, read_file(managed_path)), ManagedSettings)
    user = checked(parsed("user", user_path, read_file(user_path)), Settings)
    if "central" in managed.table:
        stamps |= stamps_of([str(policy_path(home))])
        managed, user = with_policy(managed, user, home)
    record, project = projects.read_record(home, folder), projects.read_project(home, folder)
    granted = {"permissions": {"allow": record.allow}} if record.allow else {}
    warnings = list(project.warnings)
    trusted = project.digest is not None and project.digest in (trust, record.trusted)
    if trusted:
        table = projects.trusted_part(project, warnings)
    else:
        if project.digest and (trust or record.trusted):
            warnings.append("This project's settings have changed since they were trusted.")
        table = projects.tightening_part(project, user.table, warnings)
    limits = limits_of(managed)
    layers = [
        within(limits, layer, warnings)
        for layer in (
            user,
            checked(Layer("granted", record_path, granted), Settings),
            replace(project.layer, table=table),
            checked(Layer("variables", "the ABHED_ variables", variables), Settings),
            checked(Layer("flags", "the flags", flags), Settings),
        )
    ]
    try:
        settings = msgspec.convert(capped(_combined(layers), managed, limits, warnings), Settings)
    except msgspec.ValidationError as error:
        raise SettingsError(f"These settings do not go together: {error}") from None
    return Config(
        settings,
        home,
        folder,
        flags,
        trusted=trusted,
        warnings=tuple(warnings),
        limits=limits,
        layers=(*layers, managed),
        digest=project.digest,
        trusted_by_flag=trusted and project.digest == trust,
        stamps=stamps,
    )


def _combined(layers: list[Layer]) -> Json:
    table: Json = {}
    for layer in layers:
        # Half of one server's command line and half of another's would be neither.
        servers = table.get("mcp", {}) | layer.table.get("mcp", {})
        table = merged(table, layer.table) | {"mcp": servers}
    return table
