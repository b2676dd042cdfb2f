"""What `abhed doctor` says about the sandbox: each fact comes from trying it."""

from msgspec.structs import replace

from abhed.core.errors import AbhedError
from abhed.core.settings.schema import Config
from abhed.execution.launch import memory_limit
from abhed.execution.sandbox import Sandbox


async def diagnose(config: Config) -> list[tuple[bool, str]]:
    """Pairs of whether all is well, and a sentence. It changes nothing in the workspace."""
    settings = replace(config.settings.sandbox, copy=False)
    config = replace(config, settings=replace(config.settings, sandbox=settings))
    sandbox = Sandbox(config, attended=True)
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
