"""A server and a separate worker, on PostgreSQL and Redis."""

import json
import signal
import time

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.lab import wait_until
from tests.operations.helpers import FAR_OFF, KEY, add_nodes, column, first_attempt
from tests.support.installation import Installation


@pytest.fixture(scope="module")
def production(tmp_path_factory, postgres, redis):
    settings = {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.url, "ENCRYPTION_KEYS": KEY}
    with Installation(tmp_path_factory.mktemp("production"), WORKER_THREADS=4, **settings) as installation:
        installation.serve("--no-worker")
        installation.client = installation.api()
        installation.private = [postgres.password, redis.password, "127.0.0.1", postgres.port, redis.port]
        add_nodes(installation.client, "a", "b", "c")
        installation.without_workers = until_down(installation, "workers")
        installation.spawn("worker")
        yield installation


def until_down(production, *down):
    """Wait until exactly these checks are down. Each /readyz response must be quick and leak nothing."""
    answers = []

    def look():
        began = time.monotonic()
        response = requests.get(f"{production.url}/readyz", timeout=10)
        assert time.monotonic() - began < 4.5
        assert not any(str(private) in response.text for private in production.private)
        assert response.status_code == (503 if response.json()["down"] else 200)
        answers.append(response.json())
        return answers[-1]["down"] == list(down)

    wait_until(look, f"/readyz to name {down}", timeout=60)
    return {name: check["detail"] for name, check in answers[-1]["checks"].items()}


@pytest.mark.slow
def test_readyz_says_when_no_worker_runs(production):
    assert "nodeyard worker" in production.without_workers["workers"]
    assert until_down(production)["workers"] == "1 running."


def test_logs_and_metrics_carry_run_ids(production):
    api = production.client
    run_id = api.start("probe", "a")
    first_attempt(api, run_id)
    later = api.start("probe", "b", start_at=FAR_OFF)

    def events():
        lines = next(production.folder.glob("worker-*.log")).read_text().splitlines()
        return [json.loads(line) for line in lines]

    wait_until(lambda: any(event["event"] == "step ended" for event in events()), "the worker's log")
    assert {event["run"] for event in events() if event["event"] == "step ended"} == {run_id}

    assert requests.get(f"{production.url}/metrics", timeout=10).status_code == 401
    headers = {"Authorization": f"Bearer {api.token}", "Accept": "text/plain;version=0.0.4"}
    text = requests.get(f"{production.url}/metrics", headers=headers, timeout=10).text
    samples = {family.name: family.samples for family in text_string_to_metric_families(text)}
    assert str(later) in [one.labels["run"] for one in samples["nodeyard_unfinished_run_age_seconds"]]
    assert {one.labels["workflow"] for one in samples["nodeyard_step_duration_seconds"]} == {"probe"}
    assert [one.value for one in samples["nodeyard_worker_threads"]] == [4]
    assert "/metrics" not in api.request("GET", "schema/").text


@pytest.mark.slow
def test_redis_frozen_then_down(production, redis):
    api = production.client
    until_down(production)
    redis.process.send_signal(signal.SIGSTOP)
    try:
        assert "does not respond" in until_down(production, "queue")["queue"]
    finally:
        redis.process.send_signal(signal.SIGCONT)
    redis.stop()
    try:
        run_id = api.start("probe", "c")
        api.until(run_id, lambda run: "Redis refuses connections" in (run["waiting_for"] or ""), seconds=10)
        assert "refuses connections" in until_down(production, "queue")["queue"]
    finally:
        redis.start()
    until_down(production)


@pytest.mark.slow
def test_postgresql_down(production, postgres):
    until_down(production)
    postgres.stop()
    try:
        assert "PostgreSQL refuses connections" in until_down(production, "database", "workers")["database"]
        assert requests.get(f"{production.url}/healthz", timeout=2).status_code == 200
        page = requests.get(f"{production.url}/nodes/", cookies={"sessionid": "a" * 32}, timeout=30)
        for response in (production.client.request("GET", "nodes/"), page):
            assert (response.status_code, "unreachable or busy" in response.text) == (503, True)
    finally:
        postgres.start()
    until_down(production)


@pytest.mark.slow
def test_several_processes_migrate_one_new_database_at_once(install, postgres):
    new = install(DATABASE_URL=postgres.new_database(), ENCRYPTION_KEYS=KEY)
    processes = [new.spawn("token", "admin") for _ in range(3)]
    assert [process.wait(120) for process in processes] == [0, 0, 0], new.output
    assert column(new, "SELECT username FROM controlplane_user") == ["admin"]
    assert column(new, "SELECT count(*) FROM controlplane_keycheck") == [1]
    assert column(new, "SELECT count(*) - count(DISTINCT (app, name)) FROM django_migrations") == [0]
