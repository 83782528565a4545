from typing import Any

from django.core.management.base import BaseCommand, CommandError

from controlplane import installation
from controlplane.errors import Refusal


class UnpreparedCommand(BaseCommand):
    """Takes the database as it is: it does not migrate, and makes neither a key nor a first user."""

    requires_system_checks = []

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            with installation.using_database():
                return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(refusal) from None
