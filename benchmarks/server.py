"""The server by itself: idle, importing, and taking webhooks."""

import random
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import requests

from benchmarks.figures import Figure, cpu_seconds, peak_megabytes, percentile, timed
from tests.fleet.files import text
from tests.support.api import Api
from tests.support.installation import Installation
from tests.support.services import Postgres, Redis

IDLE_SECONDS = 30


class DurablePostgres(Postgres):
    fsync = "on"


@contextmanager
def production(folder: Path, **settings: Any) -> Iterator[Installation]:
    """A server on PostgreSQL and Redis, with no worker yet."""
    with DurablePostgres() as postgres, Redis() as redis:
        stores = {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.url}
        with Installation(folder, **stores, **settings) as site:
            site.serve("--no-worker")
            yield site


def idle(folder: Path) -> Iterator[Figure]:
    with Installation(folder, from_scratch=True) as site:
        first = timed(site.serve)
        site.kill(site.server)
        later = timed(site.serve)
        time.sleep(5)
        before = cpu_seconds(site.server.pid)
        time.sleep(IDLE_SECONDS)
        share, memory = (
            (cpu_seconds(site.server.pid) - before) / IDLE_SECONDS,
            peak_megabytes(site.server.pid),
        )
    measured = (
        f"Ready in {later:.1f} s ({first:.1f} s at its first start), {share:.1%} of a core, {memory:.0f} MB"
    )
    holds = max(first, later) < 3 and share < 0.02 and memory < 200
    yield Figure("Idle embedded server", measured, "", "3 s, 2%, 200 MB", holds)


AS_JOINED = "Cluster.objects.update(endpoint='127.0.0.1:1'); Node.objects.update(state='plain', ready=True)"


def _import(api: Api, count: int, action: str, more_labels: dict[str, str]) -> float:
    """Import that many hosts, require that each gets this action, and return the seconds."""
    lines = ["name,address,user,labels"]
    for n in range(count):
        labels = ",".join(f"{key}={value}" for key, value in ({"host": f"h{n}"} | more_labels).items())
        lines.append(f'host{n},127.1.{n >> 8}.{n & 255},ops,"{labels}"')
    headers = {"Authorization": f"Bearer {api.token}"}
    answer = requests.post(
        f"{api.url}imports/", files={"file": "\n".join(lines)}, headers=headers, timeout=300
    )
    assert Counter(node["action"] for node in answer.json()["nodes"]) == {action: count}, answer.text[:500]
    return answer.elapsed.total_seconds()


def imports(folder: Path) -> Iterator[Figure]:
    with Installation(folder / "few") as site:
        site.serve("--no-worker")
        few = _import(site.api(), 1_000, "create", {})
    with Installation(folder / "many") as site, ThreadPoolExecutor() as pool:
        site.serve("--no-worker")
        many = _import(api := site.api(), 10_000, "create", {})
        second = pool.submit(_import, api, 10_000, "update", {"rack": "a1"})
        statuses: list[int] = []
        while not second.done():
            statuses.append(api.request("POST", "clusters/", {"name": f"c{len(statuses)}"}).status_code)
            time.sleep(0.5)
    holds = many < 10 and many <= 11 * few
    yield Figure(
        "Import 10,000 hosts", f"{many:.1f} s", f"1,000 hosts: {few:.1f} s", "10 s, and linear", holds
    )
    again, failed = second.result(), sum(status != 201 for status in statuses)
    yield Figure(
        "Import 10,000 hosts again, with one more label",
        f"{again:.1f} s, {again / many:.2f} times. {failed} of {len(statuses)} other writes failed.",
        f"The first import: {many:.1f} s",
        "1.5 times, and no other write fails",
        again <= 1.5 * many and not failed,
    )


def diff(folder: Path) -> Iterator[Figure]:
    """The nodes are rows that count as joined. `diff` contacts no node that has not been edited."""
    nodes = [
        {"name": f"host{n}", "address": f"127.1.{n >> 8}.{n & 255}", "labels": {"rack": f"r{n % 40}"}}
        | {"credential": "ops", "cluster": "prod"}
        for n in range(10_000)
    ]
    file = text(clusters=[{"name": "prod"}], credentials=[{"name": "ops", "username": "ops"}], nodes=nodes)
    with Installation(folder, CHECK_SCHEDULE="off", SNAPSHOT_SCHEDULE="off") as site:
        site.serve()
        api = site.api()
        headers = {"Authorization": f"Bearer {api.token}"}
        requests.post(
            f"{api.url}imports/", files={"file": file}, headers=headers, timeout=300
        ).raise_for_status()
        site.command("shell", "--command", AS_JOINED)
        (path := folder / "fleet.yaml").write_text(api.request("GET", "exports/inventory/").text)
        site.environment |= {"NODEYARD_URL": site.url, "NODEYARD_TOKEN": api.token}
        seconds = timed(site.command, "diff", path)
    yield Figure("`diff` of 10,000 unchanged nodes", f"{seconds:.1f} s", "", "10 s", seconds < 10)


def webhooks(folder: Path) -> Iterator[Figure]:
    yield _deliveries(folder / "flat-out", "each as fast as it can", every=0)
    yield _deliveries(folder / "paced", "each once in 4 s", every=4)


def _deliveries(folder: Path, pace: str, every: float) -> Figure:
    """No worker runs, so no address is dialled."""
    with production(folder) as site:
        api = site.api()
        api.add("credentials", name="ops", username="ops", password="unused")
        bound = {"workflow": "probe", "credential": "ops", "networks": ["127.0.0.0/8"]}
        trigger = api.add("triggers", name="racks", format="json", **bound)

        def send(sender: int) -> Iterator[tuple[float, int]]:
            dice = random.Random(sender)
            with requests.Session() as session:
                session.headers["Authorization"] = f"Bearer {trigger['secret']}"
                for n in range(20):
                    time.sleep(max(began + (n + dice.random()) * every - time.perf_counter(), 0))
                    body = {"name": f"m{sender}-{n}", "address": f"127.1.{sender}.{n + 1}"}
                    answer = session.post(trigger["url"], json=body, timeout=60)
                    yield answer.elapsed.total_seconds(), answer.status_code

        began = time.perf_counter()
        with ThreadPoolExecutor(50) as pool:
            answers = [answer for its in pool.map(list, map(send, range(50))) for answer in its]
        rate = len(answers) / (time.perf_counter() - began)
        runs = api.get("runs/?limit=1000")
        once = sum(count == 1 for count in Counter(run["node"] for run in runs["results"]).values())
    p99 = percentile((seconds for seconds, _ in answers), 0.99) * 1000
    is_whole = once == 1000 and not runs["next"] and {status for _, status in answers} == {202}
    measured = f"{once:,} with exactly one run, p99 {p99:.0f} ms, {rate:.0f} a second"
    work = f"1,000 webhook deliveries from 50 senders, {pace}"
    return Figure(work, measured, "", "All, 500 ms", is_whole and p99 < 500)
