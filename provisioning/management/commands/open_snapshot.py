from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from controlplane import installation
from controlplane.accounts.actor import Actor
from controlplane.errors import Refusal
from controlplane.management.unprepared import UnpreparedCommand
from provisioning.snapshots import actions, store, unpacking
from provisioning.snapshots.models import Snapshot


class Command(UnpreparedCommand):
    help = "Decrypt an etcd snapshot and its PKI into a new folder. A file needs only the encryption key."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("snapshot", metavar="NAME_OR_FILE", help="write a file with a slash: ./FILE")
        parser.add_argument("folder", metavar="FOLDER", type=Path, help="a new or empty one")

    def handle(self, *, snapshot: str, folder: Path, **_: Any) -> str:
        # Files bear their snapshots' names, so the working directory must not decide which is meant.
        if store.NAME.fullmatch(snapshot):
            done = actions.open_into(_find(snapshot), folder.absolute(), actor=Actor.command_line())
        else:
            done = unpacking.unpack_file(Path(snapshot), folder.absolute())
        manifest = done.manifest
        return (
            f"Opened the snapshot of {manifest.cluster}, taken at {manifest.created_at}: "
            f"revision {manifest.revision}, etcd {manifest.etcd_version}.\n"
            f"{folder / 'snapshot.db'}: {done.size:,} bytes, SHA-256 {done.sha256}\n"
            f"{folder / 'pki'}: the files of {', '.join(sorted(manifest.pki)) or 'no host'}\n"
            "They hold the cluster's Secrets and keys, unencrypted. Delete them when you are done."
        )


def _find(name: str) -> Snapshot:
    as_file = f"For a file, write ./{name}"
    try:
        installation.require_existing()
    except Refusal as refusal:
        raise Refusal(refusal.cause, f"{refusal.remedy} {as_file}") from None
    if snapshot := Snapshot.objects.filter(name=name).first():
        return snapshot
    raise Refusal(f"There is no snapshot named {name}.", f"/api/v1/snapshots/ lists them. {as_file}")
