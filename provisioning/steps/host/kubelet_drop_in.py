"""Writing the KubeletConfiguration drop-in before a join, since some fields cannot change afterwards."""

from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.state import membership
from provisioning.state.kubelets import desired
from provisioning.state.kubelets.base import Contents
from provisioning.state.versions import minor
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files


def before_join() -> Step:
    return Files("kubelet-config", "Write the node's KubeletConfiguration", _files)


def _files(ctx: Context) -> Contents:
    if membership.is_joined(ctx.facts):
        return {}
    text = desired.drop_in(ctx.cluster, ctx.node)
    if text and (problem := too_old(ctx)):
        raise problem
    return {paths.KUBELET_CONFIG_DROP_IN: text}


def too_old(ctx: Context) -> Failure | None:
    version = ctx.facts.kubelet_version or ctx.version
    if minor(version) >= desired.FIRST_WITH_DROP_INS:
        return None
    return Failure(
        f"`kubelet_config` needs Kubernetes v1.{desired.FIRST_WITH_DROP_INS} or later, "
        f"but {ctx.node} has {version}.",
        "Use `kubelet_args` instead, or upgrade first.",
    )
