"""The released Nodeyard, from this repository's history, to make data that today's must open."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.installation import CHECKOUT

RELEASE = "939fd92"


@contextmanager
def as_released(installation):
    """Within the block, the installation's commands run the release. Its server is killed at the end."""
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", RELEASE], capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"This clone lacks the commit {RELEASE}.")
    (folder := installation.folder / "release").mkdir()
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
    installation.program = (sys.executable, str(folder / "manage.py"))
    installation.serve()
    yield
    installation.kill(installation.server)
    del installation.program
