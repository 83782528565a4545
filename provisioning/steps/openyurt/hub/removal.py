"""Steps that stop YurtHub in any of its forms, and delete its files."""

from collections.abc import Sequence

from nodes.models import HubForm
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Verdict, needs
from provisioning.remote import paths, pki
from provisioning.remote.facts import Facts, HubProcess
from provisioning.scripts import script
from provisioning.state import hub_on_host, membership
from provisioning.steps.base.changes import systemctl
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import Absent
from provisioning.steps.openyurt.hub.health import ClearsHub

UNIT_FILES = (paths.HUB_UNIT, paths.HUB_DROP_IN)
STATE = (paths.HUB_FOLDER, paths.HUB_CACHE)
CANNOT_RESTORE = "The run removed a YurtHub that cannot be restored. Run `convert` to set up YurtHub again."


def has_foreign_state(ctx: Context) -> bool:
    """Return whether YurtHub's state belongs to another cluster or node. YurtHub would keep using it."""
    files, ca, name = ctx.facts.files, ctx.cluster.ca_certificate, f"system:node:{ctx.node.kubernetes_name}"
    serving, client = files.get(paths.HUB_CERTIFICATE, ""), files.get(paths.HUB_CLIENT_CERTIFICATE, "")
    return (
        any(one and pki.common_name(one) != name for one in (serving, client))
        or bool(serving and not pki.is_issued_by(serving, ca))
        or (paths.HUB_CA in files and not pki.same_ca(files[paths.HUB_CA], ca))
    )


def has_other_hub(ctx: Context, form: str) -> bool:
    """Return whether the host has a YurtHub that must be removed, because it cannot be updated in place."""
    facts = ctx.facts
    managed = [f"{membership.kubelet_of(facts).manifests}/yurthub.yaml"] * (form == HubForm.STATIC_POD)
    manifests = hub_on_host.manifests(facts)
    from_daemon_set = [one.mark.startswith(hub_on_host.DAEMON_SET_MARK) for one in _pods(facts)]
    return (
        (facts.units["yurthub"].exists and form != HubForm.SERVICE)
        or any(path not in managed or hub_on_host.MARK not in facts.files.get(path, "") for path in manifests)
        or (any(from_daemon_set) and form != HubForm.POD)
        or (bool(manifests or from_daemon_set) and has_foreign_state(ctx))
    )


def _pods(facts: Facts) -> list[HubProcess]:
    return [] if hub_on_host.has_unmanaged_hub(facts) else hub_on_host.pod_processes(facts)


class ClearForeignState(Absent, ClearsHub):
    name = "hub-old-state"

    def __init__(self) -> None:
        super().__init__(self.name, "Delete any YurtHub state from another cluster or node", STATE)

    def present(self, ctx: Context) -> list[str]:
        is_left = has_foreign_state(ctx) and not ctx.will_change(RemoveOtherHubs)
        return super().present(ctx) if is_left else []

    def apply(self, ctx: Context) -> None:
        ctx.run_command(script("remove-hub", manifests="", pids="", paths=" ".join(STATE)))


class RemoveHub(Absent):
    irreversible = False

    def __init__(self, also: Sequence[str] = (paths.HUB_KUBECONFIG,)) -> None:
        everything = (*UNIT_FILES, paths.HUB_BINARY, paths.KEPT_HUB_BINARY, *also, *STATE)
        super().__init__("remove-hub", "Stop and remove YurtHub", everything)

    def present(self, ctx: Context) -> list[str]:
        return [*hub_on_host.manifests(ctx.facts), *super().present(ctx)]

    def check(self, ctx: Context) -> Verdict:
        changes = [] if ctx.facts.units["yurthub"].stopped else [systemctl("disable --now", "yurthub")]
        if _pods(ctx.facts) or hub_on_host.manifests(ctx.facts):
            changes.append(Change("stop-hub-pod", says="Stop YurtHub's pod"))
        return needs([*changes, *super().check(ctx).changes])

    def can_be_restored(self, ctx: Context) -> bool:
        return False

    def apply(self, ctx: Context) -> None:
        facts = ctx.facts
        ctx.remember(files={path: facts.files.get(path) for path in UNIT_FILES})
        if not self.can_be_restored(ctx):
            ctx.remember(no_rollback=CANNOT_RESTORE)
        pids = " ".join(str(process.pid) for process in _pods(facts))
        manifests = "\n".join(hub_on_host.manifests(facts))
        ctx.run_command(script("remove-hub", manifests=manifests, pids=pids, paths=" ".join(self.paths)))


class RemoveOtherHubs(RemoveHub, ClearsHub):
    """Removes the old YurtHub before one of another form starts, so that two never run at once."""

    name = "remove-other-hubs"
    irreversible = True

    def __init__(self, form: str) -> None:
        super().__init__(also=())
        self.name, self.title, self.form = (
            type(self).name,
            "Remove any YurtHub that was installed in a different way",
            form,
        )

    def check(self, ctx: Context) -> Verdict:
        return super().check(ctx) if ctx.step.changed or has_other_hub(ctx, self.form) else Done()
