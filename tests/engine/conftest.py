import pytest

from provisioning.engine import runner
from provisioning.workflows import WORKFLOWS
from tests.engine import toy


@pytest.fixture
def world(db, monkeypatch):
    monkeypatch.setitem(WORKFLOWS, "toy", toy.TOY)
    monkeypatch.setattr(toy.TOY, "world", toy.World())
    monkeypatch.setattr(runner, "POLL_SECONDS", 0)
    toy.add_nodes("a", "b", "c", "d")
    return toy.TOY.world


@pytest.fixture
def with_steps(world, monkeypatch):
    def start_with(*steps):
        monkeypatch.setattr(toy.TOY, "steps", lambda params, scope, run: steps)
        return toy.start("a")

    return start_with
