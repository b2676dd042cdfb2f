import os

import pytest
from hypothesis import HealthCheck, settings

from abhed.core.settings.load import load_config
from abhed.runtime import open_session
from tests.support.command import Command
from tests.support.model_server import ModelServer
from tests.support.programs import require_process_tier

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """ABHED_HOME, with none of the developer's own settings in force."""
    for name in [name for name in os.environ if name.startswith(("ABHED_", "OPENAI_"))]:
        monkeypatch.delenv(name)
    folder = tmp_path / "abhed-home"
    folder.mkdir()
    monkeypatch.setenv("ABHED_HOME", str(folder))
    return folder


@pytest.fixture
def workspace(tmp_path):
    require_process_tier()
    folder = tmp_path / "workspace"
    folder.mkdir()
    return folder


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def abhed(workspace, model):
    return Command(workspace, model.url)


@pytest.fixture
def opened(workspace, model):
    """`async with opened(mode="ask") as session`: a real session in this process."""

    def opener(*, attended=False, resume=None, **flags):
        config = load_config(workspace, {"model": "openai:scripted", "base_url": model.url} | flags)
        return open_session(config, resume=resume, attended=attended)

    return opener


@pytest.fixture
def play(opened, model):
    """Run a script to its end in a new session, and return the tool results that the model saw."""

    async def player(*script, **flags):
        model.play(*script)
        async with opened(**flags) as session:
            stopped = await session.run("Do the task.")
        assert stopped.reason == "completed", stopped
        return model.results()

    return player
