"""Updating the etcd endpoints of the API servers, which read them only at startup, and of kubeadm."""

import re
from collections.abc import Callable, Sequence

from nodes.desired import merged
from nodes.models import Node
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait, unless
from provisioning.engine.step_lists import each
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.state import static_pods
from provisioning.steps.api_server import readiness
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.changes import edit_file
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import write_files
from provisioning.steps.base.kinds import IfReachable
from provisioning.steps.host import manifest_copies

Wanted = Callable[[Context], list[str]]
FLAG = re.compile(r"""(?<=--etcd-servers=)[^\s"']+""")


def steps(control_planes: Sequence[Node], wanted: Wanted) -> list[Step]:
    return [*each(control_planes, lambda: [ApiServerEndpoints(wanted)]), StoredEndpoints(wanted)]


def with_endpoints(manifest: str, endpoints: Sequence[str]) -> str:
    changed, count = FLAG.subn(lambda _: ",".join(endpoints), manifest)
    if count != 1:
        raise Failure(
            f"{paths.API_SERVER_MANIFEST} does not have exactly one --etcd-servers=LIST flag.",
            "Edit the manifest so that it has the flag once, in that form, then resume.",
        )
    return changed


class ApiServerEndpoints(IfReachable):
    name = "api-server-endpoints"
    title = "Update the API server's list of etcd endpoints"
    irreversible = True
    left_undone = (
        "its API server keeps the old list of etcd endpoints. When the host is reachable again, run "
        "`etcd-add` on the host of any etcd member to update the list."
    )

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted

    def check(self, ctx: Context) -> Verdict:
        manifest = ctx.facts.files.get(paths.API_SERVER_MANIFEST)
        if manifest is None:
            return Done()
        wanted = self.wanted(ctx)
        if set(static_pods.etcd_servers(static_pods.api_server(ctx.facts))) != set(wanted):
            rewritten = with_endpoints(manifest, wanted)
            edit = edit_file(paths.API_SERVER_MANIFEST, manifest, rewritten)
            report = "The API servers restart one at a time. Each must be ready before the next restarts.\n"
            return unless(manifest_copies.problems(ctx), Needed([edit], report=report, found=(rewritten, "")))
        if not ctx.step.changed:
            return Done()
        is_old = set(readiness.running_flags(ctx).get("etcd-servers", "").split(",")) != set(wanted)
        status = "The API server has not restarted yet." if is_old else readiness.why_not_ready(ctx)
        report = "Wait for the API server to restart.\n"
        return Needed(report=report, found=("", status)) if status else Done()

    def apply(self, ctx: Context, rewritten: str, status: str) -> None:
        if rewritten:
            readiness.wait_until_safe_to_restart(ctx)
            ctx.run_command(write_files(ctx.facts, {paths.API_SERVER_MANIFEST: rewritten}))
        raise Wait(f"the API server on {ctx.node} to restart", ctx.timeout, readiness.REMEDY, status=status)


class StoredEndpoints(Step):
    """Updates kubeadm-config, because the next join or upgrade would otherwise restore the old list."""

    name = "stored-endpoints"
    title = "Update the list of etcd endpoints in kubeadm-config"
    irreversible = True

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted

    def check(self, ctx: Context) -> Verdict:
        listed = kubeadm_config.external_etcd(kubeadm_config.read(ctx.kube)).get("endpoints")
        if not listed or set(listed) == set(wanted := self.wanted(ctx)):
            return Done()
        old, new, says = ",".join(listed), ",".join(wanted), "{target}:\n-{old}\n+{new}"
        return Needed([Change("set-kubeadm-config", "etcd.external.endpoints", old, new, says=says)])

    def apply(self, ctx: Context) -> None:
        edit = {"etcd": {"external": {"endpoints": self.wanted(ctx)}}}
        kubeadm_config.update(ctx.kube, lambda configuration: merged(configuration, edit))
