"""Causes in a running containerd: what it needs for every pod, and does not have."""

from provisioning.remote.kube import Object
from provisioning.scripts import script
from provisioning.state import runtime
from provisioning.steps.base.context import Context
from provisioning.steps.diagnosis.cause import Cause
from provisioning.steps.host import runtime_in_effect


def _is_running(ctx: Context) -> bool:
    return runtime.of(ctx.facts) == runtime.CONTAINERD and ctx.facts.units["containerd"].active


def no_runc(ctx: Context, node: Object | None) -> Cause | None:
    if not _is_running(ctx):
        return None
    settings = runtime_in_effect.containerd(ctx).settings
    name = settings.default_runtime
    program = settings.of_runtime(name, "options", "BinaryName") or "runc"
    if not (
        settings.is_like_runc(name) and ctx.shell.read(script("missing-for-containerd", program=program))
    ):
        return None
    sentence = (
        f"containerd on {ctx.node} starts every container with {program}, which the host does not have."
    )
    return Cause("no-runc", sentence, f"Install {program} on the host.", patience=10)


def no_pause_image(ctx: Context, node: Object | None) -> Cause | None:
    """A node that has run pods has the image, unless its settings have changed or the image was deleted."""
    if not (_is_running(ctx) and (image := runtime_in_effect.pause_image(ctx))):
        return None
    present = ctx.shell.read(script("images", ctr=runtime.of(ctx.facts).ctr)).decode().split()
    if any(name.endswith(image.rpartition("@")[2]) for name in present):
        return None
    sentence = (
        f"containerd on {ctx.node} does not have its pause image, {image}, "
        "so no pod starts unless the host can pull that image."
    )
    return Cause("no-pause-image", sentence, pause_image_remedy(ctx))


def pause_image_remedy(ctx: Context) -> str:
    return (
        "Let the host pull or import the image, "
        f"or correct the sandbox image in {runtime_in_effect.containerd(ctx).main_file} and restart "
        "containerd."
    )
