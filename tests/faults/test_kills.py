"""`kill -9` before, during and after the changing steps of a node's whole life.

A seeded sample of the points is taken; with NODEYARD_CHAOS=all, every one.
"""

import os
import random
import re
import signal
from collections import Counter

import pytest

from provisioning.engine.masking import Masker
from tests.faults.site import Gate, assert_no_gap_and_no_repeat
from tests.support import witness
from tests.support.api import changed_steps

TO_PLAIN = ["unredirect-kubelet", "remove-openyurt-labels", "remove-hub"]
CHANGING_STEPS = {
    "join": [
        *("record", "kernel", "containerd-config", "containerd", "install-kubeadm", "install-kubelet"),
        *(
            "kubelet-unit",
            "kubelet-at-boot",
            "create-token",
            "kubeadm-join",
            "delete-token",
            "labels-and-taints",
        ),
    ],
    "convert": [
        *("record", "node-pool", "hub-binary", "hub-unit", "hub-service", "hub-certificate"),
        *("redirect-kubelet", "openyurt-labels"),
    ],
    "revert": ["record", TO_PLAIN[0], "restart-containers", *TO_PLAIN[1:]],
    "reset": ["cordon", "drain", *TO_PLAIN, "kubeadm-reset", "delete-node", "record"],
}
SAMPLE_PER_WORKFLOW = 2


def chosen_points(workflow, mode):
    points = [
        f"{workflow}.{step}.{moment}"
        for step in CHANGING_STEPS[workflow]
        for moment in ("before", "during", "after")
    ]
    if os.environ.get("NODEYARD_CHAOS") == "all":
        return points
    seed = f"{os.environ.get('NODEYARD_CHAOS', '')} {mode} {workflow}"
    return random.Random(seed).sample(points, SAMPLE_PER_WORKFLOW)


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("mode", [pytest.param("embedded", marks=pytest.mark.slow), "production"])
def test_a_node_lives_its_life_through_kills(open_site, cluster, mode):
    site, yard = open_site(mode, LEASE_SECONDS=2)
    api, host, tokens, kills = yard.api, yard.host(kubernetes=None), witness.tokens(cluster), Counter()
    host.sh("sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' /etc/containerd/config.toml")
    host.sh("systemctl disable containerd")
    pool = f"pool-of-{host.name}"

    def survive(workflow, **request):
        points = chosen_points(workflow, mode)
        for point in points:
            site.arm(point, signal.SIGKILL)
        run, kills[workflow] = site.see_through(api, api.start(workflow, host.name, **request))
        assert (site.armed, kills[workflow]) == ([], len(points))
        assert changed_steps(run) == CHANGING_STEPS[workflow]
        assert site.printed(run["id"])
        for step, printed in site.printed(run["id"]).items():
            assert api.log(run["id"], step).count(Masker().text(printed)) == 1, step

    survive("join", cluster="lab", params={"labels": {"node-role.kubernetes.io/worker": ""}})
    witness.assert_plain_node(cluster, host)
    assert witness.tokens(cluster) == tokens
    flags = host.read(witness.FLAGS)

    survive("convert", params={"pool": pool})
    witness.assert_openyurt_node(cluster, host, pool=pool)
    witness.start_pod(cluster, host, "pod")

    survive("revert")
    witness.assert_plain_node(cluster, host)
    assert host.read(witness.FLAGS) == flags

    api.run("convert", host.name)
    survive("reset")
    witness.assert_has_left(cluster, host)

    started = Counter(re.findall(r"Started nodeyard-(\w+-[a-z-]+)-\d+-", host.sh("journalctl --no-pager")))
    assert [name for name in started if name.endswith("-kubeadm-join")]
    assert set(started.values()) == {1}, "a step's command was started twice"
    print(
        f"\n{mode}: survived {kills.total()} kills {dict(kills)}; {len(started)} commands, each started once"
    )


@pytest.mark.slow
def test_with_the_default_lease_a_run_goes_on_within_30_seconds(open_site, cluster):
    site, yard = open_site("embedded")
    api, host = yard.api, yard.host()
    gate, run_id = Gate(host), api.start("join", host.name, cluster="lab")
    gate.reach(api, run_id)

    site.kill(site.server)
    site.revive()
    before = api.log(run_id)
    api.until(run_id, lambda _: api.log(run_id) != before, seconds=30, every=0.5)

    gate.open()
    api.finish(run_id)
    assert gate.ran == ["join"]
    assert_no_gap_and_no_repeat(api.log(run_id, "kubeadm-join"))
    witness.assert_plain_node(cluster, host)
