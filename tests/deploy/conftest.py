"""These tests use what `./dev package` leaves in dist/, from outside the checkout."""

import pytest
from outside import ROOT, only, run


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """The files of the .deb, as a root folder."""
    root = tmp_path_factory.mktemp("root")
    run("dpkg-deb", "--extract", only("dist/*.deb"), root)
    return root


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository of the files as they are, committed or not."""
    folder = tmp_path_factory.mktemp("vyre.git")
    git = ["git", f"--git-dir={folder}"]
    run(*git, "init", "--bare", "--initial-branch=main")
    git += [f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, "add", "--all")
    run(*git, "commit", "--message=A copy")
    return folder


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
