"""Repeating the TLS bootstrap for a kubelet whose client certificate is missing or has expired."""

from collections.abc import Iterator

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.remote import paths, pki
from provisioning.scripts import script
from provisioning.state import membership
from provisioning.steps.base.context import Context, Step
from provisioning.steps.node import bootstrap_token
from provisioning.steps.node.own_node import find_own_node


def steps() -> list[Step]:
    return [KubeletToken(), NewCertificate(), bootstrap_token.DeleteToken(of=KubeletToken)]


def needs_certificate(ctx: Context) -> bool:
    kubelet = membership.kubelet_of(ctx.facts)
    return kubelet.is_joined and not pki.is_current(kubelet.certificate)


def own_kubeconfig(ctx: Context) -> str:
    user = dict.fromkeys(("client-certificate", "client-key"), paths.KUBELET_CERTIFICATE)
    return pki.kubeconfig(f"https://{ctx.cluster.endpoint}", ctx.cluster.ca_certificate, user)


def may_be_issued(ctx: Context) -> Iterator[Failure]:
    """A new certificate grants access to the cluster, so this machine must already have a Node there."""
    if needs_certificate(ctx) and find_own_node(ctx) is None:
        yield Failure(
            f"The kubelet of {ctx.node} has no valid certificate, "
            f"and {ctx.cluster} has no Node for this machine.",
            f"Run `reset` on {ctx.node}, then `join`.",
        )


class KubeletToken(bootstrap_token.CreateToken):
    name = "kubelet-token"
    title = "Create a bootstrap token if the kubelet needs a new certificate"
    deleted_by, user = "delete-kubelet-token", "kubelet bootstrap"
    deletion_title = "Delete the kubelet's bootstrap token"

    def is_wanted(self, ctx: Context) -> bool:
        return needs_certificate(ctx)


class NewCertificate(Step):
    """Runs the bootstrap in a second, temporary kubelet, so that a failure does not affect the real one."""

    name = "kubelet-certificate"
    title = "Request a client certificate for the kubelet"
    irreversible = True

    def check(self, ctx: Context) -> Verdict:
        if not needs_certificate(ctx):
            return Done()
        expiry = pki.expiry(membership.kubelet_certificate(ctx.facts))
        why = f"expired on {expiry:%Y-%m-%d}" if expiry else "is missing"
        says = "Request a new certificate, because {target} {note}. No pods are evicted."
        return Needed([Change("issue-certificate", paths.KUBELET_CERTIFICATE, says=says, note=why)])

    def apply(self, ctx: Context) -> None:
        bootstrap = script(
            "kubelet-bootstrap",
            kubeconfig=bootstrap_token.bootstrap_kubeconfig(ctx, KubeletToken),
            node=ctx.node.kubernetes_name,
            current=paths.KUBELET_CERTIFICATE,
            seconds=ctx.timeout,
        )
        ctx.run_command(bootstrap, seconds=ctx.timeout + 30, stoppable=True)
