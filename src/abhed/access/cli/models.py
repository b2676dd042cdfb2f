"""`abhed models`: add, probe, list and remove models."""

import asyncio
import os
import sys
from argparse import ArgumentParser, Namespace
from typing import get_args

import msgspec

from abhed.core.errors import AbhedError, SettingsError
from abhed.core.events import Json
from abhed.core.secrets import Secrets
from abhed.core.settings.load import load_config
from abhed.core.settings.models import ServerKind
from abhed.core.settings.schema import Config
from abhed.core.text import printable
from abhed.data.registry import FolderRegistry
from abhed.inference.profile import probed_in
from abhed.inference.providers import LOCAL, model_for, named_models, provider_of
from abhed.inference.router import Router
from abhed.inference.servers.kinds import base_address

_OF_A_PROVIDER = ("kind", "base_url", "api_key_env", "api_key_command", "ca_file")


def define_models(parser: ArgumentParser) -> None:
    verbs = parser.add_subparsers(dest="verb", metavar="add | probe | list | remove")
    parser.set_defaults(json=False)
    adding = verbs.add_parser("add", help="probe a model, and save its server in config.toml")
    adding.add_argument("--default", action="store_true", help="make it the model that runs use")
    probing = verbs.add_parser("probe", help="test a model and its server, and store its profile")
    for each in (adding, probing):
        add = each.add_argument
        add("model", metavar="PROVIDER:MODEL", nargs=None if each is adding else "?")
        add("--base-url", metavar="URL", help="the server's address")
        add("--kind", choices=get_args(ServerKind), help="for a provider name of your own")
        add("--api-key-env", metavar="NAME", help="the variable that holds the key")
        add("--api-key-command", metavar="COMMAND", help="a command that prints the key")
        add("--ca-file", metavar="FILE", type=os.path.abspath, help="your organisation's CA")
        add("--context-window", metavar="N", type=int, help="in tokens, if the server does not say")
        add("--timeout", metavar="SECONDS", type=float, help="for each check")
        add("--json", action="store_true", help="print the report as one JSON object")
        depth = each.add_mutually_exclusive_group().add_argument
        depth("--quick", action="store_true", help="a few trials of each check (the default)")
        depth("--full", action="store_true", help="more trials, and recall over the whole window")
    listing = verbs.add_parser("list", help="show the models that are set up or probed")
    listing.add_argument("--json", action="store_true", help="print one JSON object a model")
    removing = verbs.add_parser("remove", help="forget a model's profile")
    removing.add_argument("model", metavar="PROVIDER:MODEL")


def models(arguments: Namespace) -> int:
    verb = {"add": _probe, "probe": _probe, "remove": _remove}.get(arguments.verb, _list)
    return asyncio.run(verb(arguments))


async def _probe(arguments: Namespace) -> int:
    from abhed.evals.probe.report import lines
    from abhed.evals.probe.run import probe

    before = load_config(".", {})
    if not (name := arguments.model or model_for(before)):
        raise AbhedError("Name the model, as in: abhed models probe vllm:MODEL --base-url URL")
    if arguments.timeout is not None and not arguments.timeout > 0:
        raise AbhedError("--timeout must be more than 0 seconds.")
    own = name.partition(":")[0]
    given = {key: value for key in _OF_A_PROVIDER if (value := getattr(arguments, key))}
    flags: Json = {"model": name} | ({"providers": {own: given}} if given else {})
    for key in ("base_url", "context_window"):
        if (value := getattr(arguments, key)) is not None:
            flags[key] = value
    config = load_config(".", flags)
    changes = _to_save(before, config, name, given, arguments) if arguments.verb == "add" else None
    async with Router(config, Secrets()) as router:
        report = await probe(
            router, name, quick=not arguments.full, progress=_progress, seconds=arguments.timeout
        )
    if sys.stderr.isatty():
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    print(msgspec.json.encode(report).decode() if arguments.json else "\n".join(lines(report)))
    if changes:
        from abhed.core.settings.save import save_user_settings

        path = save_user_settings(config.home, changes)
        use = "It is the default." if "model" in changes else f"Use it with --model {name}."
        print(printable(f"Saved in {path}. {use}"), file=sys.stderr)
    return 0 if report.version else 1


def _to_save(before: Config, config: Config, name: str, given: Json, arguments: Namespace) -> Json:
    own, _, server = provider_of(config, name)
    known = before.settings.providers.get(own)
    new = given.get("base_url")
    old = known.base_url if known else None
    if old and new and base_address(server, old) != base_address(server, new):
        raise SettingsError(
            f"The provider {own} is at {old} already. Give this server a name of "
            f"its own: abhed models add NAME:{name.partition(':')[2]} --kind {server.kind} "
            f"--base-url {new}"
        )
    changes: Json = {"providers": {own: given}} if given and own != LOCAL else {}
    if arguments.context_window:
        changes["models"] = {name: {"context_window": arguments.context_window}}
    if arguments.default or model_for(before) is None:
        changes["model"] = name
    return changes


def _progress(done: int, total: int, title: str) -> None:
    text = f"[{done + 1}/{total}] {title}"
    print(f"\r\x1b[K{text}" if sys.stderr.isatty() else f"{text}\n", end="", file=sys.stderr)
    sys.stderr.flush()


async def _list(arguments: Namespace) -> int:
    """Reads only the settings and the registry. `abhed doctor` is what asks the servers."""
    config = load_config(".", {})
    records = {each.name: each for each in await FolderRegistry(config.home.state).all("models")}
    table = [("MODEL", "CALLS", "DIALECT", "STRATEGY", "PROBED", "ADDRESS")]
    for name in dict.fromkeys([*named_models(config), *records]):
        record, default = records.get(name), name == model_for(config)
        probed = probed_in(record) if record else None
        if arguments.json:
            when = {"version": record.version, "time": record.time} if record else {}
            row = {"model": name, "default": default, "probed": probed} | when
            print(msgspec.json.encode(row).decode())
            continue
        found = probed.profile if probed else {}
        calls, dialect, strategy = (
            found.get(k, "-") for k in ("tool_calls", "dialect", "strategy")
        )
        day = f"{record.time:%Y-%m-%d}" if record else "no"
        address = probed.address if probed else None
        table.append((name + " (default)" * default, calls, dialect, strategy, day, address or "-"))
    if len(table) > 1:
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for cells in table:
            print(printable("  ".join(map(str.ljust, cells, widths)).rstrip()))
    elif not arguments.json:
        print("No models yet. Add one: abhed models add vllm:MODEL --base-url http://HOST:8000/v1")
    return 0


async def _remove(arguments: Namespace) -> int:
    registry = FolderRegistry(load_config(".", {}).home.state)
    if await registry.get("models", arguments.model) is None:
        raise AbhedError(f"{arguments.model} has no profile. `abhed models list` shows which do.")
    await registry.put("models", arguments.model, None)
    print(printable(f"Forgot the profile of {arguments.model}."))
    return 0
