"""Real model servers on loopback, with one thread each. scripts/servers.sh installs them."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

INSTALLED = Path(__file__).parents[2] / ".venv" / "servers"
WINDOW = 2048


def program(folder, name, *, optional=False):
    """An optional one runs only where it was installed for these tests."""
    search = str(INSTALLED / folder / "bin") + ("" if optional else f":{os.environ['PATH']}")
    if found := shutil.which(name, path=search):
        return found
    stop = pytest.fail if os.environ.get("CI") == "true" and not optional else pytest.skip
    return stop(f"{name} is missing: sh scripts/servers.sh {folder}")


def _free_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]


def _answers(port, path):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    with suppress(OSError):
        connection.request("GET", path)
        return connection.getresponse().status == 200
    return False


@contextmanager
def _running(argv, port, ready, folder, **variables):
    log = folder / "server.log"
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)} | variables
    with log.open("wb") as output:
        server = subprocess.Popen(
            [*map(str, argv)], env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 150
        while not _answers(port, ready):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def llama_server(gguf, folder, *flags):
    port = _free_port()
    argv = [program("llama", "llama-server"), "-m", gguf, "--host", "127.0.0.1", "--port", port]
    return _running([*argv, "-t", 1, "-c", WINDOW, "-np", 1, *flags], port, "/health", folder)


@contextmanager
def ollama(gguf, folder):
    """Serves the file as `smol`."""
    command, port = program("ollama", "ollama", optional=True), _free_port()
    variables = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    (folder / "Modelfile").write_text(
        f"FROM {gguf}\nPARAMETER num_ctx {WINDOW}\nPARAMETER num_thread 1\n"
    )
    with _running([command, "serve"], port, "/api/version", folder, **variables) as url:
        environment = {"HOME": str(folder)} | variables
        subprocess.run(
            [command, "create", "smol"],
            cwd=folder,
            env=environment,
            check=True,
            capture_output=True,
        )
        yield url


def transformers_serve(weights, folder):
    port = _free_port()
    argv = [program("transformers", "transformers", optional=True), "serve", weights]
    argv += ["--host", "127.0.0.1", "--port", port, "--device", "cpu", "--dtype", "float32"]
    return _running(argv, port, "/health", folder, HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")
