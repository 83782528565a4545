"""Keeping a colocated etcd member running while its control-plane node is reset.

kubeadm treats such a member as external, but it runs as a static pod that `kubeadm reset` would destroy.
Between the reset and the next join, a standalone kubelet runs that pod.
"""

import json
import re
from collections.abc import Sequence

import yaml

from nodes.validators import ARGUMENT_VALUE
from provisioning.engine.step import Verdict, needs
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.sections import read_files
from provisioning.remote.shell import Script
from provisioning.scripts import script, unit_file
from provisioning.steps.base.changes import delete_files
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import write_secrets
from provisioning.steps.etcd.member_setup import MemberSetup

FILES = (paths.ETCD_KUBELET_UNIT, paths.ETCD_KUBELET_CONFIG)
KEPT_FLAGS = (
    "cgroup-driver",
    "container-runtime-endpoint",
    "fail-swap-on",
    "node-ip",
    "resolv-conf",
    "root-dir",
)
STANDALONE_CONFIG = {
    "enableServer": False,  # with no server, the next two settings expose nothing
    "authentication": {"anonymous": {"enabled": False}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "readOnlyPort": 0,
    "rotateCertificates": False,
    "serverTLSBootstrap": False,
}


def paths_of(kept: Sequence[MemberSetup]) -> list[str]:
    return [path for one in kept for path in (one.manifest, one.data_dir, one.wal_dir, *one.files) if path]


def reset_around(ctx: Context, kept: Sequence[MemberSetup]) -> Script:
    reset = script("reset-around-etcd", kept="\n".join(paths_of(kept)))
    current = read_files(ctx.shell, [paths.KUBELET_CONFIG]).get(paths.KUBELET_CONFIG)
    if current is None:
        if all(map(ctx.facts.has, FILES)):
            return reset
        raise Failure(
            f"{ctx.node} has no {paths.KUBELET_CONFIG}.",
            "Put the file back. The standalone kubelet that keeps etcd running needs it.",
        )
    # With the same node name, the standalone kubelet sees the same pod and leaves its container running.
    flags = {"hostname-override": ctx.node.kubernetes_name} | {
        name: value
        for name, value in ctx.facts.kubelet_flags.items()
        if name in KEPT_FLAGS and re.fullmatch(ARGUMENT_VALUE, value)
    }
    unit = unit_file(
        "etcd-kubelet.service",
        kubelet=ctx.facts.programs.get("kubelet", "/usr/bin/kubelet"),
        flags=" ".join(f"--{name}={value}" for name, value in flags.items()),
    )
    config = json.dumps(yaml.safe_load(current) | STANDALONE_CONFIG, indent=2)
    return write_secrets({paths.ETCD_KUBELET_CONFIG: config, paths.ETCD_KUBELET_UNIT: unit}) + reset


class RemoveStandaloneKubelet(Step):
    name = "remove-etcd-kubelet"
    title = "Remove any standalone kubelet that kept etcd running"
    irreversible = True

    def check(self, ctx: Context) -> Verdict:
        return needs(delete_files(filter(ctx.facts.has, FILES)))

    def apply(self, ctx: Context) -> None:
        ctx.run_command(script("remove-units", units="etcd-kubelet", paths=" ".join(FILES)))
