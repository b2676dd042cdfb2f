"""Brings changes into a folder that may have moved on. Undo, rewind and merge all end here."""

import errno
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from abhed.execution.checkpoints import beneath, lines
from abhed.execution.checkpoints.nodes import (
    Delta,
    Node,
    digest_of,
    is_file,
    is_folder,
    is_left_out,
    mode_of,
    node_of,
)
from abhed.execution.checkpoints.scope import CACHES
from abhed.execution.checkpoints.store import Store
from abhed.execution.checkpoints.tree import Tree

TEXT_LIMIT = 2 << 20
"""A larger file is merged and shown only as a whole."""
CHANGED = "changed by someone else since"
LEFT_OUT = "it was left out of the checkpoint"

Problems = dict[str, str]
"""Why each path was left as it is."""


def plan(tree: Tree, wanted: Mapping[str, Iterable[tuple[Node, Node]]]) -> tuple[Delta, Problems]:
    """What to do to take each path through its changes, keeping what others have done to it."""
    delta, problems = {}, {}
    for path, changes in wanted.items():
        if tree.hidden(path):
            problems[path] = "a Read rule denies it"
            continue
        now = tree.look(path)
        node: Node | None = now
        for old, new in changes:
            if is_folder(old) and is_left_out(old) and node == node_of(mode_of(old)):
                now = node = old
            node = None if node is None else _three_way(tree.store, old, node, new)
        if node is None:
            problems[path] = CHANGED
        elif node != now:
            delta[path] = now, node
    removed = {now for now, node in delta.values() if not node and is_file(now)}
    for path, (now, node) in list(delta.items()):
        if is_left_out(node) and node not in removed and not _same_content(now, node):
            problems[path] = LEFT_OUT
            del delta[path]
    return delta, problems


def _same_content(one: Node, other: Node) -> bool:
    if is_folder(one) or is_folder(other):
        return is_folder(one) and is_folder(other)
    return is_file(one) and is_file(other) and digest_of(one) == digest_of(other)


def _three_way(store: Store, old: Node, now: Node, new: Node) -> Node | None:
    if now in (old, new):
        return new
    if is_folder(now) and is_folder(old or new):
        return now
    if not all(map(is_file, (old, now, new))):
        return None
    mode = mode_of(new if mode_of(now) == mode_of(old) else now)
    if digest_of(now) in (digest_of(old), digest_of(new)):
        return node_of(mode, digest_of(new))
    if digest_of(old) == digest_of(new):
        return node_of(mode, digest_of(now))
    texts = [text for node in (old, now, new) if (text := _text(store, node)) is not None]
    merged = lines.merge(*texts) if len(texts) == 3 else None
    return None if merged is None else node_of(mode, store.put(merged))


def _text(store: Store, node: Node) -> bytes | None:
    if not node or is_folder(node):
        return b""
    with suppress(OSError):
        if store.size(digest_of(node)) <= TEXT_LIMIT:
            content = store.get(digest_of(node))
            return None if b"\0" in content else content
    return None


def apply(tree: Tree, delta: Delta, kept: str | None = None) -> Problems:
    """Carry a plan out. What is in no checkpoint is never destroyed: it is moved to `kept`."""
    root, problems = tree.root, {}
    for path, (now, _) in delta.items():
        if not (is_folder(now) and is_folder(tree.look(path))) and tree.look(path) != now:
            problems[path] = CHANGED
    todo = sorted((path, *pair) for path, pair in delta.items() if path not in problems)
    homes = {node: path for path, now, node in todo if not now and is_left_out(node)}
    for path, now, _ in todo:
        if is_folder(now) and ~mode_of(now) & 0o700:
            with suppress(OSError):
                beneath.set_mode(root, path, mode_of(now) | 0o700)
    # Children go before their folder, and come after it. A folder's mode may shut us out.
    steps = [(_clear, each) for each in reversed(todo)] + [(_place, each) for each in todo]
    steps += [(_seal, each) for each in reversed(todo) if is_folder(each[2])]
    for step, (path, now, node) in steps:
        try:
            if path in problems:
                continue
            if step is _clear and not node and now in homes and not tree.look(homes[now]):
                beneath.move(root, path, root, homes.pop(now))
            else:
                step(tree, path, now, node, kept)
        except OSError as error:
            problems[path] = _reason(error)
    return problems


def _reason(error: OSError) -> str:
    reasons = {
        errno.ENOTEMPTY: "it holds other files now",
        errno.ENOTDIR: "one of its folders is a file or a link now",
        errno.ELOOP: "one of its folders is a file or a link now",
        errno.EXDEV: "it is in no checkpoint, so it was not deleted",
    }
    return reasons.get(error.errno or 0) or (error.strerror or str(error)).lower()


def _clear(tree: Tree, path: str, now: Node, node: Node, kept: str | None) -> None:
    if not now or _same_content(now, node):
        return
    if is_left_out(now):
        beneath.move(tree.root, path, kept or tree.store.new_kept_folder("moved"), path)
    elif is_folder(now):
        names = beneath.names_in(tree.root, path)
        for name in names if CACHES.issuperset(names) else ():
            beneath.remove_all(tree.root, f"{path}/{name}")
        beneath.remove(tree.root, path)
    elif not node or is_folder(node):
        beneath.remove(tree.root, path)


def _place(tree: Tree, path: str, now: Node, node: Node, kept: str | None) -> None:
    if is_folder(node):
        os.close(beneath.open_folder(tree.root, path, create=True))
    elif _same_content(now, node):
        beneath.set_mode(tree.root, path, mode_of(node) & 0o777)
    elif is_left_out(node):
        if tree.look(path) != node:
            raise OSError(errno.ENOENT, LEFT_OUT)
    elif node:
        with tree.store.open(digest_of(node)) as content:
            beneath.put(tree.root, path, mode_of(node), content)


def _seal(tree: Tree, path: str, now: Node, node: Node, kept: str | None) -> None:
    beneath.set_mode(tree.root, path, mode_of(node))


def keep(store: Store, folder: str, nodes: Mapping[str, Node]) -> None:
    """Write versions of files where a person can find them."""
    for path, node in nodes.items():
        if node and not is_folder(node) and not is_left_out(node):
            with store.open(digest_of(node)) as content:
                beneath.put(folder, path, mode_of(node), content)


def patch_text(store: Store, delta: Delta) -> str:
    return patch_bytes(store, delta).decode(errors="replace")


def patch_bytes(store: Store, delta: Delta) -> bytes:
    """In the form that `git apply` reads. Binary and large files are only named."""
    pieces = []
    for path, pair in sorted(delta.items()):
        old, new = ("" if is_folder(node) else node for node in pair)
        if (digest_of(old), _git_mode(old)) == (digest_of(new), _git_mode(new)):
            continue
        names = [_quoted(f"{side}/{path}") for side in "ab"]
        pieces.append(b"diff --git %s %s\n" % tuple(names))
        if not (old and new):
            pieces.append(
                b"%s file mode %o\n" % (b"new" if new else b"deleted", _git_mode(old or new))
            )
            names[bool(old)] = b"/dev/null"
        elif _git_mode(old) != _git_mode(new):
            pieces.append(b"old mode %o\nnew mode %o\n" % (_git_mode(old), _git_mode(new)))
        before, after = _text(store, old), _text(store, new)
        if before is not None and after is not None:
            pieces.append(lines.unified(before, after, *names))
        elif digest_of(old) != digest_of(new):
            pieces.append(b"Binary files %s and %s differ\n" % tuple(names))
    return b"".join(pieces)


def _git_mode(node: Node) -> int:
    if not is_file(node):
        return mode_of(node) & ~0o7777
    return 0o100755 if mode_of(node) & 0o100 else 0o100644


def _quoted(name: str) -> bytes:
    plain = os.fsencode(name)
    if name.isprintable() and not re.search(r'["\\]', name):
        return plain
    return b'"%s"' % re.sub(rb"[^ !#-\[\]-~]", lambda byte: b"\\%03o" % byte[0][0], plain)
