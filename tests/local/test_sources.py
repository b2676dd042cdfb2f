import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from abhed.core.errors import SettingsError
from abhed.inference.local.source import choose_gguf, gguf_for

FIND = (
    "import pathlib, sys; from abhed.inference.local.source import gguf_for;"
    "print(gguf_for(sys.argv[1], pathlib.Path(sys.argv[2])))"
)
COMMIT = "a" * 40


class _Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        files = self.server.files
        body = files.get(self.path.partition("/resolve/main/")[2])
        if self.path.startswith("/api/models/acme/tiny"):
            names = [{"rfilename": name} for name in files]
            body = json.dumps({"id": "acme/tiny", "sha": COMMIT, "siblings": names}).encode()
        self.send_response(404 if body is None else 200)
        self.send_header("x-repo-commit", COMMIT)
        self.send_header("etag", f'"{hashlib.sha256(body or b"").hexdigest()}"')
        self.send_header("content-length", str(len(body or b"")))
        self.end_headers()
        return body or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, home):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hub) as server:
        server.files, server.asked = {}, []
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
        env |= {"HF_HOME": str(tmp_path / "hf")}
        server.find = lambda name: subprocess.run(
            [sys.executable, "-c", FIND, name, home], env=env, capture_output=True, text=True
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_only_the_chosen_file_is_downloaded_and_only_once(hub):
    hub.files = {"tiny-Q4_K_M.gguf": b"four", "tiny-Q8_0.gguf": b"eight"}
    first = hub.find("acme/tiny:q8_0")
    assert first.stdout.endswith("tiny-Q8_0.gguf\n"), first.stderr
    assert {path.rpartition("/")[2] for path in hub.asked} == {"tiny", "tiny-Q8_0.gguf"}
    hub.asked.clear()
    assert hub.find("acme/tiny:q8_0").stdout == first.stdout
    assert hub.asked == []
    assert hub.find("acme/tiny:Q4_K_M").stdout.endswith("tiny-Q4_K_M.gguf\n")


def test_safetensors_are_downloaded_and_imported(hub, weights):
    hub.files = {path.name: path.read_bytes() for path in weights().iterdir()}
    first = hub.find("acme/tiny")
    assert first.stdout.endswith("-Q8_0.gguf\n"), first.stderr
    hub.asked.clear()
    assert (hub.find("acme/tiny").stdout, hub.asked) == (first.stdout, [])


def test_what_cannot_be_imported_is_refused_before_its_weights_are_fetched(hub, weights):
    hub.files = {path.name: path.read_bytes() for path in weights(model_type="mamba").iterdir()}
    assert "its architecture is mamba" in hub.find("acme/tiny").stderr
    assert not any("safetensors" in path for path in hub.asked)


def test_an_unknown_repository_is_explained(hub):
    assert "Check the name" in hub.find("acme/other").stderr


def test_racing_imports_leave_one_whole_file(weights, home):
    (home / "models").mkdir()
    (home / "models" / ".killed.gguf.part").write_bytes(b"GGUF")
    argv = [sys.executable, "-c", FIND, weights(), home]
    racers = [subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    [path] = {racer.communicate()[0].strip() for racer in racers}
    assert sorted(os.listdir(home / "models")) == [".lock", os.path.basename(path)]


def test_changed_weights_are_imported_again(weights, home):
    assert gguf_for(str(weights()), home) != gguf_for(str(weights(rope_theta=500.0)), home)


@pytest.mark.parametrize(
    ("name", "spoil", "said"),
    [
        ("model.safetensors", lambda data: data[:-1], "cut short"),
        ("model.safetensors", lambda data: b"version https://git-lfs", "not safetensors"),
        ("config.json", lambda data: data[:-1], "damaged"),
        ("config.json", lambda data: data.replace(b"hidden_size", b"size"), "incomplete"),
        ("tokenizer.json", lambda data: data.replace(b"ByteLevel", b"Metaspace"), "Use a GGUF"),
        ("tokenizer_config.json", lambda data: b"{}", "no chat template"),
    ],
)
def test_a_failed_import_is_explained_and_leaves_nothing(weights, home, name, spoil, said):
    file = weights() / name
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(SettingsError, match=said):
        gguf_for(str(file.parent), home)
    assert os.listdir(home / "models") == [".lock"]


def test_a_quantisation_is_matched_whole_and_brings_all_its_parts():
    parts = [f"Q8_0/m-Q8_0-0000{n}-of-00002.gguf" for n in (1, 2)]
    names = ["m-BF16.gguf", "m-F16.gguf", "mmproj-F16.gguf", "m.q4_k_m.gguf", *parts]
    assert choose_gguf(names, "F16") == ["m-F16.gguf"]
    assert choose_gguf(names, "Q8_0") == parts
    assert choose_gguf(names, None) == ["m.q4_k_m.gguf"]
    with pytest.raises(SettingsError, match=r"m-BF16\.gguf, m-F16\.gguf"):
        choose_gguf(names, "Q4_K")
