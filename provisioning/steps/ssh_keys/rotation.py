"""One host's part in the rotation of a credential's key.

From the moment that a new key exists until the last host has lost the old key, Nodeyard logs in with either.
So no interruption and no offline host can lock it out.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import reduce
from operator import add

from nodes import ssh_keys
from nodes.models import Credential, JumpHost, Node, SshEndpoint
from provisioning.errors import Failure, PlanOutdated, Transient
from provisioning.remote import sections
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.steps.base.context import Context

START_AGAIN = "Start a new `rotate-ssh-key` run."


@dataclass(frozen=True)
class Keys:
    old_private: str
    new_private: str
    new_public: str


@dataclass(frozen=True)
class Rotation:
    credential_id: int
    old_public: str
    jump_host_id: int | None  # None if the host is the run's node

    @property
    def old_fingerprint(self) -> str:
        return ssh_keys.fingerprint(self.old_public)

    def credential(self) -> Credential:
        """Read the credential afresh, because the runs of its other hosts change it too."""
        if credential := Credential.objects.filter(pk=self.credential_id).first():
            return credential
        raise PlanOutdated("The credential has been deleted.", START_AGAIN)

    def host(self, ctx: Context) -> SshEndpoint:
        if self.jump_host_id is None:
            return ctx.node
        if host := JumpHost.objects.filter(pk=self.jump_host_id).first():
            return host
        raise PlanOutdated(f"The jump host {ctx.run.subject} has been deleted.", START_AGAIN)

    def is_pending(self, ctx: Context) -> bool:
        is_restarted = self.credential().public_key == self.old_public  # someone has stored the old key again
        return is_restarted or self.host(ctx).removed_key != self.old_fingerprint

    def keys(self) -> Keys | None:
        """Return None until the new key has been generated."""
        credential = self.credential()
        if credential.retiring_public_key != self.old_public:
            if credential.public_key != self.old_public:
                raise PlanOutdated(
                    f"The key of {credential} has changed since this run was requested.", START_AGAIN
                )
            return None
        own, second = str(credential.private_key), str(credential.second_private_key)
        old, new = (second, own) if credential.has_switched else (own, second)
        return Keys(old, new, ssh_keys.read_private_key(new)[1])

    def accepts(self, ctx: Context, private_key: str) -> bool:
        """Whether a new connection gets in with this key. On a node, it must also become root.

        If the key is refused, the same connection logs in with the other key, because sshd blocks an address
        after a few failed logins (PerSourcePenalties), and so does fail2ban.
        """
        with ctx.hosts.new_shell(self.host(ctx), first_key=private_key) as shell:
            if self.jump_host_id is None:
                shell.read(Script.inline("log-in", "true"))
            return shell.connection.is_first_key_accepted

    def files(self, ctx: Context) -> dict[str, str]:
        reading = script("authorized-keys", mark=sections.MARK, user=self.credential().username)
        if self.jump_host_id is None:
            return sections.of_kind(sections.split(ctx.shell.read(reading)), "file")
        with ctx.hosts.new_shell(self.host(ctx)) as shell:
            return sections.of_kind(sections.split(shell.read(reading)), "file")

    def write(self, ctx: Context, before: dict[str, str], after: dict[str, str]) -> None:
        writes = (
            script("write-authorized-keys", path=path, before=before[path], after=after[path])
            for path in after
        )
        try:
            self._run(ctx, reduce(add, writes))
        except Failure as problem:
            if not before.items() <= self.files(ctx).items():  # something else has just written to a file
                raise Transient(problem.cause, "Resume the run.") from None
            raise

    def _run(self, ctx: Context, writing: Script) -> None:
        if self.jump_host_id is None:
            ctx.run_command(writing)
            return
        # Without root there is no spool. The write is atomic, and refuses a file that has changed.
        with ctx.hosts.new_shell(self.host(ctx)) as shell:
            ctx.lease.renew()
            ctx.log(shell.read(writing).decode(errors="replace").strip())

    def problems(self, ctx: Context) -> Iterator[Failure]:
        host, credential = self.host(ctx), self.credential()
        if host.credential_id != credential.pk:
            raise PlanOutdated(f"{host} no longer uses the credential {credential}.", START_AGAIN)
        # Connect, so that an offline host is deferred before anything changes.
        with ctx.hosts.new_shell(host) if self.jump_host_id else nullcontext(ctx.shell):
            host.refresh_from_db(fields=["host_key"])
        twins = Credential.objects.filter(public_key=self.old_public, username=credential.username)
        for model in (Node, JumpHost):
            same_account = model.objects.filter(
                host_key=host.host_key, credential__in=twins.exclude(pk=credential.pk)
            )
            if other := same_account.first():
                yield Failure(
                    f"{other} is the same machine as {host}, and its credential {other.credential} "
                    "has the same user and key, so it would be locked out.",
                    f"Give {other} the credential {credential}. {START_AGAIN}",
                )
