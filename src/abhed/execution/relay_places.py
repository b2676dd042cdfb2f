"""Hosts and ports: the one place where they are parsed, and where the rules put them."""

import re
from contextlib import suppress
from typing import NamedTuple

from abhed.core.settings.rules import parse_rule
from abhed.core.settings.schema import Config

LOOPBACK = ("localhost", "127.0.0.1", "::1")
_LABELS = r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}"


class Place(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def named(self) -> bool:
        return ":" not in self.host and not self.host.rpartition(".")[2].isdigit()


def place_of(authority: str, default_port: int = 0) -> Place:
    """Each place has one spelling, so that a rule and the resolver cannot read it differently."""
    from ipaddress import IPv4Address, IPv6Address

    found = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::(\d{1,5}))?", authority, re.ASCII)
    if not found or not 0 < (port := int(found[3] or default_port)) < 65536:
        raise ValueError(f"{authority[:80]!a} is not a host and a port")
    if found[1]:
        address = IPv6Address(found[1])
        return Place(str(address.ipv4_mapped or address), port)
    host = found[2].lower().removesuffix(".")
    if len(host) > 253 or not re.fullmatch(_LABELS, host):
        raise ValueError(f"{host[:80]!a} is not a host name")
    # Resolvers take 127.1, 0x7f000001 and 0177.0.0.1 for addresses.
    if re.fullmatch(r"\d+|0x[0-9a-f]*", host.rpartition(".")[2]):
        IPv4Address(host)
    return Place(host, port)


def ruled(config: Config, kind: str) -> list[Place]:
    """The exact places in allow and ask rules. They say where to listen; policy still judges."""
    permissions, places = config.settings.permissions, []
    for text in (*permissions.allow, *permissions.ask):
        if text.lower().startswith(kind):
            with suppress(ValueError):
                places.append(
                    place_of("localhost:" * (kind == "expose") + parse_rule(text).pattern)
                )
    return list(dict.fromkeys(places))


def aliases(config: Config) -> dict[str, str]:
    """For the sandbox's /etc/hosts: a loopback address for each name in a Connect rule."""
    places = ruled(config, "connect")
    names = sorted({place.host for place in places if place.named} - {"localhost"})
    return {name: f"127.77.{n // 250}.{n % 250 + 1}" for n, name in enumerate(names)}
