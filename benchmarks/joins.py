"""Joins of lab hosts, from the request until the API server calls each Ready."""

import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median, median_low

from benchmarks import rivals
from benchmarks.figures import Figure, timed
from benchmarks.slow_link import slow_link
from benchmarks.stage import SETTLE_SECONDS, Stage, stage
from tests.lab import Host
from tests.support.writer import Writer

SINGLE_JOINS = 3  # one varies by a second, so the median of these is taken


def _by_nodeyard(on: Stage, count: int) -> float:
    def once() -> float:
        with on.hosts(count) as hosts:
            return on.join(hosts)

    return median(once() for _ in range(SINGLE_JOINS if count == 1 else 1))


def _by_rival(on: Stage, count: int, rival: Callable[[Stage, list[Host]], rivals.Commands]) -> float:
    def once() -> float:
        with on.hosts(count) as hosts:
            commands, processes = rival(on, hosts), []
            time.sleep(1)
            seconds = on.until_ready(hosts, lambda: processes.extend(rivals.start(commands)))
            rivals.finish(processes)
            return seconds

    return median(once() for _ in range(SINGLE_JOINS if count == 1 else 1))


def beside_the_floor(folder: Path) -> Iterator[Figure]:
    with stage(folder) as on:
        for count in (1, 10, 25):
            floor, ours = _by_rival(on, count, rivals.bare_ssh), _by_nodeyard(on, count)
            measured = f"{ours:.1f} s, {ours / floor:.2f} times"
            work = f"Join {count} host{'s' * (count > 1)}"
            yield Figure(
                work, measured, f"`ssh` and `kubeadm join`: {floor:.1f} s", "1.3 times", ours <= 1.3 * floor
            )


def beside_rivals(folder: Path) -> Iterator[Figure]:
    with stage(folder) as on:
        ours = _by_nodeyard(on, 10)
        for name, rival, factor in (("Ansible", rivals.ansible, 2.4), ("pyinfra", rivals.pyinfra, 1)):
            theirs = _by_rival(on, 10, rival)
            measured, target = f"{ours:.1f} s, {theirs / ours:.2f} times as fast", f"{factor} times as fast"
            yield Figure(
                "Join 10 hosts", measured, f"{name}: {theirs:.1f} s", target, theirs >= factor * ours
            )


def without_a_change(folder: Path) -> Iterator[Figure]:
    with stage(folder) as on, on.hosts(25) as hosts:
        on.join(hosts)
        playbook = rivals.ansible(on, hosts)
        _, theirs = (timed(lambda: rivals.finish(rivals.start(playbook))) for _ in range(2))
        for work, plan in (("Plan a join", True), ("Repeat a join", False)):
            time.sleep(SETTLE_SECONDS)
            ours = on.finish(on.start("join", hosts, plan=plan))
            measured = f"{ours:.1f} s, {theirs / ours:.1f} times as fast"
            baseline = f"Ansible again: {theirs:.1f} s"
            yield Figure(f"{work} of 25 hosts", measured, baseline, "10 times as fast", theirs >= 10 * ours)


def over_a_slow_link(folder: Path) -> Iterator[Figure]:
    def once(round_trip: float) -> tuple[float, int]:
        with on.hosts(1) as (host,), slow_link((host.address, 22), round_trip) as link:
            on.api.change("nodes", host.name, address="127.0.0.1", port=link.port)
            return on.join([host]), link.crossings // 2

    with stage(folder) as on:
        (near, _), (far, trips) = (median_low(once(delay) for _ in range(SINGLE_JOINS)) for delay in (0, 0.1))
        measured = f"{far:.1f} s, with {trips} round trips"
        yield Figure(
            "Join a host 100 ms away", measured, f"No delay: {near:.1f} s", "3 s more", far - near <= 3
        )


def into_a_large_cluster(folder: Path) -> Iterator[Figure]:
    with stage(folder) as on:
        _by_nodeyard(on, 1)  # so that neither figure has the server's first join in it
        small = _by_nodeyard(on, 1)
        client = Writer.of(on.cluster.control_plane, on.cluster.endpoint).client()
        for number in range(998):
            status, answer = client.ask(
                "POST", "/api/v1/nodes", json.dumps({"metadata": {"name": f"paper-{number}"}})
            )
            assert status == 201, answer
        time.sleep(150)  # the controller manager taints each of them, at its own pace
        large = _by_nodeyard(on, 1)
        work = "Join a host to 1,000 Nodes"
        yield Figure(work, f"{large:.1f} s", f"To 2 Nodes: {small:.1f} s", "10% more", large <= 1.1 * small)
