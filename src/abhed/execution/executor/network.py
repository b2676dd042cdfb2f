"""What a command could reach, read from the kernel's tables. It sends nothing."""

import socket
from contextlib import suppress

from .hub import Stream


def survey(stream: Stream, data: bytes) -> None:
    try:
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM).close()
    except PermissionError:
        stream.end(sockets=False, interfaces=[], routes=[])
        return
    routes = set()
    for table, column, skip in (("route", 0, 1), ("ipv6_route", -1, 0)):
        with suppress(FileNotFoundError), open(f"/proc/net/{table}") as file:
            routes |= {line.split()[column] for line in file.readlines()[skip:]}
    interfaces = [name for _, name in socket.if_nameindex()]
    stream.end(sockets=True, interfaces=interfaces, routes=sorted(routes - {"lo"}))
