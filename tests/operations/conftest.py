from contextlib import ExitStack
from itertools import count

import pytest

from tests.operations.helpers import KEY, populate
from tests.support.installation import Installation


@pytest.fixture
def install(tmp_path):
    """A factory for installations, each with a separate data folder."""
    numbers = count(1)
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Installation(tmp_path / str(next(numbers)), **settings))


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    """An embedded installation with data and a backup of it. It is stopped, and tests only read it."""
    with Installation(
        tmp_path_factory.mktemp("original"), from_scratch=True, ENCRYPTION_KEYS=KEY
    ) as installation:
        server = installation.serve()
        installation.client = installation.api()
        installation.runs = populate(installation.client)
        installation.backup = installation.folder / "nodeyard.backup"
        installation.said = installation.command("backup", installation.backup).stdout
        server.terminate()
        server.wait()
    return installation
