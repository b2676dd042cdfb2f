import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path

import pytest

from abhed.core.home import find_home
from abhed.execution.microvm import images
from tests.support.microvm import KERNEL

SAMPLES = Path(__file__).parent / "samples"


def tar(files, mode="w"):
    """A value is a file's bytes, or a link's target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, value in files.items():
            info = tarfile.TarInfo(name)
            if isinstance(value, str):
                info.type, info.linkname, value = tarfile.SYMTYPE, value, b""
            info.size = len(value)
            archive.addfile(info, io.BytesIO(value))
    return buffer.getvalue()


def oci(path, *layers):
    blobs = {}

    def put(content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        blobs[f"blobs/sha256/{(digest := hashlib.sha256(content).hexdigest())}"] = content
        return {"digest": f"sha256:{digest}"}

    config = put({"architecture": "amd64", "config": {"Env": ["PATH=/opt/bin", "A=b=c"]}})
    manifest = put({"config": config, "layers": [put(tar(layer, "w:gz")) for layer in layers]})
    other = {"digest": "sha256:absent", "platform": {"architecture": "arm64"}}
    index = json.dumps({"manifests": [put({"manifests": [other, manifest]})]}).encode()
    path.write_bytes(tar({"index.json": index, **blobs}))
    return path


def test_layers_apply_in_order_with_their_whiteouts(abhed, tmp_path):
    lower = {"a/old": b"", "b/gone": b"", "b/kept": b"1", "top": b"", "dev/x": b""}
    upper = {"a/new": b"", "a/.wh..wh..opq": b"", "b/.wh.gone": b"", "b/kept": b"2", ".wh.top": b""}
    ran = abhed("image", "add", "ci", oci(tmp_path / "i.tar", lower, upper | {"usr/dev/y": b""}))
    assert ran.code == 0, ran.err
    image = images.toolchain(find_home(), "ci")
    top = image.folder(find_home())
    files = {str(p.relative_to(top)): p.read_text() for p in top.rglob("*") if p.is_file()}
    assert files == {"a/new": "", "b/kept": "2", "usr/dev/y": ""}
    assert image.env == {"PATH": "/opt/bin", "A": "b=c"}
    assert abhed("image", "list").out.split() == ["ci", images.digest_of(top)]


def test_a_layer_cannot_reach_outside_through_a_link(abhed, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "canary").touch()
    layers = {"out": str(outside)}, {"out/.wh.canary": b"", "out/planted": b""}
    abhed("image", "add", "bad", oci(tmp_path / "i.tar", *layers))
    assert [path.name for path in outside.iterdir()] == ["canary"]


@pytest.mark.parametrize("fault", ["does not match its digest", "not an OCI archive"])
def test_a_damaged_archive_is_refused_and_leaves_nothing(abhed, tmp_path, home, fault):
    content = oci(path := tmp_path / "i.tar", {"f": b""}).read_bytes()
    path.write_bytes(content.replace(b"A=b=c", b"A=b=d") if "digest" in fault else b"text")
    assert fault in abhed("image", "add", "ci", path).err
    assert not list(home.glob("state/images/*"))


def test_the_same_kernel_gives_the_same_digest(abhed, guest):
    before = images.guest(find_home())
    assert abhed("image", "build", "--kernel", KERNEL).out.split() == ["guest", before.digest]
    assert "no kernel" in abhed("image", "build", "--kernel", ".").err


def test_a_record_of_the_first_format_is_read(abhed, home):
    shutil.copytree(SAMPLES / "state-1", home / "state")
    image = images.toolchain(find_home(), "sample")
    assert images.digest_of(image.folder(find_home())) == image.digest
