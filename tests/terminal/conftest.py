import os
import shutil

import pytest

from tests.support.terminal import Terminal


@pytest.fixture
def terminal(workspace):
    if not shutil.which("tmux"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("tmux is not installed")
    terminal = Terminal(workspace)
    yield terminal
    terminal.close()


@pytest.fixture
def chat(terminal, abhed):
    """Start the agent on the scripted model, and wait until its session is open."""

    def start(*words, **options):
        terminal.start(*abhed.model, *words, **options)
        terminal.until(lambda shown: "scripted ·" in shown or "enter to confirm" in shown)
        return terminal

    return start
