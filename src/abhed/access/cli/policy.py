"""`abhed policy`: how a call would be judged, and which rules are in force."""

import asyncio
from argparse import ArgumentParser, Namespace

import msgspec

from abhed.access.cli.options import add_session_options, configure
from abhed.core.errors import AbhedError
from abhed.core.events import Action, Json
from abhed.core.settings.project import read_record, update_record
from abhed.core.settings.rules import KINDS
from abhed.core.settings.schema import Config
from abhed.core.text import printable

_FORMS = """\
examples:
  abhed policy explain 'git status && rm -rf build'
  abhed policy explain 'Edit(src/app.py)' --mode ask
  abhed policy explain 'Connect(localhost:5432)'
  abhed policy explain '{"tool": "grep", "arguments": {"pattern": "x", "path": "secrets"}}'
"""
_SUBJECTS = {
    "bash": "command",
    "read": "path",
    "write": "path",
    "edit": "path",
    "grep": "path",
    "task": "agent",
    "skill": "skill",
    "expose": "port",
}


def define_policy(parser: ArgumentParser) -> None:
    parser.epilog = _FORMS
    verbs = parser.add_subparsers(dest="verb", required=True)
    explain = verbs.add_parser("explain", help="show each step of the judgement; runs nothing")
    explain.add_argument("call", metavar="RULE-OR-CALL", help="a command, Kind(subject) or JSON")
    explain.add_argument("--hooks", action="store_true", help="do run the PreToolUse hooks")
    listing = verbs.add_parser("list", help="list the rules and hooks in force, with their files")
    forget = verbs.add_parser("forget", help='remove a rule that was granted with "always"')
    forget.add_argument("rule")
    for each in (explain, listing, forget):
        add_session_options(each)


def policy(arguments: Namespace) -> int:
    _, config = configure(arguments, new_task=True)
    if arguments.verb == "forget":
        if arguments.rule not in read_record(config.home, config.folder).allow:
            raise AbhedError(f"{arguments.rule} was not granted here. See `abhed policy list`.")
        update_record(config.home, config.folder, forget=[arguments.rule])
        lines = [f"Forgot {arguments.rule}."]
    elif arguments.verb == "list":
        lines = _listing(config)
    else:
        lines = asyncio.run(_explained(config, action_of(arguments.call), hooks=arguments.hooks))
    print(printable("\n".join([*config.warnings, *lines])))
    return 0


def _listing(config: Config) -> list[str]:
    lines = [f"mode: {config.settings.mode}"]
    for layer in reversed(config.layers):
        rules, hooks = layer.table.get("permissions", {}), layer.table.get("hooks", {})
        own = [f"  {verdict:<6}{rule}" for verdict in rules for rule in rules[verdict]]
        own += [f"  hook  {event}: {hook['command']}" for event in hooks for hook in hooks[event]]
        lines += [f"{layer.source} ({layer.origin})", *own] if own else []
    return lines


def action_of(text: str) -> Action:
    name, bracket, rest = text.strip().partition("(")
    tool, subject = name.lower(), rest.removesuffix(")")
    if text.lstrip().startswith('{"'):
        try:
            return msgspec.convert({"call": ""} | msgspec.json.decode(text, type=Json), Action)
        except ValueError as error:
            raise AbhedError(f"That is not a call: {error}.\n{_FORMS}") from None
    if not (bracket and rest.endswith(")")):
        return Action("", "bash", {"command": text})
    host, _, port = subject.rpartition(":")
    if tool in _SUBJECTS:
        return Action("", tool, {_SUBJECTS[tool]: subject})
    match tool:
        case "connect":
            return Action("", tool, {"host": host, "port": port})
        case "mcp":
            return Action("", tool, {"tool": subject, "arguments": {}})
        case "fetch":
            return Action("", tool, {"url": subject if "://" in subject else f"https://{subject}"})
        case "tool":
            return Action("", subject, {})
    if name.isalpha() and name.istitle():
        raise AbhedError(f"There is no kind of rule {name}. There are: {', '.join(KINDS)}.")
    return Action("", "bash", {"command": text})


async def _explained(config: Config, action: Action, *, hooks: bool) -> list[str]:
    from abhed.execution.sandbox import Sandbox
    from abhed.policy.explain import explained

    sandbox = Sandbox(config, attended=True)
    try:
        await sandbox.start()
        return await explained(config, sandbox, action, run_hooks=hooks)
    finally:
        await sandbox.close()
