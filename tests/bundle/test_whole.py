import os
from pathlib import Path

import pytest

from tests.support.isolated import ROOT, run_isolated
from tests.support.microvm import build_guest
from tests.support.programs import program


@pytest.mark.skipif(not os.environ.get("SLOW_TESTS"), reason="set SLOW_TESTS=1")
@pytest.mark.timeout(900)
def test_the_real_bundle_installs_and_works_with_only_a_loopback(abhed, home, workspace, tmp_path):
    program("micromamba")
    assert abhed("bundle", "keygen").code == 0
    build_guest(home)
    (workspace / "m.gguf").write_text("weights")
    carried = ("--guest", "--model", "m.gguf")
    built = abhed("bundle", "build", "--key", "bundle.key", "--source", ROOT, *carried)
    assert built.code == 0, built.err
    run_isolated(Path(__file__).with_name("isolated_use.py"), tmp_path, BUILT=str(workspace))
