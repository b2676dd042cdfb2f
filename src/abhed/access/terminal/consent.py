"""What the user is asked before a session opens."""

import sys

from msgspec.structs import replace

from abhed.access.terminal.paint import plain, wrapped
from abhed.access.terminal.screen import Screen
from abhed.core.home import needs_consent
from abhed.core.settings import project as projects
from abhed.core.settings.load import merged, reloaded
from abhed.core.settings.schema import Config


async def accepts_folder(screen: Screen, config: Config) -> bool:
    if not needs_consent(config.folder):
        return True
    screen.warn(
        f"{config.folder} is a home folder, or holds one. The agent could read and change "
        "everything in it. Start in a project's own folder if you can."
    )
    return await screen.confirm("Work here all the same?", default=False)


async def without_sandbox(screen: Screen, config: Config) -> Config | None:
    """Where no tier works, the session opens only if the user agrees to go without."""
    if sys.platform == "linux" or config.settings.sandbox.tier or not config.permits_tier("none"):
        return config
    screen.warn("Only Linux has a sandbox. Here, each command that you approve runs as you.")
    if not await screen.confirm("Work without a sandbox?", default=False):
        return None
    return reloaded(replace(config, flags=merged(config.flags, {"sandbox": {"tier": "none"}})))


async def offer_trust(screen: Screen, config: Config) -> Config:
    """Trust goes to the digest of the very text that is shown."""
    if config.trusted or not config.digest:
        return config
    project, ignored = projects.read_project(config.home, config.folder), list[str]()
    user = next(layer.table for layer in config.layers if layer.origin == "user")
    projects.tightening_part(project, user, ignored)
    if not ignored:
        return config
    for name, text in ((projects.CONFIG, project.layer.text), (projects.SERVERS, project.servers)):
        if text:
            gutter = plain("  │ ", "dim")
            rows = wrapped(plain(text.strip()), screen.width, gutter, gutter)
            screen.block([plain(f"  {name}", "bold"), *rows])
    screen.warn(
        "A project's settings can allow commands, run hooks and send your code to another server. "
        "Until you trust them, only the parts that restrict apply."
    )
    if await screen.confirm("Trust this project's settings?", default=False):
        projects.update_record(config.home, config.folder, trusted=project.digest)
    return reloaded(config)
