"""A real sandbox and a tool's context, without a session around them."""

import os
import shutil
from contextlib import asynccontextmanager

from abhed.core.settings.load import load_config
from abhed.data.artifacts import FolderArtifacts
from abhed.execution.sandbox import Sandbox
from abhed.tools.tool import Context
from tests.support.programs import require


@asynccontextmanager
async def sandboxed(folder, **flags):
    """Yields the settings and a context."""
    config = load_config(folder, flags)
    sandbox = Sandbox(config, attended=True)
    await sandbox.start()
    try:
        artifacts = FolderArtifacts(config.home.state)
        yield config, Context("call", sandbox, artifacts, sandbox.folder, {}, 9999, print, None)
    finally:
        await sandbox.close()


def program(name, path=None):
    return require(shutil.which(name, path=path), name)


def plain_user(monkeypatch, folder):
    """A home folder of the test's own, with none of the developer's proxies, mirrors or keys."""
    tools = ("PIP_", "UV_", "NPM_", "YARN_", "COREPACK_", "GIT_", "GO", "SSH_", "XDG_", "CARGO_")
    for name in list(os.environ):
        if name.upper().startswith(tools) or name.upper().endswith(
            ("_PROXY", "_CERT_FILE", "_CA_BUNDLE", "_CA_CERTS")
        ):
            monkeypatch.delenv(name)
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    return folder
