from importlib import import_module
from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_save


class ProvisioningConfig(AppConfig):
    name = "provisioning"

    def ready(self) -> None:
        from controlplane.worker import serving_alone
        from nodes.signals import about_to_change
        from provisioning.drift import cleanup
        from provisioning.engine import lifecycle
        from provisioning.notifications import announcements
        from provisioning.runs import windows

        for package in ("fleet", "recovery"):  # this registers the workflows whose steps start runs
            import_module(f"provisioning.{package}.workflow")
        about_to_change.connect(_refuse_while_busy)
        lifecycle.ended.connect(announcements.run_ended)
        lifecycle.ended.connect(cleanup.after_run)
        lifecycle.ended.connect(_clear_missed_schedule)
        post_save.connect(_sync_schedules, sender="nodes.Cluster")
        post_save.connect(windows.follow_edit, sender="nodes.Cluster")
        serving_alone.connect(_expire_readings)


def _expire_readings(**_: Any) -> None:
    """Without this, the pages would show the last readings as current when every worker is down."""
    from provisioning.engine import background
    from provisioning.live import expiry

    background.start_repeating(expiry.expire_readings, 1)


def _sync_schedules(**arguments: Any) -> None:
    from provisioning.schedules import scheduler

    scheduler.sync_schedules(**arguments)


def _clear_missed_schedule(**arguments: Any) -> None:
    from provisioning.schedules import scheduler

    scheduler.clear_missed(**arguments)


def _refuse_while_busy(items: list[Any], **_: Any) -> None:
    from provisioning.engine import locks

    if item := locks.first_locked(items):
        raise locks.busy(item, locks.holder(item))
