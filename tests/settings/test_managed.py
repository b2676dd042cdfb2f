import json
import subprocess

import pytest

from abhed.core.errors import SettingsError
from tests.support.command import ABHED
from tests.support.model_server import bash


def test_modes_tiers_and_budgets_can_only_be_tightened(load):
    managed = 'mode = "ask"\nmax_tokens = 100\ntimeout = 50\n[limits]\nleast_tier = "process"'
    wide = {"mode": "bypass", "max_tokens": 999, "timeout": 5, "sandbox": {"tier": "none"}}
    config = load(managed=managed, flags=wide)
    settings = config.settings
    assert (settings.mode, settings.sandbox.tier) == ("ask", "process")
    assert (settings.max_tokens, settings.timeout) == (100, 5)
    assert "The managed settings overrule mode. It is ask." in config.warnings
    assert not config.permits_mode("auto") and not config.permits_tier("landlock")
    strict = load(flags={"mode": "plan", "sandbox": {"tier": "microvm"}}).settings
    assert (strict.mode, strict.sandbox.tier) == ("plan", "microvm")


def test_models_and_endpoints_are_matched_part_by_part(load):
    config = load(
        managed='[limits]\nmodels = ["vllm:*"]\nendpoints = ["https://*.gpu.example/v1"]\n'
        "unprobed_models = false"
    )
    config.require_model("vllm:a", "https://A.gpu.example:443/v1/")
    for url in (
        *("https://a.gpu.example.test/v1", "https://a.gpu.example@other.test/v1"),
        *("https://other.test/a.gpu.example/v1", "https://other.test\\.gpu.example/v1"),
        *("http://a.gpu.example/v1", "https://a.gpu.example:8443/v1", "https://a.gpu.example/v12"),
        *("https://a.gpu.example/v1/%2e%2e/x", "https://a.gpu.example:x/v1"),
    ):
        assert not config.permits_endpoint(url), url
    with pytest.raises(SettingsError, match="They allow: vllm"):
        config.require_model("local:a")
    with pytest.raises(SettingsError, match="abhed models probe vllm:a"):
        config.require_model("vllm:a", probed=False)
    assert not load(managed="[limits]\nmodels = []").permits_model("vllm:a")


def test_a_managed_provider_cannot_be_rerouted(load):
    settings = load(
        managed='[providers.a]\nbase_url = "https://gpu.example/v1"',
        user='[providers.a]\nbase_url = "http://b"\nca_file = "/mine.pem"\napi_key_env = "MINE"',
        flags={"model": "a:m", "base_url": "http://b"},
    ).settings
    provider = settings.providers["a"]
    assert (settings.base_url, provider.base_url) == (None, "https://gpu.example/v1")
    assert (provider.ca_file, provider.api_key_env) == (None, "MINE")


def test_servers_hooks_and_mounts_can_be_kept_to_the_administrator(load):
    settings = load(
        managed='[limits]\nmcp_servers = ["/opt/mcp/a *"]\nhooks = false\nmounts = false\n'
        '[mcp.theirs]\ncommand = "b"\n[[hooks.Stop]]\ncommand = "theirs"',
        user='[mcp.fine]\ncommand = "/opt/mcp/a"\nargs = ["-x"]\n[mcp.other]\ncommand = "c"\n'
        '[mcp.theirs]\ncommand = "/opt/mcp/a"\nargs = ["-y"]\n[[hooks.Stop]]\ncommand = "mine"',
        flags={"sandbox": {"mounts": ["/srv:rw"]}},
    ).settings
    assert {name: it.args for name, it in settings.mcp.items()} == {"fine": ("-x",), "theirs": ()}
    assert [hook.command for hook in settings.hooks.Stop] == ["theirs"]
    assert settings.sandbox.mounts == ()


def test_no_flag_or_variable_moves_the_real_managed_file(
    abhed, model, tmp_path, workspace, monkeypatch
):
    """The command runs in a mount namespace with an /etc of its own."""
    managed = tmp_path / "managed.toml"
    managed.write_text('[permissions]\ndeny = ["Bash(touch *)"]\n[limits]\nmodes = ["ask", "auto"]')
    monkeypatch.setenv("ABHED_MODE", "bypass")
    monkeypatch.setenv("ABHED_MANAGED", "/dev/null")
    model.play(bash("touch made"))
    jail = ["bwrap", "--unshare-user", "--dev-bind", "/", "/", "--tmpfs", "/etc"]
    for path in ("/etc/ssl", "/etc/passwd", "/etc/alternatives"):
        jail += ["--ro-bind-try", path, path]
    jail += ["--ro-bind", managed, "/etc/abhed/managed.toml"]
    words = [
        "run",
        "--json",
        *abhed.model,
        "--mode",
        "bypass",
        "--allow",
        "Bash",
        "--sandbox",
        "none",
    ]
    done = subprocess.run(
        [*jail, *ABHED, *words, "Go."], cwd=workspace, input="", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    events = {event["type"]: event for event in map(json.loads, done.stdout.splitlines())}
    assert events["started"]["setup"]["mode"] == "auto"
    assert events["decision"]["source"] == "/etc/abhed/managed.toml"
    assert not (workspace / "made").exists()
