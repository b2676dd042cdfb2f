"""Makes a failing check pass: finds suspects, and keeps only changes that lessen the failures."""

import re
from collections.abc import Iterator

from abhed.control.strategies.direct import merging, outline, prompts, ranking, review
from abhed.control.strategies.direct.attempts import Job
from abhed.control.strategies.direct.checks import Verdict
from abhed.control.strategies.direct.context import constants, head_of, surroundings
from abhed.control.strategies.direct.finding import likely_files
from abhed.control.strategies.direct.outline import Lines
from abhed.control.strategies.direct.ranking import Place
from abhed.control.strategies.direct.splices import differences, reindented, spliced
from abhed.control.strategies.direct.wording import occurs, parse, unique
from abhed.control.strategies.direct.workspace import Steps

MOST_ATTEMPTS = 16
_SUSPECTS, _FILES, _TEST_LINES, _HUNKS = 3, 8, 12, 4


def fix(job: Job) -> Steps[None]:
    """Ends with `job.verdict` passing, or when the attempts or the time run out."""
    turn = 0
    while job.verdict and not job.verdict.ok:
        verdict = job.verdict
        tests, suspects = yield from _investigate(job, verdict)
        seen: set[Lines] = set()
        for place, question, heat in _plans(job, verdict, tests, suspects):
            if turn == MOST_ATTEMPTS or not job.has_time(turn // 2):
                return
            turn += 1
            reply = yield from job.model.write(question, heat)
            if (yield from _improves(job, verdict, place, reply, seen)):
                break
        else:
            return


def _improves(job: Job, old: Verdict, place: Place, reply: Lines, seen: set[Lines]) -> Steps[bool]:
    """Try the reply, and each of its changes alone. The smallest that does best is kept."""
    path, before = place.path, job.workspace.files[place.path]
    shown = ranking.excerpt([place], before)
    # With a check to judge it, a line may change that the request says nothing about.
    request = job.request if place.function else parse("\n".join(prompts.picked(before, shown)), [])
    whole = merging.merged(request, path, before, shown, reply)
    hunks = [(a, b, whole[c:d]) for a, b, c, d in differences(before, whole)]
    parts = [spliced(before, [each]) for each in hunks] if len(hunks) <= _HUNKS else []
    best, fewest = before, old.failures
    for candidate in (*parts, whole):
        after = review.with_standard_imports(path, before, candidate)
        if after == before or after in seen or review.broken(path, after):
            continue
        seen.add(after)
        if review.shrunk(path, before, after) or (yield from job.workspace.put(path, after)):
            continue
        verdict = yield from job.recheck()
        if verdict and verdict.failures < fewest:
            best, fewest, job.verdict = after, verdict.failures, verdict
        if not fewest:
            break
    yield from job.workspace.put(path, best)
    return best != before


def _plans(
    job: Job, verdict: Verdict, tests: str, suspects: list[Place]
) -> Iterator[tuple[Place, prompts.Question, float]]:
    failure = f"{tests}It fails with:\n{verdict.gist()}"
    told = "" if job.request.says("tests?") and len(job.request.terms) < 8 else job.request.text
    for turn in range(MOST_ATTEMPTS if suspects else 0):
        heat = 0.8 if turn else 0.0
        for place in suspects:
            lines = job.workspace.files[place.path]
            part = prompts.picked(lines, ranking.excerpt([place], lines))
            yield place, prompts.fix(told, place.path, part, failure), heat
            if head := head_of(place, lines):
                context = surroundings(job.request, place, lines)
                yield place, prompts.rewrite(told, place.path, head, context, tests), heat


def _investigate(job: Job, verdict: Verdict) -> Steps[tuple[str, list[Place]]]:
    """The failing tests' code, and the places most likely at fault."""
    workspace = job.workspace
    frames = _frames(verdict.output, workspace.paths)
    command = parse(job.check.command if job.check else "", workspace.paths)
    paths = unique([*(path for path, _ in frames), *job.request.named, *command.named])
    tests = [path for path in paths if outline.is_test(path)]
    tests = tests or [p for p in workspace.paths if outline.is_test(p) and outline.is_code(p)][:2]
    files = yield from workspace.load(unique([*paths, *tests])[:_FILES])
    failing = {
        path: _failing(path, files[path], frames, verdict) for path in tests if path in files
    }
    path, part = next(((p, part) for p, part in failing.items() if part), ("", ()))
    clues = parse("\n".join([*part, verdict.gist()]), [])
    files |= yield from likely_files(clues, workspace)
    sources = {p: lines for p, lines in files.items() if not outline.is_test(p)}
    suspects = _suspects(job, sources, frames, "\n".join(part), verdict)
    return f"This test must pass:\n{prompts.block(path, part)}\n" if part else "", suspects


def _frames(output: str, paths: list[str]) -> list[tuple[str, int]]:
    """The project's lines that the output names, as paths and indexes."""
    found = []
    for name, number in re.findall(r"""([\w./-]+\.\w+)(?:", line |:| line )(\d+)""", output):
        matching = [path for path in paths if f"/{name}".endswith(f"/{path}")]
        matching = matching or [path for path in paths if path.endswith(f"/{name}")]
        if matching:
            found.append((max(matching, key=len), int(number) - 1))
    return found


def _failing(path: str, lines: Lines, frames: list[tuple[str, int]], verdict: Verdict) -> Lines:
    """The first test that fails, or the lines around the first failing assertion."""
    numbers = [at for where, at in frames if where == path and at < len(lines)]
    for each in outline.functions(path, lines):
        inside = numbers and each.start <= numbers[0] < each.end
        if each.end - each.start <= _TEST_LINES and (
            inside or (not numbers and occurs(each.name, verdict.output))
        ):
            return tuple(reindented(lines[each.start : each.end], "", lines))
    if not numbers:
        return lines if len(lines) <= 2 * _TEST_LINES else ()
    at = next((at for at in numbers if re.search("assert|expect", lines[at])), numbers[0])
    above = outline.parents(path, lines)[at]
    start = at if above is None else max(above + 1, at - _TEST_LINES // 2)
    return tuple(line.strip() for line in lines[start : outline.block_end(lines, at)])


def _suspects(
    job: Job, files: dict[str, Lines], frames: list[tuple[str, int]], test: str, verdict: Verdict
) -> list[Place]:
    """Where it raised, what the user names, what the test calls, and then what those use."""
    places = ranking.ranked(parse(f"{job.request.gist}\n{test}\n{verdict.gist()}", []), files)

    def used_by(code: str) -> list[Place]:
        values = {path: constants(lines, code)[:1] for path, lines in files.items()}
        return [
            *(each for each in places if each.function and occurs(each.function.name, code)),
            *(each for each in places if not each.function and each.start in values[each.path]),
        ]

    raised = [
        each
        for path, at in (frames[::-1] if "Traceback" in verdict.output else frames)
        for each in places
        if each.path == path and each.start <= at < each.end
    ]
    named = [each for each in places if each.function and job.request.names(each.function.name)]
    found = [*raised[:1], *used_by(test), *raised[1:]]
    if named and not (job.check and job.check.required):
        # A test that fails for some other reason is none of this task's business.
        return [each for each in named if each in found]
    found = [*named, *found] or places[:_SUSPECTS]
    for each in list(found):
        found += used_by("\n".join(files[each.path][each.start : each.end]))
    return list(dict.fromkeys(found))[:_SUSPECTS]
