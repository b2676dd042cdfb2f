"""One decision under 1,000 rules: reading the call, gathering the facts and walking the steps."""

import asyncio
import tempfile
import time
from statistics import median

from abhed.core.events import Action
from abhed.core.settings.load import load_config
from abhed.execution.sandbox import Sandbox
from abhed.policy.decide import Said, decide
from abhed.policy.gate import Gate, Scope

CALLS = {
    "a plain command": ("bash", {"command": "npm run test-7 --seed N"}),
    "a pipeline": ("bash", {"command": "git diff HEAD~1 | grep -n 'TODO N' | head -20"}),
    "a command with a glob": ("bash", {"command": "npm run test-7 src/N/*.js"}),
    "an edit": ("edit", {"path": "src/part-7/N.py"}),
}
SHAPES = {
    "deny": ("Bash(tool-{} *)", "Bash(git verb-{} *)", "Bash(* --flag-{})"),
    "ask": ("Bash(npm publish-{} *)", "Read(*.key{})", "Edit(deploy/{}/**)"),
    "allow": (
        "Bash(npm run test-{} *)",
        "Edit(src/part-{}/**)",
        "Connect(host-{}:443)",
        "Mcp(s{}.*)",
    ),
}


def _numbered(tool, arguments, number):
    return Action(
        "call", tool, {key: it.replace("N", str(number)) for key, it in arguments.items()}
    )


async def _measure(folder):
    rules = {
        verdict: [shape.format(number) for shape in shapes for number in range(100)]
        for verdict, shapes in SHAPES.items()
    }
    config = load_config(folder, {"permissions": rules, "mode": "ask"})
    sandbox, figures = Sandbox(config, attended=True), {}
    await sandbox.start()
    try:
        gate, scope = Gate(config, sandbox), Scope("session", "ask", sandbox.folder)
        for name, (tool, arguments) in CALLS.items():
            whole, pure = [], []
            for number in range(300):
                # No call is made twice, so that nothing is served from a cache.
                began = time.perf_counter()
                await gate.judge(_numbered(tool, arguments, number), scope)
                whole.append(time.perf_counter() - began)
                case = await gate.clerk.case(
                    _numbered(tool, arguments, 1000 + number), scope, Said()
                )
                began = time.perf_counter()
                decide(case, gate.clerk.rules)
                pure.append(time.perf_counter() - began)
            figures[f"decision on {name}, 1,000 rules, ms"] = median(pure) * 1000
            figures[f"  the same, with parsing and all I/O ({name}), ms"] = median(whole) * 1000
    finally:
        await sandbox.close()
    return figures


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_measure(folder))
