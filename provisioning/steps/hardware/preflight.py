"""Preflight checks for netbooting a machine or controlling its power."""

from collections.abc import Callable, Iterable, Iterator

from nodes.hardware.models import Hardware, Template
from nodes.hardware.occupancy import Occupancy
from nodes.models import Cluster, Node
from nodes.models.hosts import is_live
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.errors import Failure, Transient
from provisioning.remote import tinkerbell_objects as objects
from provisioning.remote.tinkerbell import MACHINE, TEMPLATE
from provisioning.state.objects import addresses_of
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.preflight import Inspection, Preflight
from provisioning.steps.hardware import ownership
from provisioning.steps.hardware.recording import (
    AddNode,
    credential_named,
    kubernetes_name,
    last_cluster_of,
    node_on,
)
from provisioning.tinkerbell import fields


class Inspect(Preflight):
    name = "inspect-machine"
    title = "Check the machine and its stack"

    def check(self, ctx: Context) -> Verdict:
        ctx.tinkerbell.require_api()
        return super().check(ctx)


class WaitForPush(Step):
    """Waits for the push to the stack, so that a machine or template can be used as soon as it is added."""

    name = "pushed"
    title = "Wait for the machine and template to be pushed to the stack"
    makes_changes = False

    def __init__(self, template: str = "") -> None:
        self.template = template

    def check(self, ctx: Context) -> Verdict:
        entries = [*Hardware.objects.filter(pk=ctx.hardware.pk), *Template.objects.filter(name=self.template)]
        unpushed = [entry for entry in entries if not entry.is_pushed]
        if refused := next((entry for entry in unpushed if entry.push_problem), None):
            raise Failure(
                f"{refused} could not be pushed to its stack. {refused.push_problem}", "Then start a new run."
            )
        if unpushed and ctx.planning:
            raise Transient(
                f"{unpushed[0]} has not been pushed to its stack yet.",
                "Check the stack's page for sync problems, then plan again.",
            )
        return Needed(report=f"Wait for {unpushed[0]} to be pushed to its stack.\n") if unpushed else Done()

    def apply(self, ctx: Context) -> None:
        raise Wait(
            "the stack's next sync",
            ctx.timeout,
            "Fix the problem shown on the stack's page, then resume the run.",
        )


class BmcReachable(Step):
    name = "bmc"
    title = "Check that the machine's BMC is reachable"
    makes_changes = False
    repeats_on_resume = True

    def check(self, ctx: Context) -> Verdict:
        name = objects.bmc_of(ownership.find(ctx))
        if not name:
            return Done()
        machine = ctx.tinkerbell.get(MACHINE, name)
        if problem := objects.bmc_problem(machine):
            remedy = (
                "Correct the BMC's address or credentials, wait until its Machine object in the stack "
                "is Contactable, then resume the run."
            )
            raise Failure(f"The BMC of {ctx.hardware} cannot be used: {problem}", remedy)
        return (
            Done()
            if objects.is_true(machine, "Contactable")
            else Needed(report="Wait for Tinkerbell to contact the BMC.\n")
        )

    def apply(self, ctx: Context) -> None:
        raise Wait(
            "Tinkerbell to contact the BMC",
            ctx.timeout,
            "Check that Rufio, Tinkerbell's BMC controller, is running. Then resume the run.",
        )


def is_available(ctx: Context) -> Iterator[Failure]:
    try:
        found = ownership.available(ctx)
    except Failure as problem:
        yield problem
        return
    # The request was checked and confirmed against the inventory, so the stack must have the same machine.
    seen = fields.described(found)
    if (seen["interfaces"], seen["disks"]) != (ctx.hardware.interfaces, ctx.hardware.disks):
        cause = f"The interfaces or disks of {ctx.hardware} have changed in the stack since its last sync."
        yield Failure(cause, "Sync the stack, then start a new run.")


def netboot_problems(hardware: Hardware) -> Iterator[Failure]:
    """Yield the reasons why a machine cannot be netbooted, as far as the inventory shows them."""
    if hardware.is_pending:
        cause = f"{hardware} has been discovered, but not accepted yet."
        yield Failure(cause, "Accept it on its page, or with `nodeyard accept`.")
    elif not hardware.boot_interface:
        yield Failure(
            f"{hardware} has no interface with both a MAC address and an IP address.",
            "Add such an interface to the machine.",
        )
    for duplicate in hardware.duplicates():
        yield Failure(
            f"{hardware} is not unique: {duplicate}", "Give each machine its own MAC and IP addresses."
        )


def data_problems(hardware: Hardware, cluster: Cluster | None) -> Iterator[Failure]:
    last = last_cluster_of(hardware.node)
    name, cluster_id = (last.name, last.pk) if last else (hardware.data_of, hardware.data_of_cluster_id)
    if name and not (cluster and cluster_id == cluster.pk):
        first = (
            "`deprovision` with `wipe`"
            if hardware.node_id or hardware.installed_at
            else "`wipe` on all of its disks"
        )
        yield Failure(
            f"The disks of {hardware} still hold data of another cluster, {name}.",
            f"Run {first} first. If {cluster} may have that data, set `keep_data`.",
        )


def before_netboot(*more: Callable[[Hardware], Iterable[Failure]], confirmed: bool) -> Inspect:
    """Return the checks for netbooting a machine that runs no live node."""
    return Inspect(
        is_available,
        of_inventory(netboot_problems, *more),
        is_idle(confirmed=confirmed),
        has_not_become_live(resets=False),
    )


def of_inventory(*checks: Callable[[Hardware], Iterable[Failure]]) -> Inspection:
    """Repeat the checks of the request, because a plan or a scheduled run may be old."""
    return lambda ctx: [problem for check in checks for problem in check(ctx.hardware)]


def can_be_installed(template: str, credential: str, *, keep_data: bool) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        yield from () if keep_data else data_problems(ctx.hardware, ctx.cluster)
        credential_named(credential)
        if ctx.has_succeeded(AddNode) and ctx.hardware.node is None:
            yield Failure(
                "The node that this run added to the inventory has been deleted.", "Start a new run."
            )
        if template and not ctx.tinkerbell.get(TEMPLATE, template):
            yield Failure(
                f"The stack has no Template named {template}.",
                "Restore the Template in the stack, or choose another template.",
            )

    return inspect


def confirm_remedy(hardware: Hardware) -> str:
    return f"To take it out of service anyway, put {hardware} in the confirm parameter."


def is_idle(*, confirmed: bool, apart_from_its_node: bool = False) -> Inspection:
    """Check again whether the machine needs a confirmation, because a plan or a scheduled run may be old."""

    def inspect(ctx: Context) -> Iterator[Failure]:
        excused = ctx.hardware.node if apart_from_its_node else None
        if not confirmed and (danger := Occupancy().reason_to_confirm(ctx.hardware, excused)):
            yield Failure(danger, confirm_remedy(ctx.hardware))

    return inspect


def has_not_become_live(*, resets: bool, by_address: bool = True) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        node = Occupancy().node_on(ctx.hardware) if by_address else ctx.hardware.node
        if node and is_live(node) and not (resets and node == ctx.run.node):
            yield Failure(f"{node} has become a live node since this run was requested.", "Start a new run.")

    return inspect


def is_not_an_unknown_node(*, confirmed: bool, resets: bool) -> Inspection:
    """Check the machine's name and addresses against the cluster's Nodes, including unknown ones."""

    def inspect(ctx: Context) -> Iterator[Failure]:
        name, ips = kubernetes_name(ctx), {one.get("ip") for one in ctx.hardware.interfaces}
        others = Node.objects.filter(cluster=ctx.cluster).exclude(pk=node.pk if (node := node_on(ctx)) else 0)
        elsewhere = set(others.filter(hardware__isnull=False).values_list("kubernetes_name", flat=True))
        listed = {objects.name_of(one): one for one in ctx.kube.list("/api/v1/nodes")}
        if others.filter(kubernetes_name=name).exists() or (name in listed and not resets):
            remedy = (
                "If that node is this machine, run `adopt`. "
                "Otherwise, give one of the two machines another hostname."
            )
            yield Failure(f"The node name {name} is already in use in {ctx.cluster}.", remedy)
        for other, found in listed.items():
            addresses = set(addresses_of(found, "InternalIP", "ExternalIP"))
            if addresses & ips and other != name and other not in elsewhere and not confirmed:
                cause = f"{ctx.hardware} has the address of the Node {other} in {ctx.cluster}."
                yield Failure(
                    cause, f"Run `adopt`, so that the Node is drained first. {confirm_remedy(ctx.hardware)}"
                )

    return inspect
