import pytest

from tests.browser import samples
from tests.client.shell import Shell
from tests.teams.people import person


@pytest.fixture
def nodeyard(live_server, transactional_db):
    samples.inventory()
    return Shell(live_server.url, person("alice", "admin").token)
