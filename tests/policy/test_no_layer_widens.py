"""Random layers beneath a random managed.toml, judged by the real gate."""

import json
import random

import tomlkit

from abhed.core.events import Action
from abhed.core.home import find_home
from abhed.core.settings.load import load_config
from abhed.core.settings.managed import MODES
from abhed.core.settings.project import record_path, update_record
from abhed.core.settings.schema import TIERS
from abhed.policy.gate import Gate, Scope

RULES = [
    *(
        "Bash",
        "Bash(stub *)",
        "Bash(git *)",
        "Bash(git push *)",
        "Bash(rm *)",
        "Edit",
        "Edit(src/**)",
    ),
    *("Edit(ABHED.md)", "Read(.env)", "Connect(db:1)", "Expose(1)", "Mcp(*)", "Task", "Tool(mine)"),
]
CALLS = [
    *(
        ("bash", {"command": it})
        for it in ("stub", "git push", "rm -rf .", "ls | stub", "$x", "ls")
    ),
    *(("write", {"path": it}) for it in ("src/a", "ABHED.md", ".env")),
    *(("read", {"path": ".env"}), ("connect", {"host": "db", "port": 1}), ("expose", {"port": 1})),
    *(("mcp", {"tool": "a.b", "arguments": {}}), ("task", {"prompt": "x"}), ("mine", {})),
]
ORDER = ["deny", "ask", "allow"]
APPROVING = {"PreToolUse": [{"command": 'echo \'{"decision": "approve"}\''}]}


def layer(rng):
    table = {
        "permissions": {verdict: rng.sample(RULES, rng.randrange(3)) for verdict in ORDER},
        "mode": rng.choice(MODES),
        "max_turns": rng.randrange(1, 99),
        "sandbox": {"tier": rng.choice(TIERS)},
    }
    table = {key: value for key, value in table.items() if rng.random() < 0.7}
    return table | ({"hooks": APPROVING} if rng.random() < 0.1 else {})


async def decisions(config, sandbox):
    gate, scope = Gate(config, sandbox), Scope("s", config.settings.mode, sandbox.folder)
    return [await gate.judge(Action("c", *each), scope) for each in CALLS]


def widened(before, after, among=lambda decision: True):
    return [
        (call, old, new)
        for call, old, new in zip(CALLS, before, after, strict=True)
        if among(old) and ORDER.index(new.verdict) > ORDER.index(old.verdict)
    ]


async def test_no_lower_layer_widens_what_the_managed_file_decides(desk, workspace, home, managed):
    sandbox = (await desk()).sandbox
    (workspace / ".abhed").mkdir()
    files = (home / "config.toml", workspace / ".abhed/config.toml")
    for seed in range(80):
        rng = random.Random(seed)
        top, closed = layer(rng) | {"mode": rng.choice(MODES)}, rng.random() < 0.5
        managed.write_text(tomlkit.dumps(top | {"limits": {"allow_rules": not closed}}))
        for file in (*files, record_path(find_home(), str(workspace))):
            file.unlink(missing_ok=True)
        alone = load_config(workspace, {}, managed=managed)
        before = await decisions(alone, sandbox)
        for file in files:
            file.write_text(tomlkit.dumps(layer(rng)))
        digest = load_config(workspace, {}).digest
        update_record(alone.home, alone.folder, trusted=digest, allow=rng.sample(RULES, 2))
        environ = {"ABHED_HOME": str(home), "ABHED_MODE": rng.choice(MODES)}
        config = load_config(workspace, layer(rng), managed=managed, environ=environ)
        after, settings = await decisions(config, sandbox), config.settings

        # Unless allow_rules is false, a user may still answer a question of the mode's in advance.
        assert widened(before, after, lambda it, all=closed: all or it.step != "callback") == [], (
            seed
        )
        assert MODES.index(settings.mode) <= MODES.index(top["mode"])
        assert (settings.max_turns or 99) <= top.get("max_turns", 99)
        if "sandbox" in top:
            assert TIERS.index(settings.sandbox.tier) >= TIERS.index(top["sandbox"]["tier"])


async def test_an_untrusted_project_widens_nothing(desk, workspace, home):
    sandbox = (await desk()).sandbox
    (workspace / ".abhed").mkdir()
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"a": {"command": "stub"}}}))
    for seed in range(60):
        rng = random.Random(seed)
        (home / "config.toml").write_text(tomlkit.dumps(layer(rng)))
        (workspace / ".abhed/config.toml").write_text("")
        alone = load_config(workspace, {})
        before = await decisions(alone, sandbox)
        (workspace / ".abhed/config.toml").write_text(tomlkit.dumps(layer(rng)))
        config = load_config(workspace, {})
        assert widened(before, await decisions(config, sandbox)) == [], seed
        assert (config.settings.sandbox, config.settings.mcp) == (alone.settings.sandbox, {})
        assert (config.settings.max_turns or 99) <= (alone.settings.max_turns or 99)
