"""The checks on a whole cluster that run before an upgrade changes anything."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nodes import releases
from nodes.models import Mode, Node
from provisioning.engine.changes import Change
from provisioning.engine.masking import mask_secret_settings
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.scripts import script
from provisioning.state import kube_proxy, membership
from provisioning.state.layout import ClusterLayout
from provisioning.state.objects import is_control_plane, is_ready, node_info
from provisioning.state.versions import KUBELET_MAY_LAG, minor, numbers
from provisioning.steps.api_server import readiness
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.etcd import health, programs, topology
from provisioning.steps.upgrade import etcd

EDIT = re.compile(r"(?m)^(?:--- /|[-+] ).*\n")
# Not an edit: kubeadm derives this from the default timeout with which Nodeyard creates a control-plane node.
OWN_STARTUP_PROBE = "-      failureThreshold: 30\n+      failureThreshold: 24\n"
OPENYURT_CHECK = "OpenYurtVersion"


def version_problem(current: str, wanted: str) -> Failure | None:
    if numbers(wanted) < numbers(current):
        return Failure(
            f"Version {wanted} is older than the current version, {current}.",
            "Choose a later version. Nodeyard does not downgrade.",
        )
    if numbers(wanted)[:2] > (numbers(current)[0], minor(current) + 1):
        return Failure(
            f"An upgrade from {current} to {wanted} would skip a minor version.",
            f"Upgrade to v1.{minor(current) + 1} first.",
        )
    return None


@dataclass(frozen=True)
class Upgrade:
    version: str
    etcd_version: str  # empty unless Nodeyard upgrades etcd itself
    layout: ClusterLayout
    control_planes: Sequence[Node]
    ignored: Sequence[str]

    @property
    def inspections(self) -> list[Inspection]:
        unchanged = [topology.layout_is(self.layout), topology.control_planes_are(self.control_planes)]
        return [*unchanged, self.is_kubeadms, self.skew, self.etcd, self.openyurt]

    def api_servers(self, ctx: Context) -> dict[str, str]:
        return {node.name: readiness.version_on(ctx.facts_of(node)) for node in self.control_planes}

    def is_kubeadms(self, ctx: Context) -> Iterator[Failure]:
        if server := kube_proxy.local_server(ctx.kube, ctx.cluster.endpoint):
            cause = (
                f"kube-proxy uses a proxy at {server}, and kubeadm would point it at {ctx.cluster.endpoint}."
            )
            yield Failure(cause, membership.take_over(ctx.cluster))

    def skew(self, ctx: Context) -> Iterator[Failure]:
        for name, current in self.api_servers(ctx).items():
            if not current:
                yield Failure(
                    f"The API server's manifest on {name} is missing, or its image has no version.",
                    f"Put the manifest back, or run `reset` on {name} with role set to control-plane.",
                )
            elif problem := version_problem(current, self.version):
                yield Failure(f"The API server on {name} cannot be upgraded. {problem.cause}", problem.remedy)
        planned = ctx.cluster.nodes.filter(pk__in=[node.pk for node in self.control_planes])
        known = set(planned.values_list("kubernetes_name", flat=True))
        for node in ctx.kube.list("/api/v1/nodes"):
            name, kubelet = node["metadata"]["name"], node_info(node, "kubeletVersion")
            if is_control_plane(node) and name not in known:
                yield Failure(f"The control-plane node {name} is not in the inventory.", "Run `adopt` first.")
            elif is_control_plane(node) and not is_ready(node):
                yield Failure(
                    f"The control-plane node {name} is not Ready.",
                    "Fix that node first, or remove it from the cluster with `reset`.",
                )
            if kubelet and minor(kubelet) < minor(self.version) - KUBELET_MAY_LAG:
                cause = (
                    f"The kubelet on {name} is {kubelet}, which is too old for a {self.version} API server."
                )
                yield Failure(cause, f"Upgrade that node to {ctx.cluster.version} first.")

    def etcd(self, ctx: Context) -> Iterator[Failure]:
        now = health.read(ctx.etcd)
        yield from topology.survey(ctx, now).disagreements()
        for member in (one for one in now.members if not now.is_healthy(one)):
            yield Failure(now.problem_of(member), "Fix that member first. `etcd-health` shows its state.")
        versions = [status.version for status in now.statuses.values()]
        oldest, least = min(versions, key=numbers), programs.oldest_for(self.version)
        if self.etcd_version:
            yield from etcd.version_problems(self.etcd_version, versions)
        elif self.layout.is_stacked:
            local = (kubeadm_config.read(ctx.kube).get("etcd") or {}).get("local") or {}
            yield from etcd.stacked_problems(self.version, oldest, str(local.get("imageTag") or ""))
        elif numbers(oldest) < numbers(least):
            yield Failure(
                f"Kubernetes {self.version} needs etcd {least} or later, but a member runs {oldest}.",
                "If another installer's service runs etcd, run `take-over` first. For a static pod, run "
                "`etcd-migrate`. Then start a new upgrade.",
            )

    def openyurt(self, ctx: Context) -> Iterator[Failure]:
        hub, wanted = ctx.cluster.yurthub_version, minor(self.version)
        is_beyond = wanted > max(
            releases.OPENYURT_SUPPORTS.get(numbers(hub)[:2], wanted), minor(ctx.cluster.version)
        )
        if (
            is_beyond
            and OPENYURT_CHECK not in self.ignored
            and ctx.cluster.nodes.exclude(mode=Mode.PLAIN).exists()
        ):
            yield Failure(
                f"OpenYurt {hub} supports Kubernetes only up to "
                f"v1.{releases.OPENYURT_SUPPORTS[numbers(hub)[:2]]}.",
                f"Upgrade OpenYurt first, or add {OPENYURT_CHECK} to ignore_preflight_errors.",
            )


class UpgradeIsNeeded(Step):
    """Tells `SnapshotBefore` whether the upgrade has anything to do. It is never a step of a run."""

    name = "upgrade"

    def __init__(self, upgrade: Upgrade) -> None:
        self.upgrade = upgrade

    def check(self, ctx: Context) -> Verdict:
        wanted = self.upgrade.etcd_version
        members = health.read(ctx.etcd).statuses.values() if wanted else ()
        moves = set(self.upgrade.api_servers(ctx).values()) != {self.upgrade.version}
        return Needed() if moves or any(one.version != wanted for one in members) else Done()


def edits_in(output: str) -> str:
    """Return the edits that `kubeadm upgrade diff` shows. It prints the files in a random order."""
    files = re.split(r"(?m)^(?=--- /)", "".join(EDIT.findall(output)).replace(OWN_STARTUP_PROBE, ""))
    return "".join(sorted(one for one in map(_without_moved_flags, files) if one.count("\n") > 1))


def _without_moved_flags(diff: str) -> str:
    """Each release of kubeadm orders extra arguments in its own way."""
    lines = diff.splitlines(keepends=True)
    removed, added = (
        {line[1:] for line in lines if re.match(rf"{sign} +- --", line)} for sign in ("-", r"\+")
    )
    return "".join(line for line in lines if line[1:] not in removed & added)


def _lost_edits(node: str, diff: str) -> Change:
    says, shown = "On {target}, kubeadm overwrites these edits:\n{note}", mask_secret_settings(diff)
    return Change("overwrite-manifests", node, diff, says=says, note=shown, destructive=True, incidental=True)


class ListSideEffects(Step):
    name = "outlook"
    title = "List skipped nodes and overwritten settings"
    makes_changes = False

    def __init__(self, upgrade: Upgrade) -> None:
        self.upgrade = upgrade

    def check(self, ctx: Context) -> Verdict:
        version, edits = self.upgrade.version, dict(self._edits(ctx))
        batch = ctx.cluster.nodes.filter(runs__parent=ctx.run.parent_id)
        upgraded = set(batch.values_list("kubernetes_name", flat=True))
        lines = [
            f"{node['metadata']['name']} stays at {kubelet}, which the version skew policy allows.\n"
            for node in ctx.kube.list("/api/v1/nodes")
            if node["metadata"]["name"] not in upgraded
            and numbers(kubelet := node_info(node, "kubeletVersion")) < numbers(version)
        ] or [f"All Nodes are upgraded to {version}.\n"]

        if edits and self.upgrade.layout.is_stacked:
            lines.append("kubeadm also rewrites etcd.yaml, but cannot show the differences in advance.\n")
        groups = {
            "differ from kubeadm-config": [name for name, diff in edits.items() if diff],
            "could not be compared with kubeadm-config": [
                name for name, diff in edits.items() if diff is None
            ],
        }
        warning = "".join(
            f"The static pod manifests on {', '.join(names)} {how}. "
            for how, names in groups.items()
            if names
        )
        return Done(
            warning and f"{warning}To keep your edits, put them into kubeadm-config or into `patches`.",
            "".join(lines),
            [_lost_edits(name, diff) for name, diff in edits.items() if diff],
        )

    def _edits(self, ctx: Context) -> Iterator[tuple[str, str | None]]:
        """Yield the manual edits to each node's manifests, or None if kubeadm cannot compare them."""
        for node in self.upgrade.control_planes:
            with ctx.visiting(node):
                if (current := readiness.version_on(ctx.facts)) != self.upgrade.version:
                    result = ctx.shell.run(script("kubeadm-diff", version=current))
                    yield (
                        node.name,
                        None if result.status else edits_in(result.output.decode(errors="replace")),
                    )
