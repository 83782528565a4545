"""Steps for a YurtHub that gets its own client certificate with a temporary bootstrap token."""

from collections.abc import Callable

from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import paths
from provisioning.remote.kube import Object
from provisioning.steps.base.changes import write_file
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Absent, write_secrets
from provisioning.steps.node import bootstrap_token
from provisioning.steps.openyurt.hub import certificate_requests, health


def around(start: list[Step]) -> list[Step]:
    """Surround the steps that start YurtHub with those that create, use and delete its token."""
    return [
        HubToken(),
        BootstrapFile(),
        *start,
        ClientCertificate(),
        bootstrap_token.DeleteToken(of=HubToken),
        RemoveFile(),
    ]


def _needs_certificate(ctx: Context) -> bool:
    return health.lacks(ctx, paths.HUB_CLIENT_CERTIFICATE)


class HubToken(bootstrap_token.CreateToken):
    name = "hub-token"
    title = "Create a bootstrap token, if YurtHub has no certificate yet"
    deleted_by, user = "delete-hub-token", "YurtHub setup"
    deletion_title = "Delete YurtHub's bootstrap token"

    def is_wanted(self, ctx: Context) -> bool:
        return _needs_certificate(ctx)


class BootstrapFile(Step):
    name = "hub-bootstrap-file"
    title = "Write the bootstrap token to a file for YurtHub"
    repeats_on_resume = True

    def check(self, ctx: Context) -> Verdict:
        written = ctx.outputs(self).get("id") if ctx.facts.has(paths.HUB_BOOTSTRAP) else None
        if not _needs_certificate(ctx) or written == ctx.outputs(HubToken).get("id", ""):
            return Done()
        return Needed([write_file(paths.HUB_BOOTSTRAP, "Write {target}, readable only by root.")])

    def apply(self, ctx: Context) -> None:
        ctx.run_command(
            write_secrets({paths.HUB_BOOTSTRAP: bootstrap_token.bootstrap_kubeconfig(ctx, HubToken)})
        )
        ctx.save(id=ctx.outputs(HubToken)["id"])


class ClientCertificate(health.HubCertificate):
    name = "hub-client-certificate"
    title = "Approve YurtHub's request for a client certificate"
    what = "YurtHub's client certificate"
    path, signer = paths.HUB_CLIENT_CERTIFICATE, certificate_requests.CLIENT_SIGNER

    def requester(self, ctx: Context) -> str:
        return f"system:bootstrap:{ctx.outputs(HubToken).get('id')}"

    def judge(self, ctx: Context) -> Callable[[Object], str]:
        name, requester = ctx.node.kubernetes_name, self.requester(ctx)
        return lambda request: certificate_requests.client_request_problem(request, name, requester)


class RemoveFile(Absent):
    always_runs, irreversible = True, False

    def __init__(self) -> None:
        super().__init__(
            "remove-hub-bootstrap-file", "Delete YurtHub's bootstrap token file", [paths.HUB_BOOTSTRAP]
        )

    def present(self, ctx: Context) -> list[str]:
        if ctx.will_change(BootstrapFile):
            return [paths.HUB_BOOTSTRAP]
        return super().present(ctx) if ctx.has_changed(BootstrapFile) else []
