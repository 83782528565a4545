from typing import Any

from django.core.management.base import BaseCommand, CommandError

from controlplane import installation
from controlplane.errors import Refusal


class NodeyardCommand(BaseCommand):
    """Runs on a prepared database, and shows a refusal as one line."""

    requires_system_checks = []

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            installation.prepare()
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(refusal) from None
