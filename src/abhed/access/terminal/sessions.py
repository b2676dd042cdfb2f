"""Opens one session after another, until the user leaves."""

import gc
from contextlib import AsyncExitStack

from abhed import sdk
from abhed.access.terminal.chat import Chat
from abhed.access.terminal.consent import accepts_folder, offer_trust, without_sandbox
from abhed.access.terminal.opening import Opening
from abhed.access.terminal.paint import plain
from abhed.access.terminal.screen import Screen
from abhed.core.errors import AbhedError
from abhed.core.settings.schema import Config
from abhed.inference.providers import model_for


async def _ready(screen: Screen, config: Config) -> Config | None:
    if not await accepts_folder(screen, config):
        return None
    if (agreed := await without_sandbox(screen, config)) is None:
        return None
    config = await offer_trust(screen, agreed)
    if model_for(config):
        return config
    from abhed.access.terminal.first_run import first_run

    return await first_run(screen, config)


async def hold_sessions(screen: Screen, first: Opening) -> None:
    gc.freeze()
    gc.enable()
    if (config := await _ready(screen, first.config)) is None:
        return
    opening: Opening | None = first._replace(config=config)
    before: Opening | None = None
    told: set[str] = set()
    while opening:
        screen.starting = True
        screen.status = lambda width: plain("Starting…", "dim")
        async with AsyncExitStack() as stack:
            try:
                session = await stack.enter_async_context(
                    sdk.connect(opening.config, resume=opening.resume, attended=True)
                )
            except AbhedError as error:
                if before is None:
                    raise
                screen.say(str(error), "red")
                opening, before = before, None
                continue
            for notice in (*opening.config.warnings, *session.parts.sandbox.notices):
                if notice not in told:
                    screen.warn(notice)
                told.add(notice)
            chat = Chat(screen, session)
            if opening.remark:
                screen.say(opening.remark)
            elif opening.resume:
                screen.say(f"Resuming {session.id}")
                chat.transcript.replay(await session.history())
                if session.state.stopped is None and session.state.prompts:
                    screen.warn("Its last run was cut off. /continue goes on with it.")
            screen.starting = False
            opening = await chat.run()
            screen.starting = True
            resume = session.id if session.state.seq else None
            before = Opening(chat.config, resume, "Staying in this session.")
        if opening is None and resume:
            screen.say(f"To go on: abhed --resume {resume}")
