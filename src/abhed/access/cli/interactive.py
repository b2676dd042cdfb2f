"""`abhed` with no command: the agent at a terminal."""

import gc
import os
from argparse import ArgumentParser, Namespace

from abhed.access.cli.options import add_session_options, configure
from abhed.core.errors import AbhedError


def define_interactive(parser: ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="?", help="the first message")
    add_session_options(parser)


def interactive(arguments: Namespace) -> int:
    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        raise AbhedError(
            "There is no terminal here that can redraw a line. For scripts and pipes, use: "
            'abhed run "your task"'
        )
    # It is turned on again once the rest has loaded.
    gc.disable()
    prompt = (arguments.prompt or "").strip()
    if arguments.server:
        from abhed.access.remote.interactive import converse_remotely

        gc.enable()
        return converse_remotely(arguments, prompt)
    resume, config = configure(arguments, new_task=bool(prompt))

    import asyncio

    from abhed.access.terminal.opening import Opening
    from abhed.access.terminal.start import converse
    from abhed.core.text import whole

    # Not uvloop: it makes the terminal non-blocking, for $EDITOR and the shell afterwards too.
    return asyncio.run(converse(Opening(config, resume), whole(prompt)))
