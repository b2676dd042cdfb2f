"""Which way a connection goes: directly, or through the proxy that the environment names."""

import os
from urllib.parse import urlsplit


def proxy_for(url: str) -> str | None:
    target = urlsplit(url)
    names = (f"{target.scheme}_proxy", f"{target.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
    proxy = next(filter(None, map(os.environ.get, names)), None)
    if proxy is None or _is_direct(target.hostname or "", target.port):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_direct(host: str, port: int | None) -> bool:
    """Loopback, or named by NO_PROXY as a host, a domain or a network."""
    if host in ("localhost", "127.0.0.1") or host.endswith(".localhost"):
        return True
    from ipaddress import ip_address, ip_network

    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    for entry in ("127.0.0.0/8", "::1", "0.0.0.0", *listed.lower().replace(",", " ").split()):
        try:
            if ip_address(host) in ip_network(entry, strict=False):
                return True
        except ValueError:
            name = entry.removesuffix(f":{port}").lstrip("*.").strip("[]")
            if entry == "*" or host == name or host.endswith(f".{name}"):
                return True
    return False
