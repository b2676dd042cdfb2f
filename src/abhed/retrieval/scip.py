"""Exact definitions and references, from a SCIP index that the team's own tools have made."""

import re
from collections import defaultdict
from functools import cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from abhed.retrieval.hits import Unavailable

_FIELDS = {
    "Occurrence": (("range", 1, "int32*"), ("symbol", 2, "bytes"), ("roles", 3, "int32")),
    "Document": (("path", 1, "bytes"), ("occurrences", 2, "Occurrence*")),
    "Index": (("documents", 2, "Document*"),),
}
"""The part of scip.proto that is needed here. A star marks a repeated field."""
_DEFINITION = 1
_LAST_NAMES = r"(?:([\w$+-]+)`?[#./])?`?([\w$+-]+)`?(?:\([^()]*\)\.|[#.!])$"


class Occurrence(NamedTuple):
    path: str
    line: int
    defines: bool


class Scip:
    def __init__(self, content: bytes) -> None:
        try:
            index = _index_type().FromString(content)
        except DecodeError:
            raise Unavailable("The SCIP index is damaged. Make it again, or delete it.") from None
        self._places: dict[bytes, list[Occurrence]] = defaultdict(list)
        for document in index.documents:
            path = document.path.decode(errors="replace")
            for each in document.occurrences:
                if each.range and not each.symbol.startswith(b"local "):
                    defines = bool(each.roles & _DEFINITION)
                    self._places[each.symbol].append(Occurrence(path, each.range[0] + 1, defines))
        self._named: dict[str, list[tuple[str, bytes]]] = defaultdict(list)
        for symbol in self._places:
            if found := re.search(_LAST_NAMES, symbol[-200:].decode(errors="replace")):
                self._named[found[2]].append((found[1] or "", symbol))

    def find(self, name: str, owner: str, path: str, line: int) -> list[Occurrence]:
        """Of the symbols of that name, those with that owner that occur at that place."""
        symbols = (it for own, it in self._named.get(name, ()) if owner in ("", own))
        return [
            place
            for places in map(self._places.__getitem__, symbols)
            if any(it.path.startswith(path) and line in (0, it.line) for it in places)
            for place in places
        ]


@cache
def _index_type() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="scip.proto", package="scip", syntax="proto3")
    plain = {"int32": field.TYPE_INT32, "bytes": field.TYPE_BYTES}
    for message, fields in _FIELDS.items():
        added = file.message_type.add(name=message)
        for name, number, written in fields:
            kind = written.rstrip("*")
            added.field.add(
                name=name,
                number=number,
                label=field.LABEL_OPTIONAL if kind == written else field.LABEL_REPEATED,
                type=plain.get(kind, field.TYPE_MESSAGE),
                type_name=None if kind in plain else f".scip.{kind}",
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("scip.Index"))
