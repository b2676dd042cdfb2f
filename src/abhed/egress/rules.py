"""What may leave, as pure functions. The URL that is judged is the object that is sent."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import unquote

from httpx2 import URL, InvalidURL

from abhed.egress.protocol import Refusal
from abhed.egress.settings import Allowed

_PORTS = {"http": 80, "https": 443}
# Some versions of Python count these as global. The last is a cloud's metadata service.
_SPECIAL = ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "3fff::/20", "168.63.129.16/32")
_MINUTE = 60


def parsed_url(text: str, base: URL | None = None) -> URL:
    try:
        if "\\" in text or not text.isprintable():
            raise InvalidURL("it holds a backslash or a control character")
        url = base.join(text) if base else URL(text)
        if url.scheme not in _PORTS or not url.host or not 0 < port_of(url) < 65536:
            raise InvalidURL("only http and https addresses can be fetched")
        if not re.fullmatch(rb"[\w.:-]+", url.raw_host):
            raise InvalidURL("its host is not a name or an address")
        if url.userinfo:
            raise InvalidURL("it holds a user name or a password")
    except (InvalidURL, ValueError) as error:
        raise Refusal(f"That address cannot be used: {error}.", 400) from None
    return url.copy_with(fragment=None)


def port_of(url: URL) -> int:
    return _PORTS[url.scheme] if url.port is None else url.port


def host_of(url: URL) -> str:
    return url.raw_host.decode().lower().removesuffix(".")


def allows(rules: Sequence[Allowed], method: str, url: URL) -> bool:
    host, path = host_of(url), unquote(url.raw_path.decode().partition("?")[0])
    # Origins differ in how often they decode, and some read `..;` and `\` as a way up.
    climbs = re.search(r"\\|\0|/\.\.(?:[/;\s]|$)|%(?:25|2e|2f|5c)", path, re.IGNORECASE)
    for rule in rules:
        wanted, start = rule.host.lower(), unquote(rule.path).rstrip("/") + "/"
        if (
            method in rule.methods
            and (url.scheme, port_of(url)) == (rule.scheme, rule.port or _PORTS[rule.scheme])
            and (host.endswith(wanted[1:]) if wanted.startswith("*") else host == wanted)
            and (start == "/" or (not climbs and f"{path}/".startswith(start)))
        ):
            return True
    return False


def reachable(text: str, networks: Iterable[str]) -> bool:
    """Whether an address is public, or in a range that the administrator has listed."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        translated = address in ip_network("64:ff9b::/96")
        inner = IPv4Address(address.packed[-4:]) if translated else None
        address = inner or address.ipv4_mapped or address.sixtofour or address
    if any(address in ip_network(network) for network in networks):
        return True
    if isinstance(address, IPv6Address) and address not in ip_network("2000::/3"):
        return False
    special = any(address in ip_network(network) for network in _SPECIAL)
    return address.is_global and not address.is_multicast and not special


class Rate:
    """At most so many in any minute."""

    def __init__(self, most: int) -> None:
        self._times: deque[float] = deque(maxlen=most)

    def wait(self, now: float) -> float:
        """Zero, and it is counted; or the seconds until there is room."""
        times = self._times
        if len(times) == times.maxlen and now - times[0] < _MINUTE:
            return times[0] + _MINUTE - now
        times.append(now)
        return 0
