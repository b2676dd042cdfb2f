"""What `abhed doctor` says about the sandbox: each fact comes from trying it."""

from msgspec.structs import replace

from abhed.core.errors import AbhedError
from abhed.core.events import Json
from abhed.core.settings.schema import Config
from abhed.execution.launch import memory_limit
from abhed.execution.sandbox import Sandbox


def _in_place(config: Config) -> Sandbox:
    settings = replace(config.settings.sandbox, copy=False)
    config = replace(config, settings=replace(config.settings, sandbox=settings))
    return Sandbox(config, attended=True)


async def network_of(config: Config) -> tuple[str, Json]:
    """The tier, and the sockets, interfaces and routes that its commands have."""
    sandbox = _in_place(config)
    try:
        await sandbox.start()
        return sandbox.tier, (await sandbox.call("network.survey"))[0]
    finally:
        await sandbox.close()


async def diagnose(config: Config) -> list[tuple[bool, str]]:
    """Pairs of whether all is well, and a sentence. It changes nothing in the workspace."""
    settings, sandbox = config.settings.sandbox, _in_place(config)
    try:
        await sandbox.start()
        checked = " and passes its self-test" if sandbox.tier != "none" else ""
        facts = [(True, f"The {sandbox.tier} sandbox starts{checked}.")]
        facts += [(False, notice) for notice in sandbox.notices]
        if sandbox.tier != "none":
            limits = f"{memory_limit(config) >> 20:,} MiB and {settings.processes:,} processes"
            facts.append((True, f"Commands may use {limits}."))
        for program, use in (("bash", "commands need it"), ("git", "status and diff need it")):
            if await sandbox.which(program) is None:
                facts.append((False, f"The sandbox has no {program}: {use}. Install it."))
        for rule, who in await sandbox.unenforced():
            reason = "its file is in git's history" if who == "git" else "this tier has no masks"
            asks = "git commands" if who == "git" else "commands"
            facts.append((False, f"{rule} is not fully enforced, as {reason}, so {asks} ask."))
        return facts
    except AbhedError as error:
        return [(False, str(error))]
    finally:
        await sandbox.close()
