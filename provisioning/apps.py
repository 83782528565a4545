from typing import Any

from django.apps import AppConfig


class ProvisioningConfig(AppConfig):
    name = "provisioning"

    def ready(self) -> None:
        from nodes.signals import about_to_change
        from provisioning.engine import lifecycle
        from provisioning.webhooks import announcements

        about_to_change.connect(_refuse_while_busy)
        lifecycle.ended.connect(announcements.run_ended)


def _refuse_while_busy(instance: Any, **_: Any) -> None:
    from provisioning.engine import locks

    if run := locks.holder(instance):
        raise locks.busy(instance, run)
