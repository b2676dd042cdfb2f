"""Installs and upgrades. A release is whole and has run before `current` points at it.

PREFIX/bin/abhed  ->  current/bin/abhed        PREFIX/releases/VERSION-ID/
PREFIX/trusted.pub    the key for upgrades     PREFIX/models/    PREFIX/images/

Settings and sessions are in ABHED_HOME, which this never touches.
"""

import fcntl
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from hashlib import sha256
from pathlib import Path

import msgspec

from abhed.access.bundle.archive import FORMAT, MANIFEST, Manifest
from abhed.access.bundle.signing import BundleError, signature_of, verify

_LAUNCHER = """\
#!/bin/sh
release={release}
export PATH="$PATH:$release/tools"
# This Python knows nothing of where the system keeps the CAs that it trusts.
for file in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt \\
    /etc/ssl/ca-bundle.pem
do [ -r "$file" ] && export SSL_CERT_FILE="${{SSL_CERT_FILE:-$file}}"
done
exec "$release/runtime/bin/python3" -I -m abhed "$@"
"""


def install(archive: Path, prefix: Path, key: Path | None, *, downgrade: bool) -> Manifest:
    trusted = prefix / "trusted.pub"
    if key is None and not trusted.exists():
        raise BundleError("A first install needs --key, the public key of whoever built it.")
    (prefix / "releases").mkdir(parents=True, exist_ok=True)
    with (prefix / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for abandoned in prefix.glob(".install-*"):
            shutil.rmtree(abandoned)
        with tempfile.TemporaryDirectory(prefix=".install-", dir=prefix) as scratch:
            tree = _unpacked(archive, key or trusted, Path(scratch))
            manifest = _manifest(tree)
            _admit(manifest, prefix / "current", downgrade)
            _try(tree)
            name = (
                f"{manifest.version}-{sha256(signature_of(archive).read_bytes()).hexdigest()[:8]}"
            )
            _settle(tree, prefix, prefix / "releases" / name, Path(scratch))
            if key:
                trusted.write_bytes(key.read_bytes())
            (prefix / "bin").mkdir(exist_ok=True)
            for link, target in (
                ("current", f"releases/{name}"),
                ("bin/abhed", "../current/bin/abhed"),
            ):
                Path(scratch, "link").symlink_to(target)
                os.replace(Path(scratch, "link"), prefix / link)
    return manifest


def _unpacked(archive: Path, key: Path, scratch: Path) -> Path:
    """A private copy is checked and unpacked, so that nothing can change in between."""
    copy, tree = Path(shutil.copyfile(archive, scratch / "archive")), scratch / "tree"
    verify(copy, signature_of(archive), key)
    tree.mkdir()
    argv = ["tar", "-xf", str(copy), "--no-same-owner", "--strip-components=1", "-C", str(tree)]
    if (done := subprocess.run(argv, capture_output=True, text=True)).returncode:
        raise BundleError(f"Cannot unpack {archive}: {done.stderr[-500:]}")
    return tree


def _manifest(release: Path) -> Manifest:
    try:
        return msgspec.json.decode((release / MANIFEST).read_bytes(), type=Manifest)
    except (FileNotFoundError, ValueError):
        raise BundleError(f"{release / MANIFEST} is not the manifest of an Abhed bundle.") from None


def _admit(new: Manifest, current: Path, downgrade: bool) -> None:
    def order(manifest: Manifest) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", manifest.version)[:3]]

    if new.format > FORMAT:
        raise BundleError("This bundle is of a newer kind. Use the installer that is inside it.")
    if new.machine != (machine := os.uname().machine):
        raise BundleError(f"This bundle is for {new.machine}, and this machine is {machine}.")
    if current.exists() and not downgrade and order(new) < order(old := _manifest(current)):
        raise BundleError(
            f"{new.version} is older than {old.version}. To go back, add --downgrade."
        )


def _try(tree: Path) -> None:
    argv = [str(tree / "runtime/bin/python3"), "-I", "-m", "abhed", "run", "--help"]
    if (done := subprocess.run(argv, capture_output=True, text=True)).returncode:
        raise BundleError(f"It does not run here, so nothing was changed: {done.stderr[-500:]}")


def _settle(tree: Path, prefix: Path, release: Path, scratch: Path) -> None:
    # Settings name these by path, so they stay in one place across upgrades.
    for number, path in enumerate([*tree.glob("models/*"), *tree.glob("images/*")]):
        target = prefix / path.relative_to(tree)
        target.parent.mkdir(exist_ok=True)
        if target.exists():
            target.rename(scratch / f"replaced-{number}")
        path.rename(target)
    if release.exists():
        return
    for folder in ("bin", "tools"):
        (tree / folder).mkdir()
    # Only this goes on PATH: the bundle's Python must not stand in for a project's.
    (tree / "tools/rg").symlink_to("../runtime/bin/rg")
    (tree / "bin/abhed").write_text(_LAUNCHER.format(release=shlex.quote(str(release))))
    (tree / "bin/abhed").chmod(0o755)
    tree.rename(release)
