"""Importing container images from loaded bundles, for hosts that cannot pull them."""

from collections.abc import Callable, Mapping
from functools import partial

from provisioning.bundles.actions import bundle_store
from provisioning.bundles.index import Image
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Verdict, needs
from provisioning.remote.spool import upload_path
from provisioning.scripts import script
from provisioning.state import runtime
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.kinds import IfReachable


def of_kubernetes(ctx: Context, *, control_plane: bool = False, version: str = "") -> dict[str, Image]:
    audiences = ("all", "add-on", *["control-plane"] * control_plane)
    bundled = bundle_store().images(ctx.facts.architecture, version or ctx.version)
    return {name: image for name, image in bundled.items() if image.audience in audiences}


def named(ctx: Context, name: str) -> dict[str, Image]:
    image = bundle_store().images(ctx.facts.architecture).get(name)
    return {name: image} if image else {}


class Images(Step):
    """Imports images and pins them, because the kubelet could not pull a garbage-collected image again."""

    irreversible = True

    def __init__(self, name: str, title: str, wanted: Callable[[Context], Mapping[str, Image]]) -> None:
        self.name, self.title, self.wanted = name, title, wanted

    def missing(self, ctx: Context) -> list[Image]:
        wanted, host_runtime = self.wanted(ctx), runtime.of(ctx.facts)
        is_up = wanted and ctx.facts.units[host_runtime.unit].active
        present = ctx.shell.read(script("images", ctr=host_runtime.ctr)).decode().split() if is_up else []
        return [image for name, image in sorted(wanted.items()) if name not in present]

    def check(self, ctx: Context) -> Verdict:
        if self.wanted(ctx) and not runtime.of(ctx.facts).ctr:
            return Done(
                "CRI-O cannot import images from a bundle, so the host has to pull them from a registry."
            )
        says = "Import the image {target}, SHA-256 {new}"
        return needs(Change("import-image", one.name, new=one.sha256, says=says) for one in self.missing(ctx))

    def apply(self, ctx: Context) -> None:
        missing = self.missing(ctx)
        for image in missing:
            ctx.upload(bundle_store().path(image), image.sha256)
        listed = "\n".join(f"{image.name} {upload_path(image.sha256)}" for image in missing)
        ctx.run_command(script("import-images", ctr=runtime.of(ctx.facts).ctr, images=listed), seconds=1800)


class BundledImages(Images):
    """Imports the Kubernetes images for the cluster's version, or for `version` if it is given."""

    def __init__(self, *, control_plane: bool, version: str = "") -> None:
        wanted = partial(of_kubernetes, control_plane=control_plane, version=version)
        super().__init__("images", "Import container images from loaded bundles", wanted)


class AddOnImages(Images, IfReachable):
    left_undone = "it does not get the bundled images of add-ons. Run `add-ons` again when it is back."

    def __init__(self) -> None:
        super().__init__("add-on-images", "Import the images of add-ons from loaded bundles", _of_add_ons)


def _of_add_ons(ctx: Context) -> dict[str, Image]:
    bundled = bundle_store().images(ctx.facts.architecture)
    return {name: image for name, image in bundled.items() if image.audience == "add-on"}
