"""Has the model write a new file, a new definition, or a new version of some lines."""

import os
import re

from abhed.control.strategies.direct import merging, outline, placing, prompts, ranking
from abhed.control.strategies.direct.attempts import Job, settle
from abhed.control.strategies.direct.finding import likely_files
from abhed.control.strategies.direct.outline import Lines
from abhed.control.strategies.direct.wording import ADDING, KINDS, Request, occurs
from abhed.control.strategies.direct.workspace import Steps

_SMALL_FILE, _BLIND, _CONTEXT = 500, 2500, 700
"""In characters: a file to show whole, the most to show when nothing points anywhere, and the
most to show of other code."""
_MAKING = f"{ADDING}|make|needs?|want|new|save"
_SOURCE = (
    r"(?:from|like|using|uses|see|of|per|match(?:es)?|(?:defined|listed|given|as) in|tests? for)"
)


def change(job: Job) -> Steps[bool]:
    request, workspace = job.request, job.workspace
    files = yield from likely_files(request, workspace)
    if new := new_files(request):
        context = _context(request, files if request.named else _defining(request, files))
        for path in new:
            if not (yield from _create(job, path, context, alone=len(new) == 1)):
                return False
        return True
    paths = _targets(request, files)
    done = False
    for path in paths:
        others = {each: workspace.files[each] for each in files if each != path and request.named}
        done |= yield from _edit(job, path, _context(request, others), alone=len(paths) == 1)
    return done


def new_files(request: Request) -> list[str]:
    """Of the words that look like paths, those that the request wants made."""
    found: list[str] = []
    for path in request.absent:
        before, _, after = request.gist.partition(path)
        before, after = before.rstrip("`'\"./"), after.lstrip("`'\"")
        titled = re.search(r"(?i)\b(?:file|script|module)(?: called| named| at)?,? $", before)
        made = re.search(rf"(?i)\b(?:{_MAKING})\b(?: [\w.+-]+,?){{0,6}} $", before)
        homed = request.says(_MAKING) and re.search(r"(?i)\b(?:in|into|as) $", before)
        listed = found and re.search(rf"{re.escape(found[-1])}\W?(?:,| and|, and) $", before)
        entry = re.match(r"(?: \S+){0,3} (?:to|into) (?:the )?…", after) or (
            request.named
            and not re.search(r"(?i)\b(?:create|write|generate|new|add an?)\b", before)
        )
        first = not found and not entry and (made or homed or (titled and request.says(_MAKING)))
        if (titled or outline.is_file_name(path)) and (first or listed):
            found.append(path)
    return found


def _targets(request: Request, files: dict[str, Lines]) -> list[str]:
    if not request.named:
        return [place.path for place in ranking.ranked(request, files)[:1] if place.score]
    paths = [path for path in files if not outline.is_test(path)] or list(files)
    if request.says(rf"(?:{ADDING}) (?:\w+ ){{0,2}}tests?"):
        paths = [path for path in files if outline.is_test(path)] or paths
    cited = [
        path
        for path in paths
        if re.search(rf"\b{_SOURCE} `?\S*{re.escape(os.path.basename(path))}", request.text)
    ]
    return [path for path in paths if path not in cited] or paths


def _defining(request: Request, files: dict[str, Lines]) -> dict[str, Lines]:
    return {
        path: lines
        for path, lines in files.items()
        if any(request.names(each.name) for each in outline.definitions(path, lines))
    }


def _context(request: Request, files: dict[str, Lines]) -> str:
    return excerpts(request, files, _CONTEXT)


def excerpts(request: Request, files: dict[str, Lines], room: int) -> str:
    """The parts of these files that bear most on a request, in about `room` characters."""
    chosen: dict[str, set[int]] = {}
    places = ranking.ranked(request, files)
    for place in places:
        lines = files[place.path]
        numbers = {*ranking.excerpt([place], lines)}
        numbers |= {*outline.ancestors(place.path, lines, place.start)}
        numbers -= chosen.get(place.path, set())
        cost = sum(len(lines[at]) + 1 for at in numbers)
        if chosen and (cost > room or place.score < 0.4 * places[0].score):
            break
        room -= cost
        chosen.setdefault(place.path, set()).update(numbers)
    for path, numbers in chosen.items():
        used = "\n".join(prompts.picked(files[path], sorted(numbers)))
        numbers.update(constants(files[path], used))
    return "".join(
        prompts.shown(path, prompts.picked(files[path], sorted(numbers)))
        for path, numbers in reversed(chosen.items())
    )


def constants(lines: Lines, code: str) -> list[int]:
    """The lines that give values to the constants that `code` uses."""
    return [
        at
        for start, line in enumerate(lines)
        if (found := re.match(r"(?:#define |(?:\w+ )*)([A-Z_][A-Z_\d]{2,})\b *[=: ]", line))
        and occurs(found[1], code)
        for at in range(start, min(outline.block_end(lines, start), start + 10))
    ]


def _create(job: Job, path: str, context: str, *, alone: bool) -> Steps[bool]:
    def ask(turn: int, fault: str) -> prompts.Question:
        return prompts.create(job.request.text, path, context, fault)

    return settle(job, path, ask, lambda reply: _finished(job.request, path, reply), alone=alone)


def _finished(request: Request, path: str, lines: Lines) -> Lines:
    """Without a first line that only names the file, and with the exports that were asked for."""
    if re.fullmatch(rf"(?:#|//) *\S*{re.escape(os.path.basename(path))}", lines[0]):
        lines = tuple("\n".join(lines[1:]).lstrip("\n").split("\n"))
    exporting = request.says(r"export\w*|commonjs") and outline.language(path) == "javascript"
    if exporting and not any("export" in line for line in lines):
        names = ", ".join(
            e.name for e in outline.definitions(path, lines) if request.mentions(e.name)
        )
        form = "export {{ {} }};" if path.endswith(".mjs") else "module.exports = {{ {} }};"
        return (*lines, "", form.format(names))
    return lines


def _edit(job: Job, path: str, context: str, *, alone: bool) -> Steps[bool]:
    request, lines = job.request, job.workspace.files[path]
    if not any(map(str.strip, lines)):
        return (yield from _create(job, path, context, alone=alone))
    if name := _new_name(request, path, lines):
        return (yield from _define(job, path, name, context, alone=alone))
    shown = _shown(request, path, lines)
    part = prompts.picked(lines, shown)
    if used := [at for at in constants(lines, "\n".join(part)) if at not in shown]:
        context += f"{prompts.block(path, prompts.picked(lines, used))}\n\n"

    def ask(turn: int, fault: str) -> prompts.Question:
        return prompts.edit(request.text, path, part, context, turn, fault)

    def apply(reply: Lines) -> Lines:
        return merging.merged(request, path, lines, shown, reply)

    return (yield from settle(job, path, ask, apply, alone=alone))


def _shown(request: Request, path: str, lines: Lines) -> list[int]:
    everything = list(range(len(lines)))
    places = ranking.targets(request, path, lines)
    adding = request.says(ADDING) and not (places and places[0].function)
    if adding and request.says(
        r"(?:top|start|beginning) of (?:the file|…)|at the top[.,]|first line"
    ):
        return everything[:4]
    size = sum(map(len, lines))
    if adding and (request.says(r"(?:end|bottom) of the file|last line") or not places):
        return everything[-8:]
    if not places:
        return everything[: len(lines) * _BLIND // size]
    flat = not any(outline.parents(path, lines)) and not outline.functions(path, lines)
    return everything if size <= _SMALL_FILE and flat else ranking.excerpt(places, lines)


def _new_name(request: Request, path: str, lines: Lines) -> str:
    """The function or class that the request asks to add, if the file has none of that name."""
    if not outline.is_code(path):
        return ""
    verb = rf"(?i:\b(?:{ADDING}|needs?|give \S+(?: class)?))(?: [\w-]+){{0,3}}?"
    forms = (
        rf"{verb} (?:{KINDS}|test|property)(?: called| named)? `?(\w+)",
        rf"{verb} `?(\w+)(?:\([^)]*\))?`? (?:{KINDS}|property)\b",
        rf"{verb} `?(\w+)\(",
        rf"\b(?:{KINDS})\b.* (?:called|named) `?(\w+)",
    )
    known = {each.name for each in outline.definitions(path, lines)}
    for form in forms:
        for name in re.findall(form, request.gist):
            filler = re.fullmatch(r"an?|the|new|to|in|that|which|for|called|named|static", name)
            if not filler and name not in known and request.names(name):
                return str(name)
    return ""


def _define(job: Job, path: str, name: str, context: str, *, alone: bool) -> Steps[bool]:
    request, lines = job.request, job.workspace.files[path]
    known = outline.definitions(path, lines)
    owner = next((each for each in known if each.container and request.mentions(each.name)), None)
    owner = owner or next((e for e in known if e.container and request.says("method|test")), None)
    peers = [
        e for e in known if not e.container and (not owner or owner.start < e.start < owner.end)
    ]
    related = [each for each in peers if request.names(each.name)]
    related = (
        [*peers[:1], *related]
        if owner
        else related or sorted(peers, key=lambda e: e.end - e.lead)[:1]
    )
    numbers = {at for each in related[:3] for at in range(each.lead, each.end)}
    numbers |= {*([owner.start] if owner else []), *constants(lines, request.gist)}
    if numbers:
        context += prompts.shown(path, prompts.picked(lines, sorted(numbers)))

    def ask(turn: int, fault: str) -> prompts.Question:
        return prompts.define(request.text, path, name, context, fault)

    def apply(reply: Lines) -> Lines:
        new = next((e for e in outline.definitions(path, reply) if e.name == name), None)
        if new is None:
            return lines
        after = placing.with_definition(request, path, lines, reply, new)
        return placing.with_needs(request, path, lines, after, reply)

    return settle(job, path, ask, apply, alone=alone)
