"""A private Postgres with pgvector, on a unix socket."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.command import wait_until
from tests.support.programs import NODE_MODULES, require

PREFIX = NODE_MODULES.with_name("postgres")
"""Made by: micromamba create -p tests/peers/postgres -c conda-forge postgresql pgvector"""


def not_as_root():
    """Words that go before a server that refuses to run as root. It still reaches root's files."""
    return ["unshare", "--map-user=65534", "--map-group=65534"] if os.getuid() == 0 else []


@contextmanager
def postgres():
    """Yields a connection string."""
    initdb = require(shutil.which("initdb", path=PREFIX / "bin"), "Postgres with pgvector")
    programs = Path(initdb).parent
    # A socket's path is short, so this is not under pytest's folder.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        quiet = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        making = [initdb, "-N", "-U", "abhed", "-A", "trust", "-E", "UTF8", "--no-locale", "data"]
        subprocess.run([*not_as_root(), *making], check=True, **quiet)
        argv = [programs / "postgres", "-D", "data", "-F", "-h", "", "-k", folder]
        with subprocess.Popen([*not_as_root(), *argv], **quiet) as server:
            try:
                ready = [programs / "pg_isready", "-qh", folder, "-U", "abhed"]
                wait_until(lambda: subprocess.run(ready).returncode == 0)
                yield f"host={folder} user=abhed dbname=postgres"
            finally:
                server.send_signal(2)
