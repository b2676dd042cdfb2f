"""`abhed doctor`: checks the settings, the sandbox and the endpoints. It makes no model run."""

import asyncio
from argparse import ArgumentParser, Namespace
from typing import Literal

from abhed.core.errors import AbhedError
from abhed.core.secrets import Secrets
from abhed.core.settings.load import load_config
from abhed.core.settings.schema import Config
from abhed.core.text import one_line, printable
from abhed.execution.diagnose import diagnose
from abhed.inference.discovery import listing_of
from abhed.inference.model import Model
from abhed.inference.profile import summary
from abhed.inference.providers import LOCAL, NO_MODEL, named_models
from abhed.inference.router import Router

Line = tuple[Literal["ok", "warn", "FAIL"], str]
_SMALL_WINDOW = 16_384


def define_doctor(parser: ArgumentParser) -> None:
    parser.add_argument("--model", metavar="PROVIDER:MODEL", help="check this one as the main")
    parser.add_argument("--base-url", metavar="URL", help="its server's address")
    parser.add_argument("--cwd", metavar="DIR", default=".", help="the workspace")
    parser.add_argument(
        "--airgap", action="store_true", help="list every endpoint, and connect to none"
    )
    parser.epilog = "The exit code is 1 if a line says FAIL."


def doctor(arguments: Namespace) -> int:
    flags = {key: value for key in ("model", "base_url") if (value := getattr(arguments, key))}
    try:
        config = load_config(arguments.cwd, flags)
    except AbhedError as error:
        return _show("Settings", [("FAIL", str(error))])
    failed = _show("Settings", _settings(config))
    if arguments.airgap:
        from abhed.access.cli.airgap import endpoints, isolation

        failed |= _show("Endpoints", asyncio.run(endpoints(config)))
        return failed | _show("From inside the sandbox", asyncio.run(isolation(config)))
    failed |= _show("Sandbox", asyncio.run(_sandbox(config)))
    return failed | _show("Models", asyncio.run(_models(config)))


def _show(title: str, lines: list[Line]) -> int:
    print(title)
    for status, text in lines:
        print(f"  {status:<4}  {printable(text)}".replace("\n", "\n        "), flush=True)
    return int(any(status == "FAIL" for status, _ in lines))


def _settings(config: Config) -> list[Line]:
    sources = ", ".join(layer.source for layer in config.layers if layer.text)
    read = f"Read from {sources}." if sources else f"No {config.home.config}/config.toml yet."
    return [("ok", read), *(("warn", each) for each in config.warnings)]


async def _sandbox(config: Config) -> list[Line]:
    """The first fact is whether it starts at all."""
    facts = enumerate(await diagnose(config))
    return [("ok" if well else "warn" if n else "FAIL", text) for n, (well, text) in facts]


async def _models(config: Config) -> list[Line]:
    if not (names := named_models(config)):
        return [("warn", NO_MODEL)]
    async with Router(config, Secrets()) as router:
        checked = await asyncio.gather(*(_model(router, name) for name in names))
    return [(status, router.secrets.mask(text)) for lines in checked for status, text in lines]


async def _model(router: Router, name: str) -> list[Line]:
    try:
        if name.startswith(f"{LOCAL}:"):
            # Starting it could mean a download.
            return [("ok", f"{name} starts on first use. Try it: abhed models probe {name}")]
        model = await router.model(name=name)
    except AbhedError as error:
        return [("FAIL", f"{name}: {error}")]
    lines = await _endpoints(model)
    if all(status == "FAIL" for status, _ in lines):
        return lines
    profile = model.profile
    lines.append(("ok", f"{name}: {summary(profile)}."))
    lines += [("warn", each) for each in model.served.warnings]
    if profile.window is None:
        lines.append(("warn", f"{name}: the server does not tell its window. Set context_window."))
    elif profile.window < _SMALL_WINDOW:
        lines.append(("warn", f"{name}: so small a window means frequent compaction."))
    if not profile.probed:
        lines.append(("warn", f"{name} has not been probed. Run: abhed models probe {name}"))
    return lines


async def _endpoints(model: Model) -> list[Line]:
    lines: list[Line] = []
    server, wanted = model.served.card.server, model.name.partition(":")[2]
    for endpoint in model.served.replicas.endpoints:
        listing, http = await listing_of(endpoint.http, server), endpoint.http
        names = {*listing.models, *(each.removesuffix(":latest") for each in listing.models)}
        # llama.cpp serves its one model under any name.
        lenient = listing.kind == "llamacpp" and len(listing.models) == 1
        if listing.problem:
            # A gateway may serve chat and no list of models.
            gateway = listing.problem == "not_a_server" and server.owner is None
            lines.append(("warn" if gateway else "FAIL", f"{model.name}: {listing.message}"))
        elif wanted in names or lenient:
            where = f"{listing.kind} at {http.base_url}, reached {http.route}"
            lines.append(("ok", f"{model.name} is on {where}."))
        else:
            has = one_line(", ".join(listing.models), 400) or "none"
            lacks = f"{http.base_url} does not list {wanted}. It has: {has}."
            lines.append(("warn" if listing.kind in ("openai", "anthropic") else "FAIL", lacks))
    return lines
