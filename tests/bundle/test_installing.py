"""On small bundles, whose runtime only hands over to the Python that runs the tests."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from abhed.access.bundle.archive import Manifest, pack
from abhed.access.bundle.installing import install
from abhed.access.bundle.signing import BundleError, make_keys, sign, signature_of, verify
from tests.support.programs import program

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def keys(tmp_path):
    make_keys(*(pair := (tmp_path / "k.key", tmp_path / "k.pub")))
    return pair


@pytest.fixture
def packed(tmp_path, keys):
    def make(version="1.9.0", *, machine=None, python=f'exec {sys.executable} "$@"', more={}):  # noqa: B006
        folder = tmp_path / version / "runtime/bin"
        folder.mkdir(parents=True)
        (folder / "python3").write_text(f"#!/bin/sh\n{python}\n")
        (folder / "python3").chmod(0o755)
        manifest = Manifest(1, version, machine or os.uname().machine)
        pack(tmp_path / version, manifest, more, tmp_path / f"{version}.tar", keys[0])
        return tmp_path / f"{version}.tar"

    return make


def test_stock_minisign_and_abhed_accept_each_others_keys_and_signatures(packed, keys, tmp_path):
    minisign, archive = program("minisign"), packed()
    theirs = tmp_path / "m.key", tmp_path / "m.pub"
    subprocess.run([minisign, "-GW", "-s", theirs[0], "-p", theirs[1]], check=True)
    for secret, public in (keys, theirs):
        sign(archive, secret, "ours")
        subprocess.run([minisign, "-Vm", archive, "-p", public], check=True)
        subprocess.run([minisign, "-Sm", archive, "-s", secret, "-t", "theirs"], check=True)
        assert verify(archive, signature_of(archive), public) == "theirs"


@pytest.mark.parametrize("at", [0, 600, -1])
def test_one_changed_byte_is_refused_before_anything_is_unpacked(packed, keys, tmp_path, abhed, at):
    content = bytearray((archive := packed()).read_bytes())
    content[at] ^= 1
    archive.write_bytes(content)
    ran = abhed("bundle", "install", archive, "--key", keys[1], "--prefix", tmp_path / "p")
    assert ran.code == 1 and "was changed" in ran.err
    assert sorted(path.name for path in (tmp_path / "p").rglob("*")) == [".lock", "releases"]


def test_another_key_or_a_changed_comment_is_refused(packed, keys):
    signature = signature_of(archive := packed())
    with pytest.raises(BundleError, match="not made with the key"):
        verify(archive, signature, SAMPLES / "bundle-1.pub")
    signature.write_text(signature.read_text().replace("1.9.0", "2.0.0"))
    with pytest.raises(BundleError, match="was changed"):
        verify(archive, signature, keys[1])


def test_a_key_and_signature_that_came_by_way_of_windows_work(packed, keys):
    signature = signature_of(archive := packed())
    for path in (signature, keys[1]):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert verify(archive, signature, keys[1]).startswith("abhed 1.9.0")


def test_an_upgrade_keeps_the_key_the_models_and_the_release_before(packed, keys, tmp_path):
    prefix, weights = tmp_path / "it's here", tmp_path / "m.gguf"
    weights.write_text("weights")
    install(old := packed(more={"models/m.gguf": weights}), prefix, keys[1], downgrade=False)
    before = (prefix / "current").resolve()
    install(packed("1.10.0"), prefix, None, downgrade=False)
    assert (prefix / "current").resolve().name.startswith("1.10.0-") and before.exists()
    assert (prefix / "models/m.gguf").read_text() == "weights"
    assert subprocess.check_output([prefix / "bin/abhed", "--version"]).startswith(b"abhed ")
    with pytest.raises(BundleError, match="older"):
        install(old, prefix, None, downgrade=False)
    install(old, prefix, None, downgrade=True)
    assert (prefix / "current").resolve() == before


@pytest.mark.parametrize("fault", [{"python": "exit 1"}, {"machine": "vax"}])
def test_a_bundle_that_cannot_run_here_leaves_the_old_one_in_place(packed, keys, tmp_path, fault):
    install(packed(python="true"), prefix := tmp_path / "p", keys[1], downgrade=False)
    with pytest.raises(BundleError):
        install(packed("2.0.0", **fault), prefix, None, downgrade=False)
    assert list((prefix / "releases").iterdir()) == [(prefix / "current").resolve()]


def test_a_bundle_of_the_first_format_is_still_read(tmp_path):
    archive = Path(shutil.copytree(SAMPLES, tmp_path / "s")) / "bundle-1.tar"
    with pytest.raises(BundleError, match="is for sample"):
        install(archive, tmp_path / "p", SAMPLES / "bundle-1.pub", downgrade=False)
