"""Giving the new hosts the snapshot's keys and data, and forgetting the old control plane."""

import json
from collections.abc import Sequence
from typing import Any

from nodes import actions
from nodes.models import EtcdCluster, Node
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, needs
from provisioning.remote import etcd, paths
from provisioning.remote.issuing import Pair
from provisioning.remote.sections import read_files
from provisioning.scripts import script
from provisioning.steps.base.changes import write_file
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import write_secrets
from provisioning.steps.cluster.creation import NewEtcd
from provisioning.steps.etcd import restore
from provisioning.steps.host import addresses
from provisioning.steps.node.inventory import RecordDeparture
from provisioning.steps.recovery.source import PATCHES, contents_of, files_of, snapshot_of

# Until the workers have found the new control plane, it would take them for dead and evict their pods.
NO_EVICTIONS = "-taint-eviction-controller"
EVICTION_PATCH = f"{PATCHES}/kube-controller-manager+json.json"


class ForgetControlPlane(Step):
    """From here until `adopt`, the cluster is in the inventory as one that has yet to be created."""

    name = "forget-control-plane"
    title = "Forget the old control plane in the inventory"
    irreversible = True

    def __init__(self, virtual_ip: str) -> None:
        self.virtual_ip = virtual_ip

    def check(self, ctx: Context) -> Verdict:
        if ctx.saved:
            return Done()
        says = "Forget the old etcd members and API servers. The cluster's endpoint becomes {new}."
        new = ctx.blueprint.endpoint
        warning = f"The cluster's endpoint moves to {new}, so every kubeconfig needs that address."
        is_moved = new != (ctx.stored_cluster.endpoint or contents_of(ctx).endpoint)
        return Needed([Change("forget-control-plane", new=new, says=says)], warning if is_moved else "")

    def apply(self, ctx: Context) -> None:
        cluster = ctx.cluster
        former = [*cluster.former_endpoints, contents_of(ctx).endpoint, cluster.endpoint]
        fields: dict[str, Any] = {"endpoint": "", "version": "", "virtual_ip": self.virtual_ip}
        fields["former_endpoints"] = list(dict.fromkeys(filter(None, reversed(former))))[::-1]
        with ctx.lease.fenced():
            cluster.etcd_members.all().delete()
            EtcdCluster.objects.filter(cluster=cluster).delete()
            actions.write(cluster, fields, actor=ctx.run.actor, verb="recover")
            ctx.save(forgotten=True)


class Retire(RecordDeparture):
    title = "Take the lost host out of the cluster in the inventory"
    irreversible = True

    def __init__(self) -> None:
        super().__init__(host_gone=True)

    def wanted(self, ctx: Context) -> dict[str, Any]:
        return super().wanted(ctx) | {"retired": True}

    def check(self, ctx: Context) -> Verdict:
        owner = ctx.node.managed_by
        warning = f"The fleet file {owner} lists {ctx.node}. Put the new hosts in its place there."
        return needs(super().check(ctx).changes, warning if owner else "")


class WriteSavedFiles(Step):
    name = "saved-files"
    title = "Write the cluster's CAs, keys and settings files from the snapshot"

    def __init__(self, *, is_first: bool, stacked: bool) -> None:
        self.is_first, self.stacked = is_first, stacked

    def _missing(self, ctx: Context) -> dict[str, str]:
        saved = files_of(ctx)
        wanted = dict(saved.shared)
        if self.stacked and (ca := saved.etcd_ca):
            wanted |= {paths.STACKED_ETCD_CA: ca.certificate, paths.STACKED_ETCD_CA_KEY: ca.key}
        if self.is_first:
            flag = f"--controllers={NO_EVICTIONS}"
            wanted[EVICTION_PATCH] = json.dumps(
                [{"op": "add", "path": "/spec/containers/0/command/-", "value": flag}]
            )
        found = read_files(ctx.shell, wanted)
        return {path: text for path, text in sorted(wanted.items()) if found.get(path) != text}

    def check(self, ctx: Context) -> Verdict:
        missing = self._missing(ctx)
        return needs(map(write_file, missing), found=(missing,))

    def apply(self, ctx: Context, missing: dict[str, str]) -> None:
        ctx.run_command(write_secrets(missing))


class RecoveredEtcd(NewEtcd):
    def ca(self, ctx: Context) -> Pair:
        return files_of(ctx).etcd_ca or super().ca(ctx)


class LoadSnapshot(Step):
    name = "load-snapshot"
    title = "Make the snapshot the data of the new etcd member"

    def __init__(self, members: Sequence[Node], data_dir: str) -> None:
        """`members` are the hosts that start from the snapshot together."""
        self.members, self.data_dir = members, data_dir

    def check(self, ctx: Context) -> Verdict:
        if ctx.facts.has(f"{self.data_dir}/member"):
            return Done()
        says = (
            "Restore the snapshot {new} into {target}. The cluster loses all that was written after it, "
            "and workers stop the pods that were created since."
        )
        return Needed(
            [Change("load-snapshot", self.data_dir, new=snapshot_of(ctx).name, says=says, destructive=True)]
        )

    def apply(self, ctx: Context) -> None:
        peers = []
        for host in self.members:
            with ctx.visiting(host):
                peers.append(
                    (ctx.node.kubernetes_name, etcd.url(addresses.peer_address(ctx), etcd.PEER_PORT))
                )
        places = {"data_dir": self.data_dir, "folder": f"{self.data_dir}/restore-{ctx.run.uid}"}
        unpack = restore.send_snapshot(ctx, snapshot_of(ctx), ctx.node.kubernetes_name, peers, **places)
        whole = script("remove", paths=places["folder"]) + unpack + script("use-unpacked", **places)
        ctx.run_command(whole, seconds=restore.UNPACK_SECONDS, stoppable=True)
