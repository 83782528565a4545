"""Checking the API server on one control-plane node, instead of through the cluster's endpoint."""

import re
from contextlib import closing, suppress

from nodes.models import Node
from provisioning.engine.step import StepRef, Wait
from provisioning.errors import Failure, Transient, Unreachable
from provisioning.remote.facts import Facts, parse_flags
from provisioning.remote.kube import Kube
from provisioning.remote.tunnel import client_tls
from provisioning.scripts import script
from provisioning.state import static_pods
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base.cluster_access import control_planes_of, dial_through
from provisioning.steps.base.context import Context
from provisioning.steps.base.kinds import WaitUntil

REMEDY = "Read the API server's log in /var/log/pods and `journalctl -u kubelet` on the host, then resume."


def running_flags(ctx: Context, program: str = "kube-apiserver") -> dict[str, str]:
    reading = script("processes", program=program[:15])  # the kernel cuts process names to 15 characters
    words = ctx.shell.read(reading).decode(errors="replace")
    return parse_flags(words.splitlines())


def why_not_ready(ctx: Context) -> str:
    flags, cluster = static_pods.api_server(ctx.facts).flags, ctx.cluster
    port = int(flags.get("secure-port", 6443))
    dial = dial_through(
        ctx, [ctx.node], [("127.0.0.1", port), (flags.get("advertise-address", ctx.node.address), port)]
    )
    with closing(
        Kube(dial, client_tls(cluster.ca_certificate, cluster.admin_certificate), ctx.lease.renew)
    ) as kube:
        try:
            kube.get("/readyz")
        except Unreachable:
            raise
        except Transient as error:
            return error.cause
    return ""


def why_not_ready_on(ctx: Context, node: Node) -> str:
    """Return why a node's API server is not ready, including any problem with its host or a certificate."""
    try:
        with ctx.visiting(node):
            return why_not_ready(ctx)
    except Failure as problem:
        return problem.cause


def wait_until_safe_to_restart(ctx: Context) -> None:
    """Raise Wait if this API server is ready, and other API servers are reachable but none is ready."""
    problems = []
    for other in [other for other in control_planes_of(ctx, ctx.cluster) if other != ctx.node]:
        with suppress(Unreachable), ctx.visiting(other):
            if not (problem := why_not_ready(ctx)):
                return
            problems.append(f"{other}: {problem}")
    if problems and not why_not_ready(ctx):
        raise Wait("another API server to be ready", ctx.timeout, REMEDY, status=" ".join(problems))


def version_on(facts: Facts) -> str:
    """Return the API server's version, from the image in its manifest."""
    match = re.search(r":(v\d+\.\d+\.\d+)", static_pods.api_server(facts).image)
    return match[1] if match else ""


class ApiServerReady(WaitUntil):
    name = "api-server-ready"
    title = "Wait for the API server to be ready"
    what = "the API server to be ready"
    remedy = REMEDY

    def __init__(self, *depends_on: StepRef) -> None:
        self.depends_on = depends_on

    def unmet(self, ctx: Context) -> str:
        return why_not_ready(ctx) or virtual_ip.API.why_not_held(ctx)
