"""Joins of lab hosts, from the request until each has run a pod."""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import TypeVar

from benchmarks import rivals
from benchmarks.figures import Figure, timed
from benchmarks.slow_link import slow_link
from benchmarks.stage import SETTLE_SECONDS, Stage, stage
from tests.lab import Host
from tests.lab.mirror import Mirror
from tests.support.writer import Writer

Measure = TypeVar("Measure", float, tuple[float, int])


def _medians(hosts: int, *ways: Callable[[], Measure]) -> list[Measure]:
    """They take turns, since a shared machine's speed drifts. A single join is short, and varies most."""
    rounds = [[way() for way in ways] for _ in range(5 if hosts == 1 else 3)]
    return [median_low(its) for its in zip(*rounds, strict=True)]


def _by_nodeyard(on: Stage, count: int) -> float:
    with on.hosts(count) as hosts:
        return on.join(hosts)


def _by_rival(on: Stage, count: int, rival: Callable[[Stage, list[Host]], rivals.Commands]) -> float:
    with on.hosts(count) as hosts:
        return _timed_rival(on, hosts, rival(on, hosts))


def _timed_rival(on: Stage, hosts: list[Host], commands: rivals.Commands) -> float:
    processes = []
    time.sleep(1)
    seconds = on.until_pods_run(hosts, lambda: processes.extend(rivals.start(commands)), starts_pods=True)
    rivals.finish(processes)
    return seconds


def beside_the_floor(folder: Path) -> Iterator[Figure]:
    with stage(folder) as on:
        for count in (1, 10, 25):
            floor, ours = _medians(
                count, partial(_by_rival, on, count, rivals.bare_ssh), partial(_by_nodeyard, on, count)
            )
            measured = f"{ours:.1f} s, {ours / floor:.2f} times"
            work = f"Join {count} host{'s' * (count > 1)}"
            yield Figure(
                work, measured, f"`ssh` and `kubeadm join`: {floor:.1f} s", "1.2 times", ours <= 1.2 * floor
            )


def beside_rivals(folder: Path) -> Iterator[Figure]:
    with stage(folder) as on:
        others = (partial(_by_rival, on, 10, rival) for rival in (rivals.ansible, rivals.pyinfra))
        ours, ansible, pyinfra = _medians(10, partial(_by_nodeyard, on, 10), *others)
    for name, theirs, factor, target in (
        ("Ansible", ansible, 2.4, "2.4 times as fast"),
        ("pyinfra", pyinfra, 1, "Faster"),
    ):
        measured = f"{ours:.1f} s, {theirs / ours:.2f} times as fast"
        yield Figure("Join 10 hosts", measured, f"{name}: {theirs:.1f} s", target, theirs >= factor * ours)


def without_a_change(folder: Path) -> Iterator[Figure]:
    with stage(folder) as on, on.hosts(25) as hosts:
        on.join(hosts)
        playbook = rivals.ansible(on, hosts)
        _, theirs = (timed(lambda: rivals.finish(rivals.start(playbook))) for _ in range(2))
        for work, workflow, plan in (
            ("Plan a join", "join", True),
            ("Repeat a join", "join", False),
            ("A check", "check", False),
        ):
            time.sleep(SETTLE_SECONDS)
            ours = on.finish(on.start(workflow, hosts, plan=plan))
            measured = f"{ours:.1f} s, {theirs / ours:.1f} times as fast"
            baseline = f"Ansible again: {theirs:.1f} s"
            yield Figure(f"{work} of 25 hosts", measured, baseline, "12 times as fast", theirs >= 12 * ours)


def over_a_slow_link(folder: Path) -> Iterator[Figure]:
    def once(round_trip: float) -> tuple[float, int]:
        with on.hosts(1) as (host,), slow_link((host.address, 22), round_trip) as link:
            on.api.change("nodes", host.name, address="127.0.0.1", port=link.port)
            return on.join([host]), link.crossings // 2

    with stage(folder) as on:
        (near, _), (far, trips) = _medians(1, partial(once, 0), partial(once, 0.1))
        measured = f"{far:.1f} s, with {trips} round trips"
        yield Figure(
            "Join a host 100 ms away", measured, f"No delay: {near:.1f} s", "3 s more", far - near <= 3
        )


def over_a_thin_link(folder: Path) -> Iterator[Figure]:
    """The host has containerd, but neither kubeadm nor the kubelet."""

    def once(by_nodeyard: bool) -> tuple[float, int]:
        with on.hosts(1, kubernetes=None) as hosts, slow_link((hosts[0].address, 22), 0.1, 10e6) as link:
            if by_nodeyard:
                on.api.change("nodes", hosts[0].name, address="127.0.0.1", port=link.port)
                return on.join(hosts), link.bytes_carried
            return _timed_rival(on, hosts, rivals.tar_and_ssh(on, hosts[0], link.port)), link.bytes_carried

    with Mirror() as mirror, stage(folder, MIRROR_URL=mirror.url) as on:
        mirror.add_kubernetes()
        (floor, floor_bytes), (ours, our_bytes) = _medians(0, partial(once, False), partial(once, True))
    yield Figure(
        "Install and join a bare host over 10 Mbit/s, 100 ms away",
        f"{ours:.1f} s, {ours / floor:.2f} times; "
        f"{our_bytes / 1e6:.1f} MB, {our_bytes / floor_bytes:.2f} times",
        f"`tar`, `gzip`, `ssh` and `kubeadm join`: {floor:.1f} s, {floor_bytes / 1e6:.1f} MB",
        "1.2 times the time and the bytes",
        ours <= 1.2 * floor and our_bytes <= 1.2 * floor_bytes,
    )


def into_a_large_cluster(folder: Path) -> Iterator[Figure]:
    with stage(folder) as on:
        (small,) = _medians(1, partial(_by_nodeyard, on, 1))
        client = Writer.of(on.cluster.control_plane, on.cluster.endpoint).client()
        for number in range(998):
            status, answer = client.ask(
                "POST", "/api/v1/nodes", json.dumps({"metadata": {"name": f"paper-{number}"}})
            )
            assert status == 201, answer
        time.sleep(150)  # the controller manager taints each of them, at its own pace
        (large,) = _medians(1, partial(_by_nodeyard, on, 1))
        work = "Join a host to 1,000 Nodes"
        yield Figure(work, f"{large:.1f} s", f"To 2 Nodes: {small:.1f} s", "10% more", large <= 1.1 * small)
