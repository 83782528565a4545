"""Why a host cannot join."""

from collections.abc import Iterator

from provisioning.errors import Failure
from provisioning.remote import paths, pki
from provisioning.remote.facts import ARCHITECTURES
from provisioning.remote.ssh import ForwardingForbidden
from provisioning.steps import host_setup, membership
from provisioning.steps.cluster_access import split_endpoint
from provisioning.steps.context import Context
from provisioning.steps.departing import other_claimant
from provisioning.steps.host import containerd, packages
from provisioning.steps.join_configuration import Registration
from provisioning.steps.kinds import Inspection, can_be_planned, downloadable
from provisioning.steps.kubelets.base import KUBELET_PORT
from provisioning.steps.kubelets.k3s import K3sKubelet
from provisioning.steps.versions import NEEDED_BY_OLDER_KUBEADM, skew_problems

__all__ = ["KUBELET_PORT", "NEEDED_BY_OLDER_KUBEADM"]

MAX_CLOCK_OFFSET = 300  # new certificates are dated back by five minutes, and no more
JOINING_STEPS = ("kubeadm-join", "k3s-join")


def inspections(registration: Registration) -> list[Inspection]:
    return [identity, name_is_free, api_is_reachable, *of_host(registration)]


def of_host(registration: Registration) -> list[Inspection]:
    """Those that need no cluster yet."""
    own = settings(registration.node_ip)
    runtime = can_be_planned(containerd.programs(), containerd.configuration())
    return [host, packages.can_be_installed, runtime, versions, own, downloadable(*host_setup.binaries())]


def other_cluster(ctx: Context) -> Iterator[Failure]:
    ca = membership.trusted_ca(ctx.facts) or membership.kubelet_of(ctx.facts, ctx.cluster).ca
    if ca and not pki.same_ca(ca, ctx.cluster.ca_certificate):
        server = membership.kubelet_of(ctx.facts).server
        where = f" ({server})" if server else ""
        yield Failure(
            f"{ctx.node} already belongs to another cluster than {ctx.cluster}{where}.",
            "Adopt that cluster and reset the node there first.",
        )


def other_name(ctx: Context) -> Iterator[Failure]:
    name = membership.joined_as(ctx.facts)
    if membership.is_joined(ctx.facts) and name and name != ctx.node.kubernetes_name:
        yield Failure(
            f"{ctx.node} is in {ctx.cluster} as the Node {name}, not as {ctx.node.kubernetes_name}.",
            "Correct its address or its kubernetes_name, or run `adopt`.",
        )


def other_unit(ctx: Context) -> Iterator[Failure]:
    """Nodeyard could neither stop nor restart such an agent."""
    k3s = membership.kubelet_of(ctx.facts, ctx.cluster)
    if not (isinstance(k3s, K3sKubelet) and k3s.is_joined):
        return
    if k3s.runs_under_another_unit or not ctx.facts.units[k3s.unit].exists:
        cause = f"The k3s agent of {ctx.node} is not run by k3s-agent.service."
        yield Failure(cause, "Give its unit that name, or use k3s's own tools on it.")


def identity(ctx: Context) -> Iterator[Failure]:
    """A joined host must be this node of this cluster."""
    yield from list(other_cluster(ctx)) or [*other_name(ctx), *other_unit(ctx)]


def may_be_a_worker(ctx: Context) -> Iterator[Failure]:
    if ctx.facts.has(paths.ETCD_KUBELET_UNIT) or ctx.facts.has(paths.UNFINISHED):
        yield Failure(
            f"{ctx.node} has an etcd member in a static pod, or is half a control plane.",
            "Join it with the role control-plane.",
        )


def name_is_free(ctx: Context) -> Iterator[Failure]:
    name, exists = ctx.node.kubernetes_name, ctx.node_object() is not None
    is_member = membership.is_joined(ctx.facts) and not any(identity(ctx))
    # kubeadm would take over the name of a Node that is not Ready, and its pods with it.
    if other_claimant(ctx) or (exists and not is_member):
        yield Failure(
            f"The node name {name} is already in use in {ctx.cluster}.",
            "Reset the node that has it (with host_gone if it is dead), or choose another kubernetes_name.",
        )
    elif is_member and not exists and not any(map(ctx.has_changed, JOINING_STEPS)):
        yield Failure(
            f"{ctx.node} has joined {ctx.cluster}, but its Node was deleted.", "Reset it, then join."
        )


def machine(ctx: Context) -> Iterator[Failure]:
    """What any host needs, a Node or not."""
    facts, node = ctx.facts, ctx.node
    if not facts.has("/run/systemd/system"):
        yield Failure(f"{node} does not run systemd.", "Use a distribution that does.")
    if facts.architecture not in ARCHITECTURES.values():
        yield Failure(f"{node} is a {facts.architecture} machine.", "Use an amd64 or arm64 one.")
    if abs(facts.clock_offset) > MAX_CLOCK_OFFSET:
        cause = f"The clock of {node} is {abs(facts.clock_offset):.0f} s away from Nodeyard's."
        yield Failure(cause, "Set both by NTP, or the node's certificates will not be valid.")


def host(ctx: Context) -> Iterator[Failure]:
    facts, node = ctx.facts, ctx.node
    yield from machine(ctx)
    if membership.has_foreign_kubelet(facts) and not membership.is_joined(facts):
        yield Failure(
            f"The kubelet's unit on {node} is another installer's, and would ignore kubeadm's flags.",
            "Join it with that installer, or remove the unit and its drop-ins.",
        )
    if KUBELET_PORT in facts.listening and not membership.trusted_ca(facts):
        yield Failure(f"Something on {node} already listens on the kubelet's port, 10250.", "Stop it.")
    if facts.has(paths.API_SERVER_MANIFEST) and not (
        membership.is_joined(facts) or facts.has(paths.UNFINISHED)
    ):
        yield Failure(f"{node} has the static pods of a control plane.", f"Clear {paths.MANIFESTS} first.")


def versions(ctx: Context) -> Iterator[Failure]:
    facts = ctx.facts
    for program in ("kubeadm", "kubelet"):
        if program in facts.programs and program not in facts.versions:
            yield Failure(f"{facts.programs[program]} on {ctx.node} does not run.", "Repair or remove it.")
    # A member's kubeadm has done its work, and may since have fallen behind the cluster.
    judged = {"kubelet"} if membership.is_joined(facts) else {"kubeadm", "kubelet"}
    found = {program: version for program, version in facts.versions.items() if program in judged}
    yield from skew_problems(str(ctx.node), ctx.version, found)


def api_is_reachable(ctx: Context) -> Iterator[Failure]:
    return can_reach(ctx, ctx.cluster.endpoint)


def can_reach(ctx: Context, endpoint: str) -> Iterator[Failure]:
    try:
        ctx.shell.connection.forward(*split_endpoint(endpoint)).close()
    except ForwardingForbidden:
        pass  # cannot be told from here; the join will say
    except (OSError, ValueError):
        cause = f"{ctx.node} cannot connect to the API server at {endpoint}."
        yield Failure(cause, "Check its routes, its name resolution and the firewalls between them.")


def settings(node_ip: str, kubelet_args: dict[str, str] | None = None) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        for address in filter(None, node_ip.split(",")):
            if not ctx.facts.owns(address):
                known = ", ".join(ctx.facts.addresses[:5])
                yield Failure(
                    f"{address} is not an address of {ctx.node}.", f"Set node_ip to one of {known}."
                )

    return inspect
