"""Changes that a request spells out in full. The harness makes them exactly, with no model."""

import os
import re

from abhed.control.strategies.direct import outline
from abhed.control.strategies.direct.finding import likely_files, literal
from abhed.control.strategies.direct.outline import Lines
from abhed.control.strategies.direct.ranking import ranked
from abhed.control.strategies.direct.wording import (
    KINDS,
    QUOTED,
    REMOVING,
    Request,
    commands,
    occurs,
    opening,
    parse,
    pattern_for,
)
from abhed.control.strategies.direct.workspace import Refusal, Steps, Workspace

_VALUE = rf"(?:{QUOTED}|[\w$#@/-](?:[\w$.:/@-]*[\w/])?(?:\(\))?)"
_EVERYWHERE = "every|everywhere|all|across|throughout|wherever|both|each"
_RENAMING = r"renam\w+|name of|be (?:called|named)"


def carry_out(clause: str, whole: Request, workspace: Workspace) -> Steps[str]:
    """Says what was done, or nothing if the clause takes judgement."""
    request = parse(clause, workspace.paths)
    for way in (_move_file, _rename, _replace, _remove):
        if done := (yield from way(request, whole, workspace)):
            return done
    return ""


def _bare(value: str) -> str:
    return (value[1:-1] if re.fullmatch(QUOTED, value) else value).removesuffix("()")


def _move_file(request: Request, whole: Request, workspace: Workspace) -> Steps[str]:
    form = rf"(?i)(?:rename|move) (?:the )?(?:file |module )?({_VALUE}) (?:to|as) ({_VALUE})"
    found = re.match(form, opening(request.text))
    if not found or len(sources := parse(found[1], workspace.paths).named) != 1:
        return ""
    old, new = sources[0], _bare(found[2])
    if new.endswith("/"):
        new += os.path.basename(old)
    elif not parse(new, []).absent:
        return ""
    elif "/" not in new and _bare(found[1]) != old:
        new = os.path.join(os.path.dirname(old), new)
    if new in workspace.paths:
        raise Refusal(f"{new} exists already.")
    if os.path.dirname(new) not in ("", os.path.dirname(old)):
        yield from workspace.run("mkdir", "-p", "--", os.path.dirname(new))
    yield from workspace.run("mv", "-n", "--", old, new)
    workspace.paths[workspace.paths.index(old)] = new
    workspace.files.pop(old, None)
    if os.path.dirname(old) == os.path.dirname(new):
        yield from _follow_file(os.path.basename(old), os.path.basename(new), workspace)
    return f"Moved {old} to {new}."


def _follow_file(old: str, new: str, workspace: Workspace) -> Steps[None]:
    """Bring mentions of a file, and imports of it as a module, up to date."""
    was, now = (os.path.splitext(name)[0] for name in (old, new))
    word = pattern_for(was)
    files = yield from workspace.load((yield from workspace.holding(literal(was))))
    for path, lines in files.items():
        text = re.sub(pattern_for(old), new, "\n".join(lines))
        if outline.is_code(old) and outline.language(path) == outline.language(old):
            if re.search(rf"(?m)^\s*(?:from \S+ )?import .*{word}", text):
                text = re.sub(rf"(?m)(^\s*(?:from \S+ )?import .*){word}", rf"\g<1>{now}", text)
                text = re.sub(rf"{word}(?=\.\w)", now, text)
            text = re.sub(rf"(?m)(^\s*from [\w.]*){word}", rf"\g<1>{now}", text)
            text = re.sub(rf"""(?<=\./){word}(?=["'])""", now, text)
        yield from workspace.put(path, tuple(text.split("\n")))


def _rename(request: Request, whole: Request, workspace: Workspace) -> Steps[str]:
    if not request.says(_RENAMING) or request.says("not|never|don't"):
        return ""
    pairs = []
    joints = r"\b(?:to|as|into|(?:be|it) (?:called|named))|->|→"
    start = 0
    for found in re.finditer(rf"(?:{joints}) (?:just )?({_VALUE})", request.gist):
        before, new = request.gist[start : found.start()], _bare(found[1])
        start = found.end()
        if not re.fullmatch(r"[\w$-]+", new := new.rpartition(".")[2]):
            continue
        if old := (yield from _renamed(before, request, workspace)):
            pairs.append((old, new))
        if not re.match(r",? and |, ", request.gist[start:]):
            break
    said = []
    for old, new in pairs:
        count = yield from rename(old, new, whole, workspace)
        said.append(f"Renamed {old} to {new} on {count} line{'s' * (count != 1)}.")
    return " ".join(said)


def _renamed(phrase: str, request: Request, workspace: Workspace) -> Steps[str]:
    """The name that a phrase is about: not the function or class that it says the name is in."""
    phrase = re.split(r"(?i)\brenam\w+|\bthe name of", phrase, maxsplit=1)[-1]
    if after := re.search(rf"\bfrom ({_VALUE}) *$", phrase):
        phrase = after[1]
    phrase = re.split(r"(?<=\S) (?:in|of|inside|within|on|from) ", phrase)[0]
    words = [_bare(each).rpartition(".")[2] for each in re.findall(_VALUE, phrase)]
    kinds = rf"(?i)the|a|its|and|should|{KINDS}|variable|constant|parameter|argument|field|key"
    words = [each for each in words if re.fullmatch(r"[\w$-]+", each)]
    words = [each for each in words if each in request.exact or not re.fullmatch(kinds, each)]
    for word in sorted(words, key=request.names)[::-1]:
        if (yield from workspace.holding(_word(word))):
            return word
    return ""


def _word(text: str) -> str:
    return pattern_for(text).replace(re.escape(text), literal(text))


def rename(old: str, new: str, request: Request, workspace: Workspace) -> Steps[int]:
    """Returns the number of lines changed."""
    files = yield from workspace.load((yield from workspace.holding(_word(old))))
    spared = _spared(request, workspace.paths)
    named = {path: files[path] for path in request.named if path in files and path not in spared}
    scopes = {
        path: range(each.lead, each.end)
        for path, lines in (named or files).items()
        for each in outline.functions(path, lines)
        if each.name != old
        and re.search(rf"\b(?:in|of|inside|within) (?:\w+ ){{0,2}}`?{each.name}\b", request.gist)
        and occurs(old, "\n".join(lines[each.lead : each.end]))
        and request.says("variable|parameter|argument|local")
    }
    if scopes:
        files = {path: files[path] for path in scopes}
    elif named and (request.says("only") or _separate(old, files, named)):
        files = named
    count = 0
    for path, lines in files.items():
        if path not in spared:
            scope = scopes.get(path, range(len(lines)))
            after = tuple(
                _renamed_in(line, old, new, path, request) if at in scope else line
                for at, line in enumerate(lines)
            )
            count += sum(a != b for a, b in zip(lines, after, strict=True))
            yield from workspace.put(path, after)
    return count


def _spared(request: Request, paths: list[str]) -> tuple[str, ...]:
    phrases = re.findall(r"(?i)\b(?:not|n't|except|leave|keep)\b(.*?)(?:[.;,] |$)", request.text)
    return parse(" ".join(phrases), paths).named


def _separate(name: str, files: dict[str, Lines], named: dict[str, Lines]) -> bool:
    """Whether other files have a function of their own with this name."""
    owners = {
        path
        for path, lines in files.items()
        if any(each.name == name for each in outline.definitions(path, lines))
    }
    return bool(owners & named.keys() and owners - named.keys())


def _renamed_in(line: str, old: str, new: str, path: str, request: Request) -> str:
    """A name that is also a plain word is left alone where it is used as one."""
    pattern = pattern_for(old)
    if not re.fullmatch(r"[A-Za-z][a-z]*", old):
        return re.sub(pattern, new, line)
    marked = rf"{pattern}(?=[(`])|(?<=`){pattern}|(?<=import ){pattern}|(?<=\w\.){pattern}"
    if outline.language(path) in ("markdown", "text", "rst") or outline.commentary([line]):
        return re.sub(pattern if old[0].isupper() else marked, new, line)

    def outside_prose(found: re.Match[str]) -> str:
        if found[0] == old or found[0][1:-1] == old:
            return found[0].replace(old, new)
        coded = rf"{marked}|(?<=[{{$]){pattern}|(?<=\$\(){pattern}"
        return re.sub(coded, new, found[0])

    # A module often has the name of what it defines.
    module = re.match(r"\s*from \S+ ", line)
    at = module.end() if module else 0
    return line[:at] + re.sub(rf""""[^"]*"|'[^']*'|{pattern}""", outside_prose, line[at:])


def _replace(request: Request, whole: Request, workspace: Workspace) -> Steps[str]:
    """One given text for another, on the line that fits best or on all."""
    place = r"(?: (?:in|across|throughout) [^,]{1,40}?)?"
    forms = (
        rf"\bfrom ({_VALUE}) to ({_VALUE})",
        rf"\b[Rr]eplace (?:[\w ]+? )??({_VALUE}){place} (?:with|by) ({_VALUE})",
        rf"({QUOTED}){place},? (?:to|into|(?:which |it )?should (?:be|read|say)) ({QUOTED})",
    )
    found = [each for form in forms for each in re.finditer(form, request.gist)]
    if len({each.span(1) for each in found}) != 1 or request.says("not|never|when|if|unless"):
        return ""
    given = found[0].groups()
    old, new = map(_bare, given)
    rest = request.gist[found[0].end() :]
    ends = re.match(
        r"[.,]?$|,? (?:in|for|on|everywhere|across|throughout|wherever)\b| \w+\.?$", rest
    )
    spelled = all(re.fullmatch(QUOTED, each) or each in request.exact for each in given)
    if not (old and ends and (spelled or re.fullmatch(r"[.,]?|,? in .*", rest))):
        return ""
    everywhere = whole.says(_EVERYWHERE) or request.says(r"replace|typos?|\w*spel\w+")
    paths = whole.named or (yield from workspace.holding(_word(old)))
    files = yield from workspace.load(request.named or paths)
    pattern = pattern_for(old)
    if old[0].isdigit():
        pattern = rf"(?<![\d.]){re.escape(old)}(?!\.?\d)"
    spots = [
        (place.score, place.path, at)
        for place in ranked(whole, files)
        for at in range(place.start, place.end)
        if re.search(pattern, files[place.path][at])
    ]
    assigned = rf"""{pattern}["']?\s*[:=]"""
    if not spots or (
        not request.says("replace|from")
        and any(re.search(assigned, files[path][at]) for _, path, at in spots)
    ):
        return ""
    if not everywhere:
        best = {path: score for score, path, _ in reversed(spots)}
        spots = [s for s in spots if s[0] == (best[s[1]] if whole.named else spots[0][0])]
        if len(spots) > len({path for _, path, _ in spots}) or (spots[1:] and not whole.named):
            return ""
    for path, lines in files.items():
        chosen = {at for _, where, at in spots if where == path}
        after = (
            re.sub(pattern, lambda _: new, line) if at in chosen else line
            for at, line in enumerate(lines)
        )
        yield from workspace.put(path, tuple(after))
    return f"Replaced {old} with {new} on {len(spots)} line{'s' * (len(spots) != 1)}."


def _remove(request: Request, whole: Request, workspace: Workspace) -> Steps[str]:
    """A whole file, or a whole definition."""
    if not commands(request.text, REMOVING):
        return ""
    head = rf"(?i)(?:{REMOVING}) (?:the )?(?:(?:unused|old|dead|deprecated|obsolete|legacy) )*"
    phrase = opening(request.gist)
    if len(request.named) == 1 and re.fullmatch(rf"{head}(?:file )?…(?: file)?\.?", phrase):
        yield from workspace.run("rm", "--", request.named[0])
        workspace.paths.remove(request.named[0])
        return f"Deleted {request.named[0]}."
    kind = rf"(?:(?:{KINDS}) )*"
    found = re.match(
        rf"{head}{kind}({_VALUE})(?: (?:{KINDS}))*(?:[.,]| from | in | and its |$)", phrase
    )
    name = _bare(found[1]).rpartition(".")[2] if found else ""
    files = (yield from likely_files(whole, workspace)) if name else {}
    owners = [
        (path, each)
        for path, lines in files.items()
        for each in outline.definitions(path, lines)
        if each.name == name
    ]
    if len(owners) != 1:
        return ""
    path, definition = owners[0]
    lines, start, end = files[path], definition.lead, definition.end
    while start and not lines[start - 1].strip():
        start -= 1
    if start == definition.lead:
        while end < len(lines) and not lines[end].strip():
            end += 1
    kept = [_unlisted(line, name) for line in (*lines[:start], *lines[end:])]
    yield from workspace.put(path, tuple(kept))
    return f"Removed {name} from {path}."


def _unlisted(line: str, name: str) -> str:
    if not re.match(r"module\.exports = \{|export \{|__all__ = ", line):
        return line
    item = rf"""["']?{pattern_for(name)}["']?"""
    return re.sub(rf"{item}, *|, *{item}|{item}", "", line, count=1)
