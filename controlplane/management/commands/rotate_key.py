from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from controlplane import encryption, installation, key_rotation
from controlplane.accounts.actor import Actor
from controlplane.management.unprepared import UnpreparedCommand


class Command(UnpreparedCommand):
    help = "Encrypt every secret with a new key, or with the first of NODEYARD_ENCRYPTION_KEYS."

    def add_arguments(self, parser: CommandParser) -> None:
        choice = parser.add_mutually_exclusive_group()
        choice.add_argument(
            "--new-key", action="store_true", help="only print a key, for NODEYARD_ENCRYPTION_KEYS"
        )
        choice.add_argument(
            "--drop-old-keys",
            action="store_true",
            help="then leave only the new key in the key file; earlier backups need the old ones",
        )

    def handle(self, *, new_key: bool, drop_old_keys: bool, **_: Any) -> str:
        if new_key:
            return encryption.new_key()
        installation.require_existing()
        installation.prepare()
        done = key_rotation.rotate(drop_old_keys=drop_old_keys, actor=Actor.command_line())
        return (
            f"Every secret now has the key {done.key}, the first in {encryption.key_source()}; "
            f"{done.secrets} were encrypted again.\n{_next_step(done, drop_old_keys)}"
        )


def _next_step(done: key_rotation.Rotation, dropped: bool) -> str:
    if not settings.NODEYARD_ENCRYPTION_KEYS:
        old = (
            "The old keys are gone from it, so earlier backups need your own copy of them."
            if dropped
            else "The old keys stay in it, because earlier backups need them."
        )
        return f"{old} Copy the file to where you keep the key: new backups need it."
    if done.old_keys:
        return "Once every process has that key first, the others can go. Keep them for earlier backups."
    return "That is the only key. To change it, make one with --new-key, and add it to that setting first."
