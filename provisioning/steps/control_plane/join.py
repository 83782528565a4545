"""Joining a host as a control-plane node."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.etcd import Member
from provisioning.remote.sections import read_files
from provisioning.snapshots.saved_files import SHARED
from provisioning.state import membership, static_pods
from provisioning.state.layout import ClusterLayout
from provisioning.state.registration import Registration
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.api_server.readiness import ApiServerReady
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.changes import delete_files, write_file
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import write_secrets
from provisioning.steps.base.kinds import WaitUntil
from provisioning.steps.control_plane import colocated_etcd, reset
from provisioning.steps.etcd import health, member_setup, topology
from provisioning.steps.etcd.health import Health
from provisioning.steps.etcd.members import DropLearner, RemoveMember
from provisioning.steps.etcd.quorum import MemberChange
from provisioning.steps.etcd.snapshots import SnapshotBefore, with_snapshot
from provisioning.steps.host import addresses
from provisioning.steps.kubeadm import join
from provisioning.steps.kubeadm.host_registration import for_host
from provisioning.steps.kubeadm.join import KUBELET_CERTIFICATES, LEFT_OVER, WRITE_CA, KubeadmJoin, ca_copies
from provisioning.steps.kubeadm.join_configuration import join_configuration
from provisioning.steps.node.own_node import find_own_node

ENCRYPTION = "encryption-provider-config"
SHARED_IF_STACKED = ("etcd/ca.crt", "etcd/ca.key")


def steps(registration: Registration, layout: ClusterLayout, *, is_new_cluster: bool = False) -> list[Step]:
    kubeadm, stacked = JoinControlPlane(registration, layout), layout.is_stacked
    guarded = stacked and not is_new_cluster
    return [
        *(with_snapshot(RemoveStaleMember(stale_member)) if guarded else []),
        *([SnapshotBefore(kubeadm)] if guarded else []),
        *join.steps(registration, [kubeadm, *([DropLearner(kubeadm)] if stacked else [])]),
        *([] if stacked or is_new_cluster else [colocated_etcd.RemoveStandaloneKubelet()]),
        *([MemberIsVoting()] if stacked else []),
        ApiServerReady(kubeadm),
        *virtual_ip.API.steps(layout.virtual_ip),
    ]


class RemoveStaleMember(RemoveMember):
    name = "remove-stale-member"


def stale_member(ctx: Context, now: Health) -> Member | None:
    """Return an unhealthy member left from this host's previous join, which would make kubeadm fail."""
    if membership.is_joined(ctx.facts) or ctx.facts.has(paths.UNFINISHED):
        return None
    member = topology.member_on(ctx, now)
    return None if member is None or now.is_healthy(member) else member


def change(ctx: Context, now: Health, *, stacked: bool) -> MemberChange:
    if not stacked:
        return MemberChange()
    stale, own = stale_member(ctx, now), topology.member_on(ctx, now)
    own = None if own == stale else own
    return MemberChange(stale, joining=own is None or own.is_learner, existing_learner=own)


def shared_files(ctx: Context) -> list[str]:
    """Return the files that all control-plane nodes share.

    They are copied over SSH instead of through kubeadm's Secret, which could expire during the join.
    """
    stored = kubeadm_config.read(ctx.kube)
    external = kubeadm_config.external_etcd(stored)
    files = [f"{paths.PKI}/{name}" for name in (*SHARED, *(() if external else SHARED_IF_STACKED))]
    files += [external.get(key, "") for key in ("caFile", "certFile", "keyFile")]
    pod = static_pods.api_server(ctx.facts_of(ctx.etcd.through))
    # After `take-over`, the peer's manifest may still name the file by the former installer's path.
    in_folder = dict(kubeadm_config.extra_arguments(stored.get("apiServer"))).get(ENCRYPTION, "")
    is_in_folder = in_folder.startswith(f"{paths.PKI}/")
    files.append(in_folder if is_in_folder else pod.on_host(pod.flags.get(ENCRYPTION, "")))
    return list(dict.fromkeys(filter(None, files)))


def read_shared_files(ctx: Context) -> dict[str, str]:
    wanted, peer = shared_files(ctx), ctx.etcd.through
    files = read_files(ctx.hosts.shell(peer), wanted)
    if missing := [path for path in wanted if path not in files]:
        raise Failure(
            f"{peer} lacks {', '.join(missing)}, which a new control-plane node needs.",
            f"Put the missing files on {peer}. "
            "If the CA's key is kept elsewhere, join the node by hand and run `adopt`.",
        )
    return files


class JoinControlPlane(KubeadmJoin):
    title = "Join the cluster as a control-plane node"

    def __init__(self, registration: Registration, layout: ClusterLayout) -> None:
        super().__init__(registration)
        self.layout, self.stacked = layout, layout.is_stacked

    def check(self, ctx: Context) -> Verdict:
        if membership.has_finished_joining(ctx.facts):
            return Done()
        if self._is_voting_member(ctx):
            says = "Finish an interrupted join: label and taint the Node as control-plane."
            return Needed([Change("finish-join", says=says)])
        changes = delete_files(self._leftovers(ctx), LEFT_OVER)
        copies = self._to_copy(ctx, shared_files(ctx))
        changes += [write_file(path, "Copy {target} from another control-plane node") for path in copies]
        changes += [write_file(path, WRITE_CA) for path in ca_copies(ctx)]
        changes += [Change("add-etcd-member", says="Add an etcd member, first as a learner")] * self.stacked
        return Needed([*changes, *self._join_changes(ctx)])

    def apply(self, ctx: Context) -> None:
        ctx.save(address=addresses.peer_address(ctx, self.registration.node_ip))
        if self._is_voting_member(ctx):
            finish = self._script(ctx, "kubeadm-finish-join", unfinished=paths.UNFINISHED)
            ctx.run_command(finish, seconds=ctx.timeout + 60)
            return
        files = read_shared_files(ctx)
        # If the manifests exist, kubeadm's checks have already passed, and would fail on those manifests.
        is_resuming = ctx.facts.has(paths.UNFINISHED) and ctx.facts.has(paths.API_SERVER_MANIFEST)
        if is_resuming and (node := find_own_node(ctx)):
            ctx.kube.delete(ctx.node_path, node)  # kubeadm refuses to reuse the name of a Ready Node
        kubeadm = self._script(
            ctx,
            "kubeadm-join-control-plane",
            unfinished=paths.UNFINISHED,
            leftovers=" ".join(self._leftovers(ctx)),
            skip="preflight,check-etcd" if is_resuming else "",
        )
        copy = write_secrets({path: files[path] for path in self._to_copy(ctx, list(files))} | ca_copies(ctx))
        ctx.run_command(copy + kubeadm, seconds=5 * ctx.timeout + 600)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return reset.steps_to_undo_join(self.layout)

    def _is_voting_member(self, ctx: Context) -> bool:
        """Return whether the member already votes. A full join would then try to promote it, and time out."""
        if not (self.stacked and membership.is_joined(ctx.facts) and ctx.node_object()):
            return False
        member = topology.member_on(ctx, health.read(ctx.etcd))
        return member is not None and not member.is_learner

    def _to_copy(self, ctx: Context, files: list[str]) -> list[str]:
        """Return the files to copy, leaving out any that an etcd member on this host uses."""
        etcd_files = (
            set()
            if self.stacked
            else {path for _, found in member_setup.on_host(ctx) for path in found.files}
        )
        return [path for path in files if path not in etcd_files]

    def _leftovers(self, ctx: Context) -> list[str]:
        left = [paths.BOOTSTRAP_KUBECONFIG, paths.KUBELET_KUBECONFIG, *KUBELET_CERTIFICATES]
        if (
            self.stacked
            and ctx.facts.has(paths.UNFINISHED)
            and not topology.member_on(ctx, health.read(ctx.etcd))
        ):
            # These belong to a learner that has been removed.
            left += [reset.STACKED_MANIFEST, f"{paths.STACKED_ETCD_DATA}/member"]
        return [path for path in left if ctx.facts.has(path)]

    def _configuration(self, ctx: Context) -> str:
        address = addresses.peer_address(ctx, self.registration.node_ip)
        # kubeadm assumes that any etcd.yaml belongs to a stacked member, and fails its preflight check.
        tripped = not self.stacked and ctx.facts.has(reset.STACKED_MANIFEST)
        ignored = [f"FileAvailable-{reset.STACKED_MANIFEST.replace('/', '-')}"] * tripped
        registration = replace(
            self.registration,
            node_ip=self.registration.node_ip or address,
            ignore_preflight_errors=[*self.registration.ignore_preflight_errors, *ignored],
        )
        return join_configuration(
            ctx.cluster,
            ctx.node.kubernetes_name,
            for_host(ctx, registration),
            kubeadm=ctx.facts.versions.get("kubeadm", ctx.version),
            seconds=ctx.timeout,
            advertise=address,
        )


class MemberIsVoting(WaitUntil):
    name = "member-votes"
    title = "Wait for the etcd member to be a healthy voting member"
    what = "the node's etcd member to be a healthy voting member"
    remedy = "Read etcd's log in /var/log/pods on the host, then resume."
    depends_on = [KubeadmJoin]

    def unmet(self, ctx: Context) -> str:
        now = health.read(ctx.etcd)
        member = topology.member_on(ctx, now)
        if member is None or member.is_learner:
            return "The member is still a learner." if member else "etcd lists no member on this node."
        return "" if now.is_healthy(member) else "The member does not respond."
