"""Can the model make a call, read its result, and drive a loop?"""

from collections.abc import Callable

from msgspec.structs import replace

from abhed.core import frames
from abhed.core.events import Action
from abhed.core.messages import Message, ToolMessage, UserMessage
from abhed.core.settings.models import ToolMode
from abhed.core.text import one_line
from abhed.evals.probe.bench import SYSTEM, Answer, Bench, Failed, Finding
from abhed.inference.model import Model
from abhed.inference.servers.kinds import parser_advice
from abhed.tools.tool import spec

MODES: tuple[ToolMode, ...] = ("native", "text", "guided")
"""From the strongest."""
READ = spec("read", "Read a file.", path=("string", ""))
EDIT = spec(
    "edit",
    "Replace the exact text `old` in a file with `new`.",
    path=("string", ""),
    old=("string", ""),
    new=("string", ""),
)
_AGENT = f"{SYSTEM} Use the tools. When the task is done, answer without a call."
_MOST_TURNS = 8


class Folder:
    """Files in memory. Nothing that a model asks for during a probe touches the machine."""

    def __init__(self, files: dict[str, str]) -> None:
        self.files = files

    def result(self, action: Action) -> ToolMessage:
        return ToolMessage(action.call, action.tool, self._output(action))

    def _output(self, action: Action) -> str:
        if action.error:
            return frames.notice(f"Not run. {action.error}")
        path = str(action.arguments.get("path")).removeprefix("./")
        if path not in self.files:
            return frames.notice(f"No such file. There are: {', '.join(self.files)}.")
        if action.tool == "read":
            return frames.untrusted(self.files[path])
        old, new = str(action.arguments.get("old")), str(action.arguments.get("new"))
        if self.files[path].count(old) != 1:
            return frames.notice("`old` must occur exactly once in the file.")
        self.files[path] = self.files[path].replace(old, new)
        return frames.notice("Edited.")


def _unusable(answer: Answer) -> str:
    if not answer.actions:
        return f"no call: it said {one_line(answer.reply.text, 50)!r}"
    action = answer.actions[0]
    return f"a bad call: {one_line(action.error, 70)}" if action.error else ""


async def round_trip(bench: Bench, mode: ToolMode) -> Finding:
    if mode == "guided" and not bench.found.get("schemas"):
        known = "schemas" in bench.found
        return Finding("skipped" if known else "unknown", "needs a server that enforces schemas")
    model, code = bench.model.but(tool_calls=mode), bench.code()
    advice = parser_advice(model.served.card.server, model.taught) if mode == "native" else ""
    asked = UserMessage("Read the file port.txt, then tell me the number in it.")
    folder, problem = Folder({"port.txt": code}), ""
    # Replies are sampled as in real work, so one miss proves little.
    for trial in range(2 if bench.quick else 4):
        # A later trial leaves room for a model that talks before it calls.
        room = 96 if not trial else 512 if mode == "native" or not bench.quick else 192
        if mode == "native" and model.served.card.tools is False and not trial:
            room = 1  # The server has said as much, and its counts are enough to confirm it.
        try:
            first = await bench.ask([asked], model=model, tools=[READ], system=_AGENT, tokens=room)
            if problem := _unusable(first):
                if mode == "native" and await _tools_dropped(bench, model, asked, first):
                    return Finding("fail", "the server silently drops the tools", advice)
                continue
            messages: list[Message] = [asked, first.message, *map(folder.result, first.actions)]
            last = await bench.ask(messages, model=model, tools=[READ], system=_AGENT, tokens=128)
        except Failed as error:
            if error.failure.kind != "permanent" or error.failure.message.startswith("HTTP 401"):
                raise
            return Finding("fail", f"refused: {error.failure.message}", advice)
        if code in last.reply.text and not last.actions:
            return _working(bench, model)
        problem = "it called the tool, and did not use the result"
    return Finding("fail", problem, advice)


async def _tools_dropped(bench: Bench, model: Model, asked: Message, offered: Answer) -> bool:
    bare = await bench.ask([asked], model=model, system=_AGENT, tokens=1)
    usage = offered.reply.usage
    return not usage.estimated and usage.prompt == bare.reply.usage.prompt


def _working(bench: Bench, model: Model) -> Finding:
    best, bench.driver = bench.driver is None, bench.driver or model
    dialect = model.seen.recovered if model.profile.tool_calls != "guided" else None
    if best and dialect:
        bench.found["dialect"] = dialect
    if dialect and model.profile.tool_calls == "native":
        detail = f"the server leaves calls in the text ({dialect}), and Abhed recovers them"
        return Finding("pass", detail, parser_advice(model.served.card.server, dialect))
    return Finding("pass", "it called the tool and used the result")


async def forced_call(bench: Bench) -> Finding:
    served = bench.model.served
    choice = {"chat": "required", "messages": {"type": "any"}}.get(served.card.server.api)
    if choice is None:
        return Finding("skipped", "this API has no tool_choice")
    forcing = replace(served, extra_body=served.extra_body | {"tool_choice": choice})
    model = Model(forcing, bench.model.but(tool_calls="native").profile)
    try:
        answer = await bench.ask("Say hello.", model=model, tools=[READ], system=_AGENT, tokens=48)
    except Failed as error:
        if error.failure.kind != "permanent":
            raise
        return Finding("fail", "the server refuses tool_choice; Abhed does not need it")
    if answer.actions or (answer.reply.fault == "cut" and not answer.reply.text):
        return Finding("pass", "tool_choice forces a call")
    return Finding("fail", "the server ignores tool_choice; Abhed does not need it")


async def _turn(bench: Bench, messages: list[Message]) -> Answer:
    tools = [READ, EDIT]
    return await bench.ask(messages, model=bench.driver, tools=tools, system=_AGENT, tokens=320)


async def _work(bench: Bench, task: str, folder: Folder) -> tuple[str, str]:
    """The final answer, or else what went wrong."""
    messages: list[Message] = [UserMessage(task)]
    seen: set[str] = set()
    for _ in range(_MOST_TURNS):
        answer = await _turn(bench, messages)
        if not answer.actions:
            return answer.reply.text, ""
        # The same call after an edit is a check on it, and no loop.
        step = repr([[(each.tool, each.arguments) for each in answer.actions], folder.files])
        if step in seen:
            return "", "repeated a call"
        seen.add(step)
        messages += [answer.message, *map(folder.result, answer.actions)]
    return "", "never stopped"


_Task = tuple[str, dict[str, str], Callable[[str, dict[str, str]], bool]]


def _loop_tasks(bench: Bench) -> list[_Task]:
    code, middle, last = bench.code(), f"m{bench.code()}.py", f"c{bench.code()}.py"
    chain = {
        "app.py": f"from {middle[:-3]} import PORT\n",
        middle: f"from {last[:-3]} import PORT\n",
        last: f"PORT = {code}\n",
    }
    pair = {"a.ini": f"port = {code}\n", "b.ini": "host = db\nport = 80\n"}
    copied = pair | {"b.ini": f"host = db\nport = {code}\n"}
    moved = {"limits.py": "# Moved to quotas.py\n", "quotas.py": f"SIZE = {code}\nRETRIES = 2\n"}
    raised = moved | {"quotas.py": f"SIZE = {code}\nRETRIES = 3\n"}
    return [
        (
            "What number is PORT in app.py? Follow the imports until you find it.",
            chain,
            lambda answer, files: code in answer and files == chain,
        ),
        ("Give b.ini the same port as a.ini.", pair, lambda _, files: files == copied),
        (
            "Raise RETRIES by one. It was in limits.py, and may have moved.",
            moved,
            lambda _, files: files == raised,
        ),
    ]


async def multi_turn(bench: Bench) -> Finding:
    if bench.driver is None:
        if "unknown" in bench.modes.values():
            return Finding("unknown", "no tool mode is known to work")
        bench.found["strategy"] = "direct"
        return Finding("fail", "no tool mode works, so the harness will steer")
    tasks = _loop_tasks(bench) + ([] if bench.quick else _loop_tasks(bench))
    solved, problems = 0, []
    for task, files, is_right in tasks:
        folder = Folder(dict(files))
        answer, problem = await _work(bench, task, folder)
        if problem or not is_right(answer, folder.files):
            problems.append(problem or "stopped with the task undone")
        else:
            solved += 1
        if max(solved, len(problems)) * 2 > len(tasks):
            break
    score = f"{solved} of {solved + len(problems)} tasks of several steps"
    if solved >= len(problems):
        bench.found["strategy"] = "react"
        return Finding("pass", score)
    bench.found["strategy"] = "direct"
    return Finding("fail", f"{score}: it {problems[0]}, so the harness will steer")


_EDITS = (
    ('if ok:\n\tpath = "C:\\\\tmp\\\\a"\n', 'if ok:\n\tpath = "C:\\\\tmp\\\\b"\n'),
    ('{"limit": 10}\n', '{"limit": null}\n'),
    ("<p>a &amp; b</p>\n", "<p>a &lt; é</p>\n"),
    ("def f():\n    return 1\n", "def f():\n    x = '007'\n\n    return x\n"),
)


async def exact_edits(bench: Bench) -> Finding:
    if bench.driver is None:
        return Finding("skipped", "needs a tool mode that works")
    if bench.quick and bench.found.get("strategy") == "direct":
        return Finding("skipped", "the direct strategy does not use the edit tool")
    edits, exact = _EDITS[: 2 if bench.quick else None], 0
    for before, after in edits:
        folder = Folder({"f.txt": before})
        task = f"f.txt holds:\n```\n{before}```\nWith one edit, make it exactly:\n```\n{after}```"
        answer = await _turn(bench, [UserMessage(task)])
        if [action.tool for action in answer.actions] == ["read"]:
            shown = folder.result(answer.actions[0])
            answer = await _turn(bench, [UserMessage(task), answer.message, shown])
        for action in answer.actions:
            folder.result(action)
        exact += folder.files["f.txt"].rstrip("\n") == after.rstrip("\n")
    score = f"{exact} of {len(edits)} with tabs, quotes and escapes came out exactly"
    if exact == len(edits):
        return Finding("pass", score)
    fix = "If the model is a strong one, the server's parser alters values: try --tool-calls text."
    return Finding("fail", score, fix if bench.driver.profile.tool_calls == "native" else "")
