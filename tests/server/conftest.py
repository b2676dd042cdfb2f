import pytest

from tests.support.model_server import ModelServer
from tests.support.team_server import TeamServer

SETTINGS = """
park_seconds = 0.5
heartbeat_seconds = 0.3
grpc_port = 0
body_mb = 1
upload_mb = 2
workspace_mb = 8
workspace_files = 200
"""
CONFIG = """
[models."gpu:embedder"]
[permissions]
deny = ["Bash(shred *)"]
"""


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """One server for the tests that leave its settings alone. Each has a tenant of its own."""
    folder = tmp_path_factory.mktemp("team")
    (home := folder / "operator").mkdir()
    (home / ".gitconfig").write_text("[user]\nname = canary-operator\n")
    env = {"HOME": str(home), "OPERATOR_CANARY": "canary-variable"}
    with ModelServer() as model, TeamServer(folder, model.url, SETTINGS, CONFIG, env) as server:
        yield server, model


@pytest.fixture
def server(shared):
    return shared[0]


@pytest.fixture
def gpu(shared):
    """The shared server's model."""
    model = shared[1]
    for record in (model.script, model.requests, model.raw_requests, model.headers):
        record.clear()
    model.otherwise = "Done."
    model.hung_up.clear()
    return model


@pytest.fixture
def tenant(server):
    return server.tenant()


@pytest.fixture
def dev(server, tenant, gpu):
    return server.user("developer", tenant=tenant)
