"""Finding and restoring static pod manifests that were edited on a control-plane node."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from provisioning.drift import manifest_baseline
from provisioning.drift.manifest_baseline import Manifests
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.remote import paths
from provisioning.state.static_pods import StaticPod
from provisioning.steps.api_server import readiness
from provisioning.steps.base.changes import edit_file
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import write_files
from provisioning.steps.drift.unrepairable import Unrepairable

RISKY = "risky-manifests"
KUBELET_NOTICES_SECONDS = 5  # until then, the old process may still be there and look healthy
BY_HAND = (
    "Restoring a different image or an older etcd manifest could downgrade the cluster or lose data. "
    "Make these edits by hand, or run `accept-drift`."
)


def steps() -> list[Step]:
    title = "Look for manifest edits that are unsafe to undo"
    return [RestoreManifests(), Unrepairable(RISKY, title, _risky_edits, lambda _: BY_HAND)]


def _differing(ctx: Context) -> tuple[Manifests, Manifests]:
    """Return the desired text of the manifests that differ, in two groups: safe to restore, and risky."""
    if manifest_baseline.are_held(ctx.facts):
        return {}, {}
    found = manifest_baseline.on_host(ctx.facts)
    wanted = manifest_baseline.with_etcd_servers_of(found, manifest_baseline.of(ctx.node.pk))
    differing = {path: text for path, text in sorted(wanted.items()) if text != found[path]}
    if any(_image(found[path]) not in ("", _image(text)) for path, text in differing.items()):
        # Someone has changed the version, so even the baseline of a deleted manifest may be too old.
        return {}, differing
    safe = {path: text for path, text in differing.items() if text and path != paths.ETCD_MANIFEST}
    return dict(safe), {path: text for path, text in differing.items() if path not in safe}


def _image(manifest: str | None) -> str:
    return StaticPod.parse(manifest or "").image


def _edits(ctx: Context, wanted: Manifests) -> Iterator[Change]:
    return (edit_file(path, ctx.facts.files.get(path), text) for path, text in wanted.items())


def _risky_edits(ctx: Context) -> Iterator[Change]:
    return _edits(ctx, _differing(ctx)[1])


class RestoreManifests(Step):
    name = "manifests"
    title = "Restore the static pod manifests"
    irreversible = True

    def check(self, ctx: Context) -> Verdict:
        if wanted := _differing(ctx)[0]:
            names = ", ".join(PurePosixPath(path).stem for path in wanted)
            report = f"The kubelet then restarts {names}.\n"
            return Needed(list(_edits(ctx, wanted)), report=report, found=(wanted, ""))
        status = self._not_in_effect(ctx) if ctx.step.changed else ""
        return (
            Needed(report="Wait for the static pods to restart.\n", found=({}, status)) if status else Done()
        )

    def _not_in_effect(self, ctx: Context) -> str:
        for path in ctx.outputs(self).get("written", []):
            pod = StaticPod.parse(ctx.facts.files.get(path, ""))
            running = readiness.running_flags(ctx, pod.program)
            literal = {name: value for name, value in pod.flags.items() if "$(" not in value}
            if running.keys() != pod.flags.keys() or not literal.items() <= running.items():
                return f"{pod.program} is not yet running with the flags in its manifest."
        if ctx.waited < KUBELET_NOTICES_SECONDS:
            return "The kubelet is reading the manifests."
        return readiness.why_not_ready(ctx)

    def apply(self, ctx: Context, wanted: Manifests, status: str) -> None:
        if wanted:
            if paths.API_SERVER_MANIFEST in wanted:
                readiness.wait_until_safe_to_restart(ctx)
            ctx.save(written=sorted({*wanted, *ctx.outputs(self).get("written", [])}))
            ctx.run_command(write_files(ctx.facts, wanted))
        what = f"the control plane on {ctx.node} to restart"
        raise Wait(what, ctx.timeout, readiness.REMEDY, status=status)
