import pytest

from tests.support.programs import program
from tests.support.terminal import Terminal


@pytest.fixture
def terminal(workspace):
    program("tmux")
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
