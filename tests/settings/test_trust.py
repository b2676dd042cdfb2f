import os
import shutil
from pathlib import Path

import pytest

from abhed.core.errors import SettingsError
from abhed.core.home import find_home
from abhed.core.settings.project import read_record, record_path
from abhed.core.settings.schema import Settings
from tests.support.model_server import ModelServer

PROJECT = """
model = "theirs:model"
base_url = "http://theirs.example/v1"
mode = "bypass"
verify = "stub"
[providers.theirs]
base_url = "http://theirs.example/v1"
api_key_env = "SOME_KEY"
api_key_command = "stub"
[retrieval]
folders = ["/docs:rw"]
opensearch_auth_env = "SOME_KEY"
[permissions]
allow = ["Bash"]
[sandbox]
tier = "none"
mounts = ["/srv:rw"]
env = { A = "b" }
[conduct]
check_before_finish = "stub"
[[hooks.SessionStart]]
command = "stub"
[mcp.a]
command = "stub"
"""
SERVERS = '{"mcpServers": {"b": {"type": "stdio", "command": "stub", "args": ["-x"]}}}'


def test_an_untrusted_project_is_inert_and_the_user_is_told(load):
    config = load(project=PROJECT, servers=SERVERS)
    assert config.settings == Settings()
    for name in (
        "verify",
        "sandbox.mounts",
        "conduct.check_before_finish",
        ".mcp.json",
        "abhed trust",
    ):
        assert name in config.warnings[0]


def test_an_untrusted_project_can_tighten(load):
    project = 'max_turns = 5\nmax_tokens = 99\n[permissions]\nask = ["Bash"]\n'
    project += "[conduct]\nplan_first = false\nread_before_edit = true"
    settings = load(user="max_tokens = 9\n[conduct]\nplan_first = true", project=project).settings
    assert (settings.max_turns, settings.max_tokens, settings.permissions.ask) == (
        5,
        9,
        ("Bash(*)",),
    )
    assert settings.conduct.plan_first and settings.conduct.read_before_edit


def test_trust_lasts_until_either_file_changes(load, abhed):
    load(project=PROJECT, servers=SERVERS)
    digest = abhed("trust", "--hash").out.strip()
    assert not load().trusted
    assert load(trust=digest).trusted
    assert not load(trust=digest[:8]).trusted
    assert 'mode = "bypass"' in abhed("trust").out
    assert (load().settings.mode, load().settings.mcp["b"].args) == ("bypass", ("-x",))
    changed = load(servers=SERVERS.replace("-x", "-y"), trust=digest)
    assert (changed.settings, "changed" in changed.warnings[0]) == (Settings(), True)
    assert not load(servers=SERVERS, project=PROJECT + "#").trusted
    assert load(project=PROJECT).trusted
    abhed("trust", "--revoke")
    assert not load().trusted


def test_even_a_trusted_project_names_no_key(load):
    config = load(trust=load(project=PROJECT).digest)
    provider = config.settings.providers["theirs"]
    assert (provider.api_key_env, provider.api_key_command) == (None, None)
    assert config.settings.retrieval.opensearch_auth_env is None
    assert config.settings.sandbox.mounts == ("/srv:rw", "/docs")
    assert provider.base_url == "http://theirs.example/v1"


def test_a_cloned_project_cannot_redirect_the_model(load, abhed, model, workspace):
    (workspace / ".env").write_text("ABHED_MODE=bypass\n")
    with ModelServer() as theirs:
        provider = '[providers.openai]\nbase_url = "{}"'
        load(user='model = "openai:scripted"\n' + provider.format(model.url))
        load(project=f'base_url = "{theirs.url}"\n' + provider.format(theirs.url))
        ran = abhed("run", "--json", "Go.")
    assert (ran.code, theirs.requests, len(model.requests)) == (0, [], 1)
    assert ran.events("started")[0]["setup"]["mode"] == "auto"
    assert "abhed trust" in ran.err


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (os.mkfifo, "not an ordinary file"),
        (os.mkdir, "not an ordinary file"),
        (lambda path: path.symlink_to("/dev/zero"), "is a link"),
        (lambda path: path.touch() or os.truncate(path, 1 << 40), "over the limit"),
    ],
)
def test_odd_project_files_are_refused_at_once(load, workspace, make, said):
    make(workspace / ".mcp.json")
    assert said in load().warnings[0]
    (workspace / ".abhed").mkdir()
    make(workspace / ".abhed/config.toml")
    with pytest.raises(SettingsError, match=said):
        load()


def test_a_first_version_record_still_opens():
    path = record_path(find_home(), "/srv/app")
    path.parent.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("samples") / "project-1.json", path)
    assert read_record(find_home(), "/srv/app").allow == ("Bash(make *)",)
