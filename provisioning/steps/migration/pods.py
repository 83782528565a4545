"""A member as kubeadm's static pod: its certificates and manifest, adding it, and deleting what it leaves."""

from collections.abc import Mapping
from typing import Any

from provisioning.engine.changes import Change
from provisioning.engine.step import Blocked, Done, Needed, Verdict, Wait, needs
from provisioning.engine.step_lists import repeated_on_resume
from provisioning.errors import Failure
from provisioning.remote import paths, pki
from provisioning.remote.sections import read_files
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.state import runtime
from provisioning.state.pods import failing_container
from provisioning.state.static_pods import StaticPod
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.changes import write_file
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import missing_paths, write_secrets
from provisioning.steps.base.kinds import IfReachable
from provisioning.steps.etcd import health, members, programs
from provisioning.steps.etcd.member_setup import MemberSetup
from provisioning.steps.host import addresses, containers
from provisioning.steps.kubeadm.join_configuration import as_text
from provisioning.steps.migration.migration import FromAnyMember
from provisioning.steps.node import trial_pod

STACKED = MemberSetup(paths.STACKED_ETCD_DATA, manifest=paths.ETCD_MANIFEST, pod="kube-system/etcd")
LEAVES = (
    *(f"{paths.STACKED_ETCD_PKI}/{name}.crt" for name in ("server", "peer", "healthcheck-client")),
    paths.STACKED_CLIENT_FILES[1],
)


def etcd_section(ctx: Context, origin: FromAnyMember, flags: Mapping[str, str]) -> dict[str, Any]:
    """Return `etcd` for kubeadm's ClusterConfiguration."""
    stored = kubeadm_config.read(ctx.kube)
    local = (stored.get("etcd") or {}).get("local") or {}
    if version := programs.stacked_pin(ctx.version, origin.version(ctx)):
        local = {"imageTag": f"{version.removeprefix('v')}-0"} | local
    if flags:
        local = kubeadm_config.with_arguments(
            local, {name: [flags[name]] for name in flags}, stored["apiVersion"]
        )
    return {"local": local | {"dataDir": paths.STACKED_ETCD_DATA}}


def _configuration(ctx: Context, origin: FromAnyMember, flags: Mapping[str, str]) -> str:
    stored = kubeadm_config.read(ctx.kube)
    init = {
        "apiVersion": stored["apiVersion"],
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": addresses.peer_address(ctx)},
        "nodeRegistration": {"name": ctx.node.kubernetes_name, "criSocket": runtime.of(ctx.facts).socket},
    }
    return as_text(init, stored | {"etcd": etcd_section(ctx, origin, flags)})


def _write_standby_manifest(ctx: Context, origin: FromAnyMember) -> Script:
    configuration = _configuration(ctx, origin, origin.settings(ctx))
    return script("kubeadm-etcd-manifest", configuration=configuration, path=paths.STANDBY_ETCD_MANIFEST)


def stop(ctx: Context, setup: MemberSetup) -> Script:
    """Return a script that moves the pod's manifest to the standby path, and stops the pod at once."""
    name = f"{setup.pod}-{ctx.node.kubernetes_name}"
    running = [one for one in containers.running(ctx) if one.name and one.pod == name]
    move = script("move-file", source=setup.manifest, target=paths.STANDBY_ETCD_MANIFEST)
    return move + containers.stop(ctx, running, seconds=10)


def start(setup: MemberSetup) -> Script:
    return script("move-file", source=paths.STANDBY_ETCD_MANIFEST, target=setup.manifest)


class PodStep(Step):
    irreversible = True

    def __init__(self, origin: FromAnyMember) -> None:
        self.origin = origin


class Certificates(PodStep):
    name = "stacked-certificates"
    title = "Have kubeadm issue the certificates of a stacked member"

    def check(self, ctx: Context) -> Verdict:
        files = read_files(ctx.shell, [*LEAVES, paths.STACKED_ETCD_CA])
        wrong = [path for path in LEAVES if not _is_usable(files.get(path, ""), ctx.etcd.ca)]
        has_ca = pki.same_ca(files.get(paths.STACKED_ETCD_CA, ""), ctx.etcd.ca)
        lacks_ca = not has_ca or missing_paths(ctx.shell, [paths.STACKED_ETCD_CA_KEY])
        written = [*([paths.STACKED_ETCD_CA] if lacks_ca else []), *wrong]
        return needs((write_file(path, "Write {target} and its key") for path in written), found=(wrong,))

    def apply(self, ctx: Context, wrong: list[str]) -> None:
        ca = self.origin.ca(ctx)
        stale = " ".join(f"{path} {path.removesuffix('.crt')}.key" for path in wrong)
        ctx.run_command(
            write_secrets({paths.STACKED_ETCD_CA_KEY: ca.key, paths.STACKED_ETCD_CA: ca.certificate})
            + script("remove", paths=stale)
            + script("kubeadm-etcd-certificates", configuration=_configuration(ctx, self.origin, {}))
        )


def _is_usable(certificate: str, ca: str) -> bool:
    return pki.is_issued_by(certificate, ca) and pki.is_current(certificate)


class StandbyManifest(PodStep):
    name = "standby-manifest"
    title = "Have kubeadm write the member's manifest, without starting it"

    def check(self, ctx: Context) -> Verdict:
        is_written = (
            ctx.step.changed and ctx.facts.has(paths.STANDBY_ETCD_MANIFEST) and not ctx.last_command_failed
        )
        return Done() if is_written else Needed([write_file(paths.STANDBY_ETCD_MANIFEST)])

    def apply(self, ctx: Context) -> None:
        ctx.run_command(_write_standby_manifest(ctx, self.origin))


class ImageRuns(trial_pod.StartTestPod):
    """A member must not be stopped for a pod whose image cannot be pulled."""

    title = "Check that the host can run etcd's image"

    def forecast(self) -> Needed:
        return Needed(report="Run `etcd --version` in a pod on the node, and delete the pod.\n")

    def apply(self, ctx: Context) -> None:
        image = ctx.save(image=StaticPod.parse(ctx.facts.files.get(paths.STANDBY_ETCD_MANIFEST, "")).image)[
            "image"
        ]
        pod, status = trial_pod.find(ctx), ""
        remedy = f"Make the image {image} available on {ctx.node}, then resume."
        if pod is None:
            wanted = trial_pod.manifest(ctx.node.kubernetes_name, image, str(ctx.run.uid))
            wanted["spec"]["containers"][0] |= {"name": "etcd", "command": ["etcd", "--version"]}
            status = ctx.kube.create_unless_denied(trial_pod.PODS, wanted)
        elif pod["status"].get("phase") == "Succeeded":
            ctx.save(warning="")
            return
        elif pod["status"].get("phase") == "Failed":
            raise Failure(f"etcd does not run from the image {image} on {ctx.node}.", remedy)
        elif failing_container(pod):
            status = "The kubelet cannot pull or start the image."
        raise Wait(f"the image {image} to run", ctx.timeout, remedy, status=status)


class StartPod(PodStep):
    name = "etcd-pod"
    title = "Start the member as a static pod"

    def check(self, ctx: Context) -> Verdict:
        says = "Have kubeadm write {target}"
        return Done() if ctx.facts.has(STACKED.manifest) else Needed([write_file(STACKED.manifest, says)])

    def apply(self, ctx: Context) -> None:
        ctx.run_command(_write_standby_manifest(ctx, self.origin) + start(STACKED))


def add(origin: FromAnyMember) -> list[Step]:
    """Return the steps that add a stacked member. A resume redoes what a failure cleaned up."""
    learner, clear, drop = members.AddLearner(""), DropPod("clear-etcd-pod"), DropPod("drop-etcd-pod")
    drop.always_runs = True
    return [
        *repeated_on_resume([clear, learner, StartPod(origin)]),
        members.Promote(),
        members.DropLearner(learner),
        drop,
    ]


class RemovePod(IfReachable):
    name = "remove-etcd-pod"
    title = "Delete the removed member's static pod and data"
    irreversible = True
    left_undone = "etcd's manifest and data stay on the host. Delete them before the host starts again."

    def __init__(self, setup: MemberSetup) -> None:
        self.setup, self.data = setup, f"{setup.data_dir}/member"

    def check(self, ctx: Context) -> Verdict:
        paths_of_pod = [self.setup.manifest, self.data]
        missing = missing_paths(ctx.shell, paths_of_pod)
        changes = [
            Change("delete-file", path, says="Delete {target}", destructive=path == self.data)
            for path in paths_of_pod
            if path not in missing
        ]
        if changes and not ctx.planning and (member := health.read(ctx.etcd).at(*ctx.facts.addresses)):
            return self.while_member(ctx, str(member))
        return needs(changes)

    def while_member(self, ctx: Context, member: str) -> Verdict:
        cause = f"The member {member} on {ctx.node} has not been removed from etcd."
        return Blocked([Failure(cause, "Run `etcd-health`, then start a new run.")])

    def apply(self, ctx: Context) -> None:
        delete = script("delete-etcd-data", data_dir=self.setup.data_dir, standby=paths.STANDBY_ETCD_MANIFEST)
        ctx.run_command(stop(ctx, self.setup) + delete)


class DropPod(RemovePod):
    """Removes the pod that this run has started, if its learner has been dropped."""

    def __init__(self, name: str) -> None:
        super().__init__(STACKED)
        self.name, self.title = name, "Delete the static pod of a learner that was not promoted"

    def check(self, ctx: Context) -> Verdict:
        return super().check(ctx) if ctx.has_changed(StartPod) else Done()

    def while_member(self, ctx: Context, member: str) -> Verdict:
        return Done()

    def cleans_up(self, ctx: Context) -> bool:
        return True
