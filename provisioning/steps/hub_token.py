"""A hub that has a certificate of its own, which it gets with a bootstrap token that is gone afterwards."""

from collections.abc import Callable

from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import paths
from provisioning.remote.kube import Object
from provisioning.steps import hub_certificate, hub_health, token
from provisioning.steps.changes import write_file
from provisioning.steps.context import Context, Step
from provisioning.steps.kinds import Absent, write_secrets


def around(start: list[Step]) -> list[Step]:
    """The steps that start a hub, with what it needs before and after."""
    return [
        HubToken(),
        BootstrapFile(),
        *start,
        ClientCertificate(),
        token.DeleteToken(of=HubToken),
        RemoveFile(),
    ]


def _needs_certificate(ctx: Context) -> bool:
    return hub_health.lacks(ctx, paths.HUB_CLIENT_CERTIFICATE)


class HubToken(token.CreateToken):
    name = "hub-token"
    title = "Make a token, if YurtHub has no certificate yet"
    deleted_by, user = "delete-hub-token", "hub's bootstrap"
    is_for_discovery = False

    def is_wanted(self, ctx: Context) -> bool:
        return _needs_certificate(ctx)


class BootstrapFile(Step):
    name = "hub-bootstrap-file"
    title = "Hand YurtHub the token"
    repeats = True

    def check(self, ctx: Context) -> Verdict:
        written = ctx.outputs(self.name).get("id") if ctx.facts.has(paths.HUB_BOOTSTRAP) else None
        if not _needs_certificate(ctx) or written == ctx.outputs(HubToken.name).get("id", ""):
            return Done()
        return Needed([write_file(paths.HUB_BOOTSTRAP, "Write {target}, for root alone.")])

    def apply(self, ctx: Context) -> None:
        ctx.run_command(write_secrets({paths.HUB_BOOTSTRAP: token.bootstrap_kubeconfig(ctx, HubToken)}))
        ctx.save(id=ctx.outputs(HubToken.name)["id"])


class ClientCertificate(hub_health.HubCertificate):
    name = "hub-client-certificate"
    title = "See to YurtHub's own certificate"
    what = "YurtHub's own certificate"
    path, signer = paths.HUB_CLIENT_CERTIFICATE, hub_certificate.CLIENT_SIGNER

    def requester(self, ctx: Context) -> str:
        return f"system:bootstrap:{ctx.outputs(HubToken.name).get('id')}"

    def judge(self, ctx: Context) -> Callable[[Object], str]:
        name, requester = ctx.node.kubernetes_name, self.requester(ctx)
        return lambda request: hub_certificate.client_objection(request, name, requester)


class RemoveFile(Absent):
    always, irreversible = True, False

    def __init__(self) -> None:
        super().__init__(
            "remove-hub-bootstrap-file", "Remove YurtHub's copy of the token", [paths.HUB_BOOTSTRAP]
        )

    def present(self, ctx: Context) -> list[str]:
        if ctx.will_change(BootstrapFile.name):
            return [paths.HUB_BOOTSTRAP]
        return super().present(ctx) if ctx.has_changed(BootstrapFile.name) else []
