"""These tests use what `./dev package` leaves in dist/, from outside the checkout."""

import pytest
from outside import only, run


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """The files of the .deb, as a root folder."""
    root = tmp_path_factory.mktemp("root")
    run("dpkg-deb", "--extract", only("dist/*.deb"), root)
    return root


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
