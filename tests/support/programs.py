"""Real programs that tests need. CI must have them all."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

NODE_MODULES = Path(__file__).parents[1] / "peers/node_modules"


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def program(name):
    return require(shutil.which(name), name)


@cache
def _bubblewrap_works():
    argv = ["bwrap", "--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc"]
    return shutil.which("bwrap") and not subprocess.run([*argv, "true"]).returncode


def require_process_tier():
    require(_bubblewrap_works(), "a working bubblewrap (`abhed doctor` gives the fix)")


def node_script(path):
    version = subprocess.check_output([program("node"), "-p", "process.versions.node"], text=True)
    require(tuple(map(int, version.split("."))) >= (20, 18), "Node.js 20.18 or later")
    require((NODE_MODULES / path).exists(), path)
    return str(NODE_MODULES / path)
