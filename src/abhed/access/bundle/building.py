"""Builds a bundle from a checkout, on a machine that can reach its package mirrors."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

from abhed.access.bundle.archive import FORMAT, Manifest, pack
from abhed.access.bundle.sbom import sbom, wheel_digest
from abhed.access.bundle.signing import BundleError, secret_key
from abhed.core.events import Json

_PYTHON = "python=3.11"
_INSTALL = """\
#!/bin/sh
# Usage: install ARCHIVE --key PUBLIC-KEY [--prefix FOLDER]
exec "$(dirname "$0")/runtime/bin/python3" -I -m abhed bundle install "$@"
"""
_APPARMOR = """\
# Lets bubblewrap make user namespaces on Ubuntu 24.04 and later.
abi <abi/4.0>,
include <tunables/global>

profile abhed-bwrap /usr/bin/bwrap flags=(unconfined) {
  userns,
}
"""


def _run(*argv: str | Path) -> None:
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        words = " ".join(map(str, argv[:5]))
        raise BundleError(f"`{words} ...` failed:\n{(done.stdout + done.stderr)[-3000:]}")


def build(
    source: Path,
    key: Path,
    into: Path,
    *,
    extras: Sequence[str] | None,
    runtime: Path | None,
    more: Mapping[str, Path],
) -> Path:
    """`more` are files and folders to carry, by their place in the archive."""
    secret_key(key)
    if not (lock := source / "requirements.lock").exists():
        raise BundleError(f"{source} is not a checkout of Abhed. Name one with --source.")
    project = tomllib.loads((source / "pyproject.toml").read_text("utf-8"))["project"]
    known = sorted(project["optional-dependencies"])
    if unknown := set(extras or ()) - set(known):
        raise BundleError(f"There is no extra {min(unknown)}. There are: {', '.join(known)}.")
    chosen = tuple(known if extras is None else extras)
    into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".bundle-", dir=into.resolve()) as scratch:
        tree = Path(scratch, "tree")
        _lay_runtime(tree / "runtime", runtime)
        wanted = f"{source.resolve()}[{','.join(chosen)}]".removesuffix("[]")
        report = _install_wheels(tree / "runtime", wanted, lock.read_text("utf-8"), Path(scratch))
        version = next(each["metadata"]["version"] for each in report if each["requested"])
        listed = sbom(version, tree / "runtime", report, more)
        (tree / "sbom.cdx.json").write_text(json.dumps(listed, indent=1))
        _trim(tree / "runtime")
        (tree / "apparmor").mkdir()
        (tree / "apparmor/abhed-bwrap").write_text(_APPARMOR)
        (tree / "install").write_text(_INSTALL)
        (tree / "install").chmod(0o755)
        manifest = Manifest(FORMAT, version, os.uname().machine, chosen)
        archive = into / f"abhed-{version}-linux-{manifest.machine}.tar"
        pack(tree, manifest, more, archive, key)
    return archive


def _lay_runtime(runtime: Path, given: Path | None) -> None:
    if given:
        if missing := [name for name in ("python3", "rg") if not (given / "bin" / name).exists()]:
            raise BundleError(f"{given} needs bin/{missing[0]}, in a build that can be moved.")
        shutil.copytree(given, runtime, symlinks=True)
    elif shutil.which("micromamba"):
        # Its libraries look for their settings under the prefix that they were installed for, so
        # that must be a place where no user of the other machine can put any.
        options = "-q -y --always-copy --no-pyc --relocate-prefix /opt/abhed/current/runtime"
        packages = f"--override-channels -c conda-forge {_PYTHON} pip ripgrep"
        _run("micromamba", "create", "-p", runtime, *options.split(), *packages.split())
    else:
        raise BundleError(
            "A bundle needs a Python that can be moved. Install micromamba, or name a folder that "
            "has bin/python3, pip and bin/rg with --runtime."
        )


def _install_wheels(runtime: Path, wanted: str, lock: str, scratch: Path) -> list[Json]:
    """The lock also lists what only developers need, so it serves as a limit, not as the list."""
    pins, report = scratch / "pins.txt", scratch / "report.json"
    pins.write_text("\n".join(re.findall(r"(?m)^\w[^\\\n]*", lock)))
    pip = "-I -m pip install -q --only-binary :all: --no-compile --ignore-installed"
    _run(runtime / "bin/python3", *pip.split(), "-c", pins, "--report", report, wanted)
    installed: list[Json] = json.loads(report.read_bytes())["install"]
    for item in installed:
        if not item["requested"] and f"--hash=sha256:{wheel_digest(item)}" not in lock:
            name = item["metadata"]["name"]
            raise BundleError(f"The wheel of {name} is not one that requirements.lock lists.")
    return installed


def _trim(runtime: Path) -> None:
    for name in ("conda-meta", "include", "man", "share/man", "share/doc", "share/terminfo"):
        shutil.rmtree(runtime / name, ignore_errors=True)
    for path in runtime.glob("lib/python3*/site-packages/*.dist-info/direct_url.json"):
        path.unlink()
    # Some packages ship files that are not meant to compile, so its verdict is of no use.
    compiling = ["-I", "-m", "compileall", "-qq", "-j0", "-x", "/tests?/", "-s", str(runtime)]
    subprocess.run([runtime / "bin/python3", *compiling, runtime / "lib"], capture_output=True)
