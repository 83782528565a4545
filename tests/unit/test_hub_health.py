from types import SimpleNamespace

import pytest

from provisioning.steps.openyurt.hub import health


@pytest.mark.parametrize(
    ("listening", "status", "is_ready"),
    [(set(), 200, True), ({health.HEALTH_PORT}, 503, False), ({health.HEALTH_PORT}, 0, False)],
)
def test_the_hubs_answer_counts_and_not_the_ports_read_earlier(monkeypatch, listening, status, is_ready):
    monkeypatch.setattr(health.local_http, "get", lambda *request: (status, ""))
    ctx = SimpleNamespace(shell=None, facts=SimpleNamespace(listening=listening))
    assert health.is_ready(ctx) is is_ready
