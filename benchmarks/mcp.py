"""What a server with 200 tools adds to a session's start and to its first request."""

import json
import os
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.support.command import Command
from tests.support.model_server import ModelServer

SERVER = Path(__file__).parents[1] / "tests/mcp/own_server.py"


def measure():
    with tempfile.TemporaryDirectory() as name, ModelServer() as model:
        folder, arrivals = Path(name), []
        (folder / "work").mkdir()
        command = Command(folder / "work", model.url)
        model.otherwise = lambda body: arrivals.append(time.perf_counter()) or "Done."
        tools = [{"name": f"tool_{n}", "description": "Does a job. " * 40} for n in range(200)]
        (folder / "tools.json").write_text(json.dumps(tools))
        os.environ["ABHED_HOME"] = str(folder / "with")
        assert command("mcp", "add", "big", "python3", SERVER, folder / "tools.json").code == 0
        starts, sizes = {"with": [], "without": []}, {}
        for home in list(starts) * 15:
            os.environ["ABHED_HOME"], began = str(folder / home), time.perf_counter()
            command.run("go")
            starts[home].append((arrivals[-1] - began) * 1000)
            sizes[home] = len(model.raw_requests[-1])
    return {
        "added to the start, ms": median(starts["with"]) - median(starts["without"]),
        "added to the first request, bytes": sizes["with"] - sizes["without"],
    }
