"""`[central]`: a laptop takes its tenant's signed policy from a team server."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from abhed.core.events import Event, Json, Mode
from abhed.core.home import Home
from abhed.core.settings.layer import Layer, merged, read_file
from abhed.core.settings.section import Section

PROVIDER, PURPOSE = "central", "abhed policy"
TOKEN_VARIABLE = "ABHED_TOKEN"
_UNTIL_THERE_IS_ONE: Json = {"permissions": {"deny": ["Bash(*)", "Edit(**)", "Read(**)"]}}
_MODES: tuple[Mode, ...] = ("plan", "ask", "auto", "bypass")


class Central(Section, frozen=True):
    url: Annotated[str, Meta(pattern="^https?://")]
    """The team server that sets policy, serves models and keeps the record."""
    key: str
    """Its public key, which `abhed admin key` prints."""
    required: bool = False
    """If true, nothing is done while the server is out of reach."""
    ca_file: str | None = None
    """A private CA to trust, beside the system's."""


class Policy(Struct, frozen=True):
    version: Literal[1]
    tenant: str
    expires: datetime
    table: Json
    """In the shape of managed.toml."""
    model: str | None
    """The default."""


class Signed(Struct, frozen=True):
    policy: str
    signature: str

    def opened(self, key: str) -> Policy | None:
        from abhed.core.signatures import is_signed

        content = self.policy.encode()
        signed = is_signed(key, self.signature, PURPOSE, content)
        return msgspec.json.decode(content, type=Policy) if signed else None


class Reported(Struct, frozen=True):
    event: Event
    by: Literal["user", "model", "harness"]
    """The server puts the user's own name in."""


class Report(Struct, frozen=True):
    after: Annotated[int, Meta(ge=0)]
    """The number of the event before the first of these."""
    events: list[Reported]


def policy_path(home: Home) -> Path:
    return home.state / "central" / "policy.json"


def kept_policy(home: Home, central: Central) -> Policy | None:
    """The last one fetched, expired or not, if the server's key signed it."""
    try:
        return msgspec.json.decode(read_file(str(policy_path(home))) or b"", type=Signed).opened(
            central.key
        )
    except ValueError:
        return None


def central_of(managed: Layer) -> Central | None:
    return (
        msgspec.convert(managed.table["central"], Central) if "central" in managed.table else None
    )


def with_policy(managed: Layer, user: Layer, home: Home) -> tuple[Layer, Layer]:
    """The managed layer under the tenant's policy too, and the user's with its default model."""
    if (central := central_of(managed)) is None:
        return managed, user
    own, policy = managed.table, kept_policy(home, central)
    provider = {"base_url": f"{central.url.rstrip('/')}/v1", "api_key_env": TOKEN_VARIABLE}
    provider |= {"ca_file": central.ca_file} if central.ca_file else {}
    theirs = policy.table if policy else _UNTIL_THERE_IS_ONE
    table = merged(merged(theirs, own), {"providers": {PROVIDER: provider}})
    # Where both speak, the stricter holds.
    for key in ("max_turns", "max_tokens", "timeout"):
        if key in own and key in theirs:
            table[key] = min(own[key], theirs[key])
    if "mode" in own and "mode" in theirs:
        table["mode"] = min(own["mode"], theirs["mode"], key=_MODES.index)
    limits = dict(table.get("limits", {}))
    if (modes := [it for it in _MODES if _allows(own, it) and _allows(theirs, it)]) != [*_MODES]:
        limits["modes"] = modes or ["plan"]
    if theirs.get("limits", {}).get("allow_rules") is False:
        limits["allow_rules"] = False
    if policy and policy.model:
        user = replace(user, table={"model": policy.model} | user.table)
    return replace(managed, table=table | {"limits": limits}), user


def _allows(table: Json, mode: Mode) -> bool:
    widest = _MODES[: _MODES.index(table.get("mode", "bypass")) + 1]
    return mode in table.get("limits", {}).get("modes", widest)
