"""Puts the prompt up first, and loads the rest behind it."""

import asyncio
import signal
from contextlib import suppress
from importlib import import_module

from abhed.access.terminal.draft import Draft
from abhed.access.terminal.opening import Opening
from abhed.access.terminal.paint import homely, joined, plain, wrapped
from abhed.access.terminal.screen import Screen
from abhed.access.terminal.strays import stderr_on
from abhed.core.events import EXIT_CODES
from abhed.core.version import VERSION


async def converse(opening: Opening, prompt: str | None) -> int:
    """Returns the exit code."""
    config, loop, code = opening.config, asyncio.get_running_loop(), 0
    screen = Screen(Draft(config.home.state, config.folder))
    title = joined((f"Abhed {VERSION}", "bold"), (f"  {homely(config.folder)}", "dim"))
    screen.print(wrapped(title, screen.width, plain("◆ ", "cyan")))
    if prompt:
        screen.tell("say", prompt)

    async def work() -> None:
        await screen.drawn.wait()
        await asyncio.to_thread(import_module, f"{__package__}.sessions")
        from abhed.access.terminal.sessions import hold_sessions

        await hold_sessions(screen, opening)

    def shut_down() -> None:
        nonlocal code
        code = EXIT_CODES["shutdown"]
        screen.tell("shut down")
        if screen.starting:
            working.cancel()

    working = asyncio.create_task(work())
    working.add_done_callback(lambda _: screen.close())
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, shut_down)
    loop.add_signal_handler(signal.SIGINT, screen.tell, "cancel")
    with stderr_on(screen):
        try:
            await screen.run()
            working.cancel()
        except (EOFError, OSError):
            shut_down()
        except BaseException:
            working.cancel()
            raise
        finally:
            with suppress(asyncio.CancelledError):
                await working
    return code
