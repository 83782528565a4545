"""The snapshot that a cluster is recovered from, and the cluster's settings as that snapshot has them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from posixpath import dirname
from typing import Any
from urllib.parse import urlsplit

from nodes.models import Node
from provisioning.engine.step import Done, Verdict
from provisioning.errors import Failure
from provisioning.remote import etcd, paths
from provisioning.snapshots import contents, store
from provisioning.snapshots.contents import Contents
from provisioning.snapshots.models import Snapshot
from provisioning.snapshots.saved_files import SavedFiles
from provisioning.state.blueprint import Blueprint
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.cluster_access import split_endpoint
from provisioning.steps.base.context import Context
from provisioning.steps.base.kinds import RecordingStep
from provisioning.steps.etcd import member_setup, programs
from provisioning.steps.etcd.restoration import find_snapshot
from provisioning.steps.host import addresses

PATCHES = "/var/lib/nodeyard/recovery-patches"
ENCRYPTION_FLAG = "encryption-provider-config"
# The restored data already has what these phases create, perhaps with a team's own edits.
SKIPPED_PHASES = ["bootstrap-token", "show-join-command", "addon"]
REPLACED_KEYS = ("apiVersion", "kind", "controlPlaneEndpoint", "etcd")


def snapshot_of(ctx: Context) -> Snapshot:
    return find_snapshot(ctx, ctx.run.params["snapshot"])


def _read_files(ctx: Context) -> SavedFiles:
    return SavedFiles(store.pki_of(snapshot_of(ctx)))


def files_of(ctx: Context) -> SavedFiles:
    return ctx.once(_read_files)


def _read_contents(ctx: Context) -> Contents:
    saved = ctx.outputs(ReadSnapshot)
    return Contents(**saved) if saved else contents.read(snapshot_of(ctx))


def contents_of(ctx: Context) -> Contents:
    return ctx.once(_read_contents)


class ReadSnapshot(RecordingStep[Contents]):
    name = "read-snapshot"
    title = "Open the snapshot"
    makes_changes = False

    def read(self, ctx: Context) -> Contents:
        found = contents_of(ctx)
        if not (found.kubeadm and found.kubelet):
            raise Failure(
                f"kubeadm's ConfigMaps cannot be read from the snapshot {snapshot_of(ctx)}.",
                "If a KMS encrypts them, restore the cluster by hand with `nodeyard open-snapshot`.",
            )
        return found

    def record(self, ctx: Context, seen: Contents) -> None:
        ctx.save(**asdict(seen))

    def judge(self, ctx: Context, seen: Contents) -> Verdict:
        version, names = seen.kubeadm["kubernetesVersion"], ", ".join(seen.control_planes)
        return Done(
            report=f"The snapshot was taken at {snapshot_of(ctx).created_at:%F %H:%M} UTC. "
            f"It has {seen.objects:,} objects and {seen.nodes:,} Nodes of Kubernetes {version}.\n"
            f"Its control-plane nodes are {names}, at the endpoint {seen.endpoint}.\n"
        )


@dataclass(frozen=True, eq=False)
class Recovery:
    """What a recovery was requested to do."""

    control_planes: Sequence[Node]
    is_stacked: bool
    requested_endpoint: str
    known_endpoint: str  # as the inventory last had it
    known_addresses: Sequence[str]  # of the old hosts in the inventory

    def old_endpoint(self, ctx: Context) -> str:
        return self.known_endpoint or contents_of(ctx).endpoint

    def old_addresses(self, ctx: Context) -> list[str]:
        found = contents_of(ctx)
        of_nodes = (address for listed in found.control_planes.values() for address in listed)
        of_members = (urlsplit(url).hostname or "" for url in found.member_urls)
        return sorted({*self.known_addresses, *of_nodes, *of_members} - {"", "127.0.0.1", "localhost"})

    def is_new_address(self, ctx: Context, address: str) -> bool:
        return any(ctx.facts_of(node).owns(address) for node in self.control_planes)

    def endpoint(self, ctx: Context) -> str:
        if self.requested_endpoint:
            return self.requested_endpoint
        old = self.old_endpoint(ctx)
        host = split_endpoint(old)[0]
        if host not in self.old_addresses(ctx) or self.is_new_address(ctx, host):
            return old
        if len(self.control_planes) > 1:
            raise Failure(
                f"The cluster's endpoint {old} was the address of a lost host.",
                "Set `virtual_ip` to an unused address, or `endpoint` to your load balancer.",
            )
        with ctx.visiting(self.control_planes[0]):
            return etcd.url(addresses.peer_address(ctx), 6443).removeprefix("https://")

    def blueprint(self, ctx: Context) -> Blueprint:
        return ctx.once(self._blueprint)

    def _blueprint(self, ctx: Context) -> Blueprint:
        found, version = contents_of(ctx), snapshot_of(ctx).etcd_version
        stored = _with_encryption(found.kubeadm, files_of(ctx).encryption_path)
        networking, local = stored.get("networking") or {}, (stored.get("etcd") or {}).get("local")
        config = {key: value for key, value in stored.items() if key not in REPLACED_KEYS}
        if self.is_stacked and local:
            config["etcd"] = {"local": local | {"dataDir": paths.STACKED_ETCD_DATA}}
        elif self.is_stacked:
            version = programs.stacked_pin(stored["kubernetesVersion"], version)
        of_service = member_setup.from_environment(files_of(ctx).first(paths.ETCD_SETTINGS))
        controller_manager = dict(kubeadm_config.extra_arguments(stored.get("controllerManager")))
        return Blueprint(
            version=stored["kubernetesVersion"],
            pod_range=networking.get("podSubnet", ""),
            service_range=networking.get("serviceSubnet", ""),
            pod_network="none",  # it is in the snapshot
            manifests="",
            image_repository=stored.get("imageRepository", ""),
            cloud_provider=ctx.cluster.cloud_provider or controller_manager.get("cloud-provider", ""),
            etcd_version="" if "etcd" in config else version,
            etcd_args=member_setup.portable(dict(kubeadm_config.extra_arguments(local)) or of_service),
            cluster_config=config,
            kubelet_config=found.kubelet,
            skip_phases=SKIPPED_PHASES,
            timeout=ctx.timeout,
            first_node_id=self.control_planes[0].pk,
            endpoint=self.endpoint(ctx),
            patches=PATCHES,
        )


def _with_encryption(stored: dict[str, Any], path: str) -> dict[str, Any]:
    """Many teams add encryption only to the API server's manifest. Without it, no Secret could be read."""
    section = stored.get("apiServer") or {}
    if not path or ENCRYPTION_FLAG in dict(kubeadm_config.extra_arguments(section)):
        return stored
    section = kubeadm_config.with_arguments(section, {ENCRYPTION_FLAG: [path]}, stored["apiVersion"])
    if not path.startswith(f"{paths.PKI}/"):
        folder = dirname(path) if dirname(path) not in ("/", "/etc", "/etc/kubernetes") else path
        volume = {"name": "encryption", "hostPath": folder, "mountPath": folder, "readOnly": True}
        section["extraVolumes"] = [*(section.get("extraVolumes") or []), volume]
    return stored | {"apiServer": section}
