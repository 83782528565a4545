"""What an upgrade or a removal of an add-on deletes, and what it must never delete."""

from collections.abc import Iterable, Iterator

from nodes.manifests import describe
from provisioning.add_ons.models import InstalledAddOn
from provisioning.engine.changes import Change
from provisioning.engine.step import Blocked, Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.remote.kube import Object
from provisioning.state.objects import annotations_of
from provisioning.state.pod_networks import installs_network
from provisioning.steps.add_ons import in_cluster, sources
from provisioning.steps.base import cluster_access
from provisioning.steps.base.context import Context, Step

KEEP = {"helm.sh/resource-policy": "keep"}
HOLD_OTHERS = (sources.DEFINITION, "Namespace")  # deleting one deletes other objects too


def _deleted(objects: Iterable[Object]) -> list[Object]:
    return [one for one in objects if not KEEP.items() <= annotations_of(one).items()]


def _deletion(item: Object) -> Change:
    says = "Delete {target}" + ", and everything in it" * (item["kind"] == "Namespace")
    return Change("delete-object", describe(item), says=says, destructive=True)


def _is_pod_network(item: Object) -> bool:
    if item["kind"] == "DaemonSet":
        return installs_network(item["spec"]["template"]["spec"])
    return (item["apiVersion"].partition("/")[0], item["kind"]) == ("operator.tigera.io", "Installation")


def obstacles(name: str, dropped: Iterable[Object]) -> Iterator[Failure]:
    for item in filter(_is_pod_network, _deleted(dropped)):
        yield Failure(
            f"This would delete {describe(item)} of the add-on {name}, which is a pod network.",
            "Nodeyard never removes a pod network. If you mean to, use Helm yourself.",
        )


def of_upgrade(dropped: Iterable[Object]) -> Iterator[Change]:
    for item in _deleted(dropped):
        kept = Change("keep-object", describe(item), says="Keep {target}, which is no longer in the add-on")
        yield kept if item["kind"] in HOLD_OTHERS else _deletion(item)


def keep(ctx: Context, dropped: Iterable[Object], namespace: str) -> None:
    """In an upgrade, Helm looks for this annotation on the live object."""
    for _, path, live in in_cluster.located(
        ctx, (one for one in dropped if one["kind"] in HOLD_OTHERS), namespace
    ):
        if live:
            ctx.kube.patch(path, live, {"metadata": {"annotations": KEEP}})


class Uninstall(Step):
    irreversible = True

    def __init__(self, add_on: str) -> None:
        self.add_on, self.name, self.title = add_on, f"uninstall-{add_on}", f"Uninstall the add-on {add_on}"

    def check(self, ctx: Context) -> Verdict:
        if (row := sources.row_of(ctx, self.add_on)) is None:
            return Done()
        release = in_cluster.release(ctx, row.name, row.namespace)
        revisions = (release.base, release.latest) if release else ()
        objects = list({describe(one): one for of in revisions for one in _deleted(of.objects)}.values())
        problems = [
            Failure(
                f"Helm would delete {describe(one)} with {row}, and so every object of that kind.",
                "Nodeyard never removes a CRD. If you mean to, run `helm uninstall` yourself first.",
            )
            for one in objects
            if one["kind"] == sources.DEFINITION
        ]
        if problems := [*problems[:1], *obstacles(row.name, objects)]:
            return Blocked(problems)
        whole = Change("helm-uninstall", f"{row.namespace}/{row}", says="Uninstall the release {target}")
        return Needed([whole, *map(_deletion, objects)], found=(row,))

    def apply(self, ctx: Context, row: InstalledAddOn) -> None:
        ctx.lease.renew()
        access = cluster_access.for_helm(ctx, ctx.cluster)
        sources.program(ctx).uninstall(row.name, row.namespace, access, ctx.timeout)
        with ctx.lease.fenced():
            row.delete()
