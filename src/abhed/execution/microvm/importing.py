"""Makes a toolchain image from a folder or an OCI archive.

A layer's names and links are anyone's to choose, so it is unpacked in a jail that can write nowhere
else.
"""

import hashlib
import json
import subprocess
import tarfile
from pathlib import Path

from abhed.core.errors import SandboxError
from abhed.core.events import Json
from abhed.execution.microvm.jails import jail

_TAR = "--no-same-owner --anchored --exclude='dev/*' --exclude='./dev/*'"
_COPY = f"set -o pipefail; tar -C /in {_TAR} -c . | tar -x --no-same-owner"
# A whiteout removes what lower layers had, so all of them apply before this layer's own files.
_LAYER = f"""
tar -tf /in --quoting-style=literal | while IFS= read -r path; do
    path=./$path; folder=${{path%/*}}; name=${{path##*/}}
    case $name in
    .wh..wh..opq) [ ! -d "$folder" ] || find "$folder" -mindepth 1 -delete ;;
    .wh.?*) rm -rf "$folder/${{name#.wh.}}" ;;
    esac
done
tar -xf /in {_TAR} --no-anchored --exclude='.wh.*'
"""
_TIDY = "chmod -R u+rwX,ug-s ."
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def import_toolchain(source: Path, draft: Path) -> dict[str, str]:
    """Returns the image's variables."""
    env = {"PATH": _PATH}
    try:
        if source.is_dir():
            _jailed(_COPY, source, draft)
        else:
            env |= _unpack(source, draft)
    except (tarfile.TarError, LookupError, ValueError, TypeError) as error:
        raise SandboxError(
            f"{source} is not an OCI archive ({error}). Make one with: "
            "skopeo copy IMAGE oci-archive:FILE, or docker save from Docker 25 on."
        ) from None
    finally:
        _jailed(_TIDY, draft, draft)
    return env


def _jailed(script: str, source: Path, draft: Path) -> None:
    mounts = ["--ro-bind", str(source), "/in", "--bind", str(draft), "/out", "--chdir", "/out"]
    argv = [*jail(as_root=True), *mounts, "bash", "-ec", script]
    done = subprocess.run(argv, env={"PATH": "/usr/bin:/bin"}, capture_output=True)
    if done.returncode:
        raise SandboxError(
            f"Cannot unpack the image: {done.stderr.decode(errors='replace')[-500:]}"
        )


def _unpack(source: Path, draft: Path) -> dict[str, str]:
    with tarfile.open(source) as archive:
        members = {member.name.removeprefix("./"): member for member in archive}

        def take(name: str, digest: str = "") -> Path:
            whole, path = hashlib.sha256(), draft.with_name("blob")
            if (file := archive.extractfile(members[name])) is None:
                raise KeyError(name)
            with path.open("wb") as copy:
                while chunk := file.read(1 << 20):
                    whole.update(chunk)
                    copy.write(chunk)
            if digest not in ("", f"sha256:{whole.hexdigest()}"):
                raise SandboxError(f"{source} is damaged: {name} does not match its digest.")
            return path

        def blob(descriptor: Json) -> Path:
            return take(f"blobs/{descriptor['digest'].replace(':', '/')}", descriptor["digest"])

        manifest = json.loads(take("index.json").read_bytes())
        while "manifests" in manifest:
            suits = (it for it in manifest["manifests"] if _is_ours(it.get("platform", {})))
            manifest = json.loads(blob(next(suits, {"digest": "an image for amd64"})).read_bytes())
        config = json.loads(blob(manifest["config"]).read_bytes())
        if not _is_ours(config):
            raise SandboxError(f"{source} is for {config['architecture']}, not amd64.")
        for layer in manifest["layers"]:
            _jailed(_LAYER, blob(layer), draft)
    return dict(each.split("=", 1) for each in config.get("config", {}).get("Env") or ())


def _is_ours(platform: Json) -> bool:
    return bool(platform.get("architecture", "amd64") == "amd64")
