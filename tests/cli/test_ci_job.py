"""The job in docs/ci.md, as it is written there."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.command import git
from tests.support.model_server import bash, call
from tests.support.programs import program

ROOT = Path(__file__).parents[2]


def test_the_documented_job_passes_with_user_namespaces_denied(model, workspace, tmp_path):
    job = re.search(r"```sh\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1]
    shutil.copytree(ROOT / "examples/demo", workspace, dirs_exist_ok=True)
    for words in (("init", "-q"), ("add", "."), ("commit", "-qm", "Start")):
        git(workspace, *words)
    middles = "sum(ordered[(len(ordered) - n) // 2] for n in (0, 1)) / 2"
    model.play(
        bash("python3 -m unittest"),
        call("edit", path="grades.py", old="ordered[len(ordered) // 2]", new=middles),
    )
    env = {"MODEL": "openai:scripted", "MODEL_URL": model.url, "OUT": str(tmp_path)}
    env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    # The limit is that of the new namespace alone.
    denied = f"echo 0 > /proc/sys/user/max_user_namespaces\n{job}"
    subprocess.run(
        [program("unshare"), "-r", "sh", "-ec", denied],
        cwd=workspace,
        env=os.environ | env,
        stdin=subprocess.DEVNULL,
        check=True,
    )
    started = json.loads((tmp_path / "events.jsonl").read_text().splitlines()[0])
    assert started["setup"]["sandbox"] == "landlock" and "FAILED" in model.results()[0]
    assert f"+    return {middles}" in (tmp_path / "fix.patch").read_text()
