"""The code bases, fetched by name and version with each registry's own client."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BASES = {
    # Go's standard library, without the compiler: over a million lines.
    "go": (
        "apt-get download golang-1.19-src=1.19.8-2 && dpkg-deb -x *.deb ."
        " && rm -r usr/share/go-1.19/src/cmd",
        "usr/share/go-1.19/src",
    ),
    "django": (
        '"$0" -m pip download -q --no-deps --only-binary :all: django==4.2.16'
        ' && "$0" -m zipfile -e *.whl .',
        "django",
    ),
    "undici": ("npm pack --silent undici@6.21.0 && tar xzf *.tgz", "package"),
}


def fetched(name: str, work: Path) -> Path:
    if not (folder := work / name).exists():
        script, inside = BASES[name]
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            # A virtual environment may have no pip.
            python = str(Path(sys.base_prefix) / "bin/python3")
            subprocess.run(["sh", "-c", script, python], cwd=scratch, check=True, stdout=2)
            shutil.move(Path(scratch) / inside, folder)
    return folder


def models() -> dict[str, str]:
    from huggingface_hub import snapshot_download

    return {
        "embedding": snapshot_download(
            "Xenova/all-MiniLM-L6-v2", allow_patterns=["*.json", "onnx/model.onnx"]
        ),
        "rerank": snapshot_download(
            "cross-encoder/ms-marco-MiniLM-L6-v2", allow_patterns=["*.json", "model.safetensors"]
        ),
    }
