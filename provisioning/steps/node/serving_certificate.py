"""The serving certificate of a kubelet that has serverTLSBootstrap. Kubernetes does not approve it."""

from collections.abc import Mapping

from nodes.desired import merged
from nodes.models import Node
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.remote import paths, pki
from provisioning.remote.kube import Object
from provisioning.state import membership
from provisioning.state.kubelets import config_file, desired
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.context import Context, Step
from provisioning.steps.host import kubelet_in_effect
from provisioning.steps.node import certificate_approval

FLAG = "rotate-server-certificates"
PATIENCE_SECONDS = 60
APPROVAL = Change(
    "approve-certificate",
    paths.KUBELET_SERVING_CERTIFICATE,
    says="Check the names in the kubelet's request for a serving certificate, and approve the request.",
)
RENEWAL = (
    "The kubelet will request its next serving certificate before this one expires. "
    "Unless the cluster has an approver for those requests, `check` then reports drift, "
    "and `repair` approves."
)


def _is_on(value: str | None) -> bool:
    return value is not None and value.lower() in ("", "true", "t", "1")


def _objection(ctx: Context, request: Object) -> str:
    node, facts = ctx.node, ctx.facts
    own = {node.kubernetes_name, node.address, facts.hostname.lower()}

    def dns_problem(names: set[str]) -> str:
        return next((f"it includes {name}, which is not a name of this node" for name in names - own), "")

    addresses = [*facts.addresses, node.address]
    return certificate_approval.serving_request_problem(request, node.kubernetes_name, addresses, dns_problem)


def _requests(ctx: Context) -> list[Object]:
    requester = f"system:node:{ctx.node.kubernetes_name}"
    return certificate_approval.requests_of(ctx, certificate_approval.SERVING_SIGNER, requester)


def _pending(ctx: Context) -> Object | None:
    """Return the kubelet's newest request that may be approved, unless it has been decided."""
    newest = next((one for one in _requests(ctx) if not _objection(ctx, one)), None)
    return newest if newest and not certificate_approval.decisions_on(newest) else None


class ApproveServingCertificate(Step):
    name = "serving-certificate"
    title = "Approve the kubelet's request for a serving certificate, if it makes one"
    irreversible = True

    def __init__(self, kubelet_args: Mapping[str, str] | None = None) -> None:
        self.kubelet_args = kubelet_args or {}

    def verdict(self, ctx: Context) -> Verdict:
        if ctx.will_change(*self.depends_on) or (ctx.planning and not membership.is_joined(ctx.facts)):
            # The plan of a `provision` has no node yet.
            node = ctx.node if ctx.step.node_id else Node(**ctx.inputs.node_edits)
            flag = desired.arguments(ctx.cluster, node, self.kubelet_args).get(FLAG)
            own = desired.configuration(ctx.cluster, node)
            configured = config_file.value_of(FLAG, merged(kubeadm_config.of_kubelets(ctx), own))
            return Needed([APPROVAL], RENEWAL) if _is_on(configured if flag is None else flag) else Done()
        return self.check(ctx)

    def check(self, ctx: Context) -> Verdict:
        if not _is_on(kubelet_in_effect.settings(ctx).value_of(FLAG)):
            return Done()
        has_one = pki.is_current(ctx.facts.files.get(paths.KUBELET_SERVING_CERTIFICATE, ""))
        pending = _pending(ctx)
        return Done() if has_one and not pending else Needed([APPROVAL], RENEWAL, found=(pending,))

    def apply(self, ctx: Context, pending: Object | None) -> None:
        if pending:
            certificate_approval.approve(ctx, pending)
        status = "The kubelet has not requested the certificate."
        for request in _requests(ctx)[:1]:
            outcome = _objection(ctx, request) or ", ".join(certificate_approval.decisions_on(request))
            status = f"The newest request is {request['metadata']['name']}: {outcome or 'Pending'}."
        remedy = (
            "If that request is right, approve it with `kubectl certificate approve`. Then resume the run."
        )
        raise Wait(
            "the kubelet's serving certificate", min(ctx.timeout, PATIENCE_SECONDS), remedy, status=status
        )
