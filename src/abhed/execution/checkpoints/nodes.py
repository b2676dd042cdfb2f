"""What is at a path, as one short string: the mode in octal, a colon, and the content's digest.

A folder has no digest. Content that is not stored has `!` and a stamp in place of one, so that a
change to it still shows. The empty string means that nothing is there.
"""

import stat

Node = str
Nodes = dict[str, Node]
"""By path from the workspace."""
Delta = dict[str, tuple[Node, Node]]
"""Before and after, by path."""

ABSENT = ""


def node_of(mode: int, digest: str = "") -> Node:
    """A file never gets a set-id bit back, since it may have another owner by then."""
    return f"{mode if stat.S_ISDIR(mode) else mode & ~0o7000:o}:{digest}"


def mode_of(node: Node) -> int:
    return int(node.partition(":")[0] or "0", 8)


def digest_of(node: Node) -> str:
    return node.partition(":")[2]


def is_folder(node: Node) -> bool:
    return node.startswith("4")


def is_file(node: Node) -> bool:
    return stat.S_ISREG(mode_of(node))


def is_left_out(node: Node) -> bool:
    return ":!" in node


def between(old: Nodes, new: Nodes) -> Delta:
    delta = {path: (node, ABSENT) for path, node in old.items() if path not in new}
    for path, node in new.items():
        if (before := old.get(path, ABSENT)) != node:
            delta[path] = before, node
    return delta


def advance(nodes: Nodes, delta: Delta) -> None:
    for path, (_, after) in delta.items():
        if after:
            nodes[path] = after
        else:
            nodes.pop(path, None)


def parents(path: str) -> list[str]:
    """Nearest first, without the workspace itself."""
    found = []
    while path := path.rpartition("/")[0]:
        found.append(path)
    return found
