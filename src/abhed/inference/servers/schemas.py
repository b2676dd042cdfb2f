"""Schemas as servers can take them.

A server turns a schema into a grammar or prints it with a template, and either can fail on bounds,
patterns and references. What is dropped here is still checked when the reply comes.
"""

from typing import Any

from abhed.core.events import Json

_KEPT = ("type", "description", "enum", "const", "default", "required")
_DEEPEST, _MOST_REFERENCES = 12, 200


def simplified(schema: Json) -> Json:
    return _Simplifier(schema).simplify(schema, ())


class _Simplifier:
    def __init__(self, root: Json) -> None:
        self._root, self._references = root, 0

    def simplify(self, schema: Any, inside: tuple[str, ...]) -> Json:
        """`inside` holds a reference, or a blank, for each schema around this one."""
        if not isinstance(schema, dict) or len(inside) > _DEEPEST:
            return {}
        if isinstance(reference := schema.get("$ref"), str):
            rest = {key: value for key, value in schema.items() if key != "$ref"}
            target = {} if reference in inside else self._target(reference)
            return self.simplify(target | rest, (*inside, reference))
        inside = (*inside, "")
        simple: Json = {}
        for key, value in schema.items():
            if key in _KEPT or (key == "additionalProperties" and value is False):
                simple[key] = value
            elif key == "properties" and isinstance(value, dict):
                simple[key] = {name: self.simplify(each, inside) for name, each in value.items()}
            elif key in ("items", "additionalProperties") and isinstance(value, dict):
                simple[key] = self.simplify(value, inside)
            elif key in ("anyOf", "oneOf") and isinstance(value, list):
                simple["anyOf"] = [self.simplify(each, inside) for each in value]
        for part in schema.get("allOf") or ():
            simple = _both(self.simplify(part, inside), simple)
        if simple.get("type") == "array":
            simple.setdefault("items", {})
        return simple

    def _target(self, reference: str) -> Json:
        self._references += 1
        if not reference.startswith("#/") or self._references > _MOST_REFERENCES:
            return {}
        node: Any = self._root
        for step in reference[2:].split("/"):
            name = step.replace("~1", "/").replace("~0", "~")
            node = node.get(name) if isinstance(node, dict) else None
        return node if isinstance(node, dict) else {}


def _both(one: Json, other: Json) -> Json:
    both = one | other
    if "properties" in both:
        both["properties"] = one.get("properties", {}) | other.get("properties", {})
    if "required" in both:
        both["required"] = [*dict.fromkeys([*one.get("required", ()), *other.get("required", ())])]
    return both


def parameters(schema: Json) -> Json:
    """For a tool. Templates index `properties` without checking that it is there."""
    simple = simplified(schema)
    return simple | {"type": "object", "properties": simple.get("properties", {})}
