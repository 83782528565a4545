"""The steps of `rotate-ssh-key`, in their order. Each judges by what sshd accepts."""

from nodes import actions, ssh_keys
from nodes.models import JumpHost, Node
from provisioning.engine.changes import Change
from provisioning.engine.step import Blocked, Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.kinds import RecordingStep
from provisioning.steps.ssh_keys import authorized_keys
from provisioning.steps.ssh_keys.rotation import Rotation


class RotationStep(Step):
    irreversible = shared_by_batch = True  # even a host is shared, if it is both a node and a jump host

    def __init__(self, rotation: Rotation) -> None:
        self.rotation = rotation


class GenerateKey(RotationStep):
    name = "generate-key"
    title = "Generate the credential's new key"

    def check(self, ctx: Context) -> Verdict:
        if self.rotation.keys():
            return Done()
        says = "Generate a new key for the credential {target}."
        return Needed([Change("generate-key", self.rotation.credential().name, says=says)])

    def apply(self, ctx: Context) -> None:
        key = ssh_keys.generate_like(self.rotation.old_public)
        with ctx.lease.exclusive():
            if self.rotation.keys() is None:
                credential = self.rotation.credential()
                fields = {"second_private_key": key, "retiring_public_key": credential.public_key}
                actions.write(credential, fields, actor=ctx.run.actor, verb="begin-rotation")
                for model in (Node, JumpHost):
                    model.objects.filter(removed_key=self.rotation.old_fingerprint).update(removed_key="")


class AuthorizeKey(RotationStep):
    name = "authorize-key"
    title = "Add the new key, and log in with it"
    repeats_on_resume = True

    def check(self, ctx: Context) -> Verdict:
        rotation, keys = self.rotation, self.rotation.keys()
        if keys and rotation.accepts(ctx, keys.new_private):
            return Done()
        files = rotation.files(ctx)
        with_old = [path for path, text in files.items() if authorized_keys.has(text, rotation.old_public)]
        if not (paths := with_old or list(files)[:1]):
            cause = f"{rotation.host(ctx)} has no authorized_keys file for {rotation.credential().username}."
            return Blocked([Failure(cause, "Create that file, with the credential's public key in it.")])
        if keys and any(authorized_keys.has(text, keys.new_public) for text in files.values()):
            cause = (
                f"{rotation.host(ctx)} refuses the new key, although it is in {paths[0]}. The old key stays."
            )
            return Blocked(
                [Failure(cause, "Read sshd's log on the host, fix the cause, then resume the run.")]
            )
        changes = [Change("authorize-key", path, says="Add the new key to {target}.") for path in paths]
        return Needed(changes, found=({path: files[path] for path in paths},))

    def apply(self, ctx: Context, files: dict[str, str]) -> None:
        rotation, keys = self.rotation, self.rotation.keys()
        assert keys
        comment = f"nodeyard-{rotation.credential()}"
        edited = {
            path: authorized_keys.with_key(text, keys.new_public, like=rotation.old_public, comment=comment)
            for path, text in files.items()
        }
        rotation.write(ctx, files, edited)


class SwitchKey(RotationStep):
    name = "switch-key"
    title = "Make the new key the credential's key"

    def check(self, ctx: Context) -> Verdict:
        credential = self.rotation.credential()
        if credential.has_switched:
            return Done()
        says = (
            "Switch the credential {target} to the new key. The old key is kept for the hosts that need it."
        )
        return Needed([Change("switch-key", credential.name, says=says)])

    def apply(self, ctx: Context) -> None:
        with ctx.lease.exclusive():
            keys = self.rotation.keys()
            assert keys
            fields = {
                "private_key": keys.new_private,
                "public_key": keys.new_public,
                "second_private_key": keys.old_private,
            }
            actions.write(self.rotation.credential(), fields, actor=ctx.run.actor, verb="switch-key")


class RemoveOldKey(RotationStep):
    name = "remove-old-key"
    title = "Remove the old key, and check that it is refused"

    def check(self, ctx: Context) -> Verdict:
        rotation, keys = self.rotation, self.rotation.keys()
        # A jump host may give no shell, and then its owner edits the file.
        if rotation.jump_host_id and keys and not rotation.accepts(ctx, keys.old_private):
            return Done()
        files = {
            path: text
            for path, text in rotation.files(ctx).items()
            if authorized_keys.has(text, rotation.old_public)
        }
        if files:
            says = "Remove the key {old} from {target}. Whoever else uses that key loses access."
            changes = [
                Change("remove-key", path, rotation.old_fingerprint, says=says, destructive=True)
                for path in files
            ]
            return Needed(changes, found=(files,))
        if rotation.accepts(ctx, keys.old_private if keys else str(rotation.credential().private_key)):
            cause = f"{rotation.host(ctx)} accepts the old key, although it is in no authorized_keys file."
            remedy = "Remove the key from its source, such as an AuthorizedKeysCommand, then resume the run."
            # A plan only warns: before the new key is in place, that remedy would lock Nodeyard out.
            return (
                Done(f"{cause} The run will stop there.")
                if ctx.planning
                else Blocked([Failure(cause, remedy)])
            )
        return Done()

    def apply(self, ctx: Context, files: dict[str, str]) -> None:
        rotation = self.rotation
        rotation.write(
            ctx,
            files,
            {path: authorized_keys.without_key(files[path], rotation.old_public) for path in files},
        )


class RecordRotation(RecordingStep[None]):
    name = "record-rotation"
    title = "Forget the old key, if no other host needs it"
    makes_changes = False

    def __init__(self, rotation: Rotation) -> None:
        self.rotation = rotation

    def read(self, ctx: Context) -> None:
        return None

    def record(self, ctx: Context, seen: None) -> None:
        rotation, host = self.rotation, self.rotation.host(ctx)
        with ctx.lease.exclusive():
            type(host)._default_manager.filter(pk=host.pk).update(removed_key=rotation.old_fingerprint)
            host.removed_key = rotation.old_fingerprint
            credential = rotation.credential()
            is_this_rotation = (
                credential.retiring_public_key == rotation.old_public and credential.has_switched
            )
            if is_this_rotation and not any(hosts.exists() for hosts in credential.hosts_with_retiring_key()):
                fields = {"second_private_key": "", "retiring_public_key": ""}
                actions.write(credential, fields, actor=ctx.run.actor, verb="finish-rotation")
