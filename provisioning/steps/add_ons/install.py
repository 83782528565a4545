"""The steps that install or upgrade one add-on: its CRDs, its release, and the wait until it is healthy."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from django.utils import timezone

from nodes.manifests import describe
from provisioning.add_ons.models import InstalledAddOn
from provisioning.engine.changes import Change
from provisioning.engine.step import Blocked, Done, Needed, StepRef, Verdict, Wait
from provisioning.errors import Failure
from provisioning.remote.kube import Object
from provisioning.state.objects import annotations_of
from provisioning.steps.add_ons import deletions, diffs, in_cluster, sources
from provisioning.steps.add_ons.sources import Source
from provisioning.steps.add_ons.status import Status, Wanted
from provisioning.steps.base import cluster_access
from provisioning.steps.base.context import Context, Step

HOOK = "helm.sh/hook"


def steps(add_ons: Iterable[Wanted]) -> list[Step]:
    listed: list[Step] = []
    for wanted in add_ons:
        definitions = ApplyDefinitions(wanted)
        release = InstallRelease(wanted, [*listed, definitions])
        listed += [definitions, release, WaitUntilHealthy(wanted, release)]
    return listed


class AddOnStep(Step):
    irreversible = shared_by_batch = True

    def __init__(self, prefix: str, title: str, wanted: Wanted) -> None:
        self.wanted, self.add_on = wanted, wanted.add_on
        self.name, self.title = f"{prefix}-{self.add_on}", title.format(self.add_on)

    def claim(self, ctx: Context, **fields: object) -> None:
        preset = {"preset": self.add_on.model_dump(exclude_defaults=True)} if self.wanted.is_preset else {}
        with ctx.lease.fenced():
            InstalledAddOn.objects.update_or_create(
                cluster=ctx.stored_cluster,
                name=self.add_on.name,
                defaults={"namespace": self.add_on.namespace, **preset, **fields},
            )

    def obstacles(self, ctx: Context, status: Status) -> Iterator[Failure]:
        add_on, row, release = self.add_on, status.row, status.release
        if status.is_foreign and not (status.source or self.wanted.is_present):
            cause = f"{ctx.cluster} already has a Helm release {add_on}, which Nodeyard did not install."
            yield Failure(cause, "To manage that release, run `add-ons` with `take_ownership`.")
        if row and row.namespace != add_on.namespace and in_cluster.release(ctx, row.name, row.namespace):
            cause = f"The add-on {add_on} is installed in the namespace {row.namespace}, and cannot be moved."
            yield Failure(cause, "Set its `namespace` back, or remove the add-on first.")
        if status.source and release and release.is_pending and not _was_interrupted(status):
            yield Failure(
                f"The Helm release {add_on} is {release.latest.status}, from someone else's command.",
                f"Wait for that command. If it was interrupted, run `helm rollback {add_on}`.",
            )


def _was_interrupted(status: Status) -> bool:
    row, release = status.row, status.release
    return bool(row and release and release.is_pending and release.latest.number == row.revision)


class ApplyDefinitions(AddOnStep):
    def __init__(self, wanted: Wanted) -> None:
        super().__init__("crds", "Install or upgrade the CRDs of {}", wanted)

    def check(self, ctx: Context) -> Verdict:
        status = Status.of(ctx, self.wanted)
        if problems := list(self.obstacles(ctx, status)):
            return Blocked(problems)
        if not (status.source and status.is_outdated):
            return Done()
        definitions = ctx.once(self._definitions)
        is_applied = "applied" in ctx.saved  # an operator may edit its own CRDs at once
        differing = (
            [] if is_applied else list(in_cluster.differences(ctx, definitions, self.add_on.namespace))
        )
        if differing:
            inputs = status.source.description(status.source.sha256(ctx))
            every = Change("apply-crds", self.add_on.name, new=inputs, says="Apply the CRDs of {target}:")
            return Needed([every, *(one for _, one in differing)], found=([one for one, _ in differing],))
        return Needed(found=([],)) if is_applied and not self._are_served(ctx, definitions) else Done()

    def _definitions(self, ctx: Context) -> list[Object]:
        return Source.of(ctx, self.add_on, sources.row_of(ctx, self.add_on.name)).definitions(ctx)

    def _are_served(self, ctx: Context, definitions: list[Object]) -> bool:
        crds = (one for one in definitions if one["kind"] == sources.DEFINITION)
        conditions = (
            (live or {}).get("status", {}).get("conditions") or []
            for *_, live in in_cluster.located(ctx, crds, "")
        )
        return all(
            any((one["type"], one["status"]) == ("Established", "True") for one in of) for of in conditions
        )

    def apply(self, ctx: Context, differing: list[Object]) -> None:
        self.claim(ctx)
        for item, path, _ in in_cluster.located(ctx, differing, self.add_on.namespace):
            if not path:
                cause = f"{ctx.cluster} does not serve {item['apiVersion']}, which {describe(item)} uses."
                raise Failure(cause, "Use a later version of the chart.")
            ctx.kube.apply(path, diffs.without_server_fields(item))
            ctx.log(f"Applied {describe(item)}.")
        ctx.save(applied=True)
        raise Wait("the CRDs to be served", ctx.timeout, "Read their conditions with `kubectl describe crd`.")


class InstallRelease(AddOnStep):
    def __init__(self, wanted: Wanted, earlier: Sequence[StepRef]) -> None:
        super().__init__("release", "Install or upgrade the Helm release {}", wanted)
        self.earlier = earlier  # these may add kinds that the chart uses

    def check(self, ctx: Context) -> Verdict:
        status, add_on = Status.of(ctx, self.wanted), self.add_on
        if problems := list(self.obstacles(ctx, status)):
            return Blocked(problems)
        if status.source is None:
            why = "another tool has installed it" if status.is_foreign else "it has been installed once"
            return Done(report=f"{add_on} is left to its owner, because {why}.\n")
        if not status.is_outdated:
            assert status.release
            objects = [] if ctx.step.changed else status.release.base.objects
            drift = [change for _, change in in_cluster.differences(ctx, objects, add_on.namespace)]
            return Needed([self._headline(ctx, status), *drift], found=(status, [])) if drift else Done()
        rendered = self._rendered(ctx, status)
        hooks = [one for one in rendered if HOOK in annotations_of(one)]
        new = diffs.by_identity((one for one in rendered if one not in hooks), add_on.namespace)
        old = diffs.by_identity(status.release.base.objects if status.release else [], add_on.namespace)
        dropped = [item for key, item in old.items() if key not in new]
        if problems := list(deletions.obstacles(add_on.name, dropped)):
            return Blocked(problems)
        is_ours = bool(status.release and status.release.base.description.startswith(sources.BY_NODEYARD))
        staying = [item for key, item in old.items() if key in new and is_ours]
        edits = [
            diffs.change(old.get(key), new[key], ctx.secrets, is_old_ours=is_ours)
            for key in sorted(new, key=lambda key: key not in old)
            if old.get(key) != new[key]
        ]
        changes = [
            self._headline(ctx, status),
            *deletions.of_upgrade(dropped),
            *_hooks(hooks, status),
            *(one for _, one in in_cluster.differences(ctx, staying, add_on.namespace)),  # edits by hand
            *edits,
        ]
        return Needed(changes, found=(status, dropped))

    def _headline(self, ctx: Context, status: Status) -> Change:
        assert status.source
        sha256, add_on = status.source.sha256(ctx), self.add_on
        verb = "Upgrade" if status.release and status.release.base.status == "deployed" else "Install"
        now = status.release.base.version if status.release and verb == "Upgrade" and sha256 else ""
        was = f" (now {now})" if now not in ("", add_on.version) else ""
        note = f"{add_on.source}{was}{f', SHA-256 {sha256}' * bool(sha256)}"
        data = [status.source.description(sha256), self.wanted.takes_ownership]
        target = f"{add_on.namespace}/{add_on}"
        return Change(
            "helm-upgrade", target, new=data, says=verb + " the release {target} from {note}", note=note
        )

    def _rendered(self, ctx: Context, status: Status) -> list[Object]:
        assert status.source
        helm, request = sources.program(ctx), status.source.request(ctx)
        options = ["--is-upgrade"] * bool(status.release) + ["--take-ownership"] * self.wanted.takes_ownership
        if not ctx.cluster.endpoint or ctx.will_change(*self.earlier):
            return helm.render(request, *options, *sources.capabilities(ctx))
        return helm.render(request, *options, access=cluster_access.for_helm(ctx, ctx.cluster))

    def apply(self, ctx: Context, status: Status, dropped: list[Object]) -> None:
        source, release, add_on = status.source, status.release, self.add_on
        assert source
        request, sha256 = source.request(ctx), source.sha256(ctx)
        revision = release.latest.number + 1 if release else 1
        if release and _was_interrupted(status):  # Helm refuses to touch a pending release
            secret, revision = release.latest.secret, release.latest.number
            ctx.kube.delete(
                f"/api/v1/namespaces/{add_on.namespace}/secrets/{secret['metadata']['name']}", secret
            )
            ctx.log(f"Discarded revision {revision}, which was interrupted.")
        pins, secrets = (status.row.pins, status.row.secrets) if status.row else ({}, {})
        # The former secrets stay until the add-on is healthy, since its objects may still have them.
        in_use = {value: value for value in (*secrets.values(), *source.secrets.values())}
        pins = pins | ({add_on.source: sha256} if sha256 else {})
        unknown = {
            "healthy": None,
            "problem": f"Revision {revision} has not been seen healthy.",
            "entry_digest": "",
        }
        self.claim(ctx, revision=revision, secrets=in_use, pins=pins, **unknown)
        deletions.keep(ctx, dropped, add_on.namespace)
        options = [f"--description={source.description(sha256)}"]
        options += ["--take-ownership"] * self.wanted.takes_ownership
        options += ["--force-conflicts"] * (release is None or release.latest.is_server_side)
        ctx.lease.renew()
        access = cluster_access.for_helm(ctx, ctx.cluster)
        sources.program(ctx).upgrade(request, access, *options, seconds=ctx.timeout)
        ctx.log(f"Helm has deployed revision {revision} of {add_on}.")


def _hooks(hooks: Iterable[Object], status: Status) -> Iterator[Change]:
    action = "upgrade" if status.release and status.release.base.status == "deployed" else "install"
    for hook in (one for one in hooks if action in annotations_of(one)[HOOK]):
        says = "Run the hook {target} ({note})"
        yield Change("run-hook", describe(hook), says=says, note=annotations_of(hook)[HOOK], incidental=True)


class WaitUntilHealthy(AddOnStep):
    makes_changes = irreversible = False

    def __init__(self, wanted: Wanted, release: InstallRelease) -> None:
        super().__init__("healthy", "Wait for {} to be healthy", wanted)
        self.depends_on = [release]

    def check(self, ctx: Context) -> Verdict:
        status, add_on = Status.of(ctx, self.wanted), self.add_on
        if not (status.source and status.release):
            return Done()
        problem = in_cluster.health_problem(ctx, status.release.base.objects, add_on.namespace)
        if not ctx.planning:
            seen = {"healthy": not problem, "problem": ctx.masker.text(problem), "seen_at": timezone.now()}
            is_new = ctx.has_changed(*self.depends_on) or not (status.row and status.row.installed_at)
            if is_new and not problem:
                seen |= {"installed_at": timezone.now(), "secrets": status.source.secrets}
            seen |= {} if problem else {"entry_digest": add_on.entry_digest}
            self.claim(ctx, version=add_on.version, **seen)
        return replace(self.as_titled(), found=(problem,)) if problem else Done()

    def apply(self, ctx: Context, problem: str) -> None:
        remedy = "Fix that and resume the run. Or correct the add-on, and start a new run."
        raise Wait(f"{self.add_on} to be healthy", ctx.timeout, remedy, status=problem, every=2)
