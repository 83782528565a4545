from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from controlplane.accounts.actor import Actor
from controlplane.management.base import NodeyardCommand
from provisioning.snapshots import adding


class Command(NodeyardCommand):
    help = (
        "Add an etcd snapshot file that another Nodeyard has taken, so that `recover` can use it. "
        "The encryption key that the snapshot was taken with must be among this installation's keys."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="a file from a snapshot storage")
        parser.add_argument(
            "--cluster", default="", metavar="NAME", help="the cluster's name (default: as in the snapshot)"
        )

    def handle(self, *, file: Path, cluster: str, **_: Any) -> str:
        added = adding.add_file(file.absolute(), cluster, actor=Actor.command_line())
        return (
            f"Added the snapshot {added} to the cluster {added.cluster}. It was taken at "
            f"{added.created_at:%F %H:%M} UTC, and has {added.object_count:,} objects."
        )
