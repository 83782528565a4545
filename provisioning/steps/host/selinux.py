"""Checking that a host's SELinux policy lets the kubelet start."""

import re
from collections.abc import Iterator

from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.scripts import script
from provisioning.state import membership
from provisioning.steps.base.context import Context

# The RHEL family's policy, `targeted`, leaves the kubelet unconfined.
DEBIANS_POLICY = re.compile(r"(?m)^SELINUXTYPE=default\b")


def lets_kubelet_start(ctx: Context) -> Iterator[Failure]:
    facts = ctx.facts
    is_enforcing = facts.files.get(paths.SELINUX_ENFORCE, "").strip() == "1"
    is_debians = DEBIANS_POLICY.search(facts.files.get(paths.SELINUX_CONFIG, ""))
    if not (is_enforcing and is_debians) or membership.is_joined(facts):
        return
    kubelet = facts.programs.get("kubelet", "/usr/bin/kubelet")
    labels = ctx.shell.read(script("selinux", kubelet=kubelet, folder=paths.KUBELET_FOLDER))
    if b":kubelet_exec_t:" in labels and b":container_var_lib_t:" not in labels:
        yield Failure(
            f"{ctx.node} enforces Debian's SELinux policy, "
            "which would not let the kubelet read its configuration.",
            f"Run `setenforce 0`, and set SELINUX=permissive in {paths.SELINUX_CONFIG}.",
        )
