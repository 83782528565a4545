from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from controlplane.accounts.actor import Actor
from controlplane.management.unprepared import UnpreparedCommand
from provisioning.backup.restoring import restore


class Command(UnpreparedCommand):
    help = "Load a backup from SQLite or PostgreSQL into either. It needs the backup's encryption key."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--replace", action="store_true", help="replace the data that is here, after saving it"
        )

    def handle(self, *, file: Path, replace: bool, **_: Any) -> str:
        done = restore(file.absolute(), replace=replace, actor=Actor.command_line())
        lines = [f"Restored the backup of {done.created_at}."]
        if done.failed_runs:
            lines += [f"Unfinished runs marked as failed: {done.failed_runs}. Each can be resumed."]
        if done.replaced:
            lines += [f"What was here before, with its audit events, is saved in {done.replaced}"]
        return "\n".join(lines)
