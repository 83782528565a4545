"""Waiting for YurtHub to get its certificates and become ready. The wait fails if YurtHub crashes."""

from collections.abc import Callable
from typing import NoReturn

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.errors import Failure
from provisioning.remote import local_http, paths, pki
from provisioning.remote.kube import Object
from provisioning.remote.shell import error_summary
from provisioning.scripts import script
from provisioning.state.objects import service_addresses
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.kinds import WaitUntil
from provisioning.steps.node import certificate_approval
from provisioning.steps.openyurt.hub import certificate_requests

PROXY_PORT, HEALTH_PORT, POD_PORT = 10261, 10267, 10268
HEAD_START_SECONDS = 2  # gives yurt-manager, if it is installed, time to approve the request first
HUB_LOG = "YurtHub's log on the host (`journalctl -u yurthub`, or in /var/log/pods)"


class ClearsHub(Step):
    """A step that deletes YurtHub's certificates and cache."""


class StartsHub(Step):
    """A step that starts or restarts YurtHub, in any of its forms."""


class RestoresHub(Step):
    """A step that brings back the YurtHub that ran before this run."""


def why_not_ready(ctx: Context) -> str:
    status, body = local_http.get(ctx.shell, HEALTH_PORT, "/v1/readyz")
    return "" if status == 200 else f"YurtHub's readiness check returned: {body or 'nothing'}."


def is_ready(ctx: Context) -> bool:
    """Ask YurtHub itself: the ports in the facts may have been read before it began to listen."""
    return not why_not_ready(ctx)


def fail_if_crashing(ctx: Context) -> None:
    unit = ctx.facts.units["yurthub"]
    if unit.exists:
        which, restarts, log = "unit", unit.restarts, ""
    else:
        output = ctx.shell.read(script("hub-pod-log")).decode(errors="replace")
        which, _, log = output.partition("\n")
        which, _, count = which.rpartition(" ")
        restarts = int(count or 0)
    before = ctx.saved
    if not ctx.waited or before.get("of") != which:
        before = ctx.save(of=which, restarts=restarts)
    if unit.exists and (unit.stopped or restarts >= before["restarts"] + 2):
        _fail(ctx, ctx.journal_of("yurthub", since=ctx.run.created_at.timestamp()))
    if not unit.exists and restarts > before["restarts"] and restarts >= 2:
        _fail(ctx, log)


def _fail(ctx: Context, log: str) -> NoReturn:
    ctx.log(log)
    output = error_summary("\n".join(line for line in log.splitlines() if "yurthub.service" not in line))
    raise Failure(
        f"YurtHub keeps stopping on {ctx.node}: {output}.",
        "Correct the cluster's yurthub_version or yurthub_args and run `convert` again, or run `revert`.",
    )


def lacks(ctx: Context, certificate: str) -> bool:
    return ctx.will_change(ClearsHub) or not pki.is_current(ctx.facts.files.get(certificate, ""))


class HubCertificate(Step):
    name = "hub-certificate"
    title = "Approve YurtHub's request for a serving certificate"
    what = "YurtHub's serving certificate"
    path, signer = paths.HUB_CERTIFICATE, certificate_approval.SERVING_SIGNER

    def check(self, ctx: Context) -> Verdict:
        if not lacks(ctx, self.path):
            return Done()
        says = (
            "Check the requester and names of YurtHub's certificate request, "
            "and approve it unless another approver does so first."
        )
        return Needed([Change("approve-certificate", self.path, says=says)])

    def apply(self, ctx: Context) -> None:
        fail_if_crashing(ctx)
        status = self._approve(ctx) if ctx.waited >= HEAD_START_SECONDS else ""
        raise Wait(
            self.what,
            ctx.timeout,
            f"Check `kubectl get csr` and {HUB_LOG}, then resume the run.",
            status=status,
        )

    def requester(self, ctx: Context) -> str:
        return f"system:node:{ctx.node.kubernetes_name}"

    def judge(self, ctx: Context) -> Callable[[Object], str]:
        addresses = [*ctx.facts.addresses, *service_addresses(ctx.kube)]
        return lambda request: certificate_requests.serving_request_problem(
            request, ctx.node.kubernetes_name, addresses
        )

    def _approve(self, ctx: Context) -> str:
        """Approve YurtHub's newest valid request, and return a status message."""
        objection_to, status = self.judge(ctx), "YurtHub has not requested the certificate."
        for request in certificate_approval.requests_of(ctx, self.signer, self.requester(ctx)):
            request_name = request["metadata"]["name"]
            if objection := objection_to(request):
                status = f"The request {request_name} was not approved: {objection}."
                continue
            if not (decisions := certificate_approval.decisions_on(request)):
                certificate_approval.approve(ctx, request)
            return f"YurtHub's request {request_name} is {', '.join(decisions) or 'Approved'}."
        return status


class HubReady(WaitUntil):
    name = "hub-ready"
    title = "Wait for YurtHub to be ready"
    what = "YurtHub to be ready"
    remedy = f"Read {HUB_LOG}. Then resume the run, or run `revert`."
    depends_on = [StartsHub]
    repeats_on_resume = True

    def unmet(self, ctx: Context) -> str:
        return why_not_ready(ctx)

    def apply(self, ctx: Context, status: str) -> None:
        fail_if_crashing(ctx)
        super().apply(ctx, status)
