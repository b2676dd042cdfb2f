import pytest

from tests.support.microvm import build_guest, lend_guest


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return build_guest(tmp_path_factory.mktemp("guest"))


@pytest.fixture
def guest(built, home):
    lend_guest(built, home)
