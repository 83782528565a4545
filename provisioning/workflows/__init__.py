"""The workflows. Every module in this package is imported, so a new workflow needs only one new file."""

import importlib
import pkgutil

from provisioning.workflows.base.workflow import WORKFLOWS, AnyWorkflow

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")

__all__ = ["WORKFLOWS", "in_page_order"]

PAGE_ORDER = (
    *(
        "create-cluster",
        "adopt",
        "provision",
        "join",
        "configure",
        "convert",
        "revert",
        "reset",
        "deprovision",
    ),
    *("inspect", "wipe", "power"),
    *("cordon", "drain", "uncordon", "replace", "patch", "run-script", "rotate-ssh-key"),
    *("apply", "check", "upgrade", "reboot", "renew-certs", "repair", "accept-drift", "pools", "create-pool"),
    *("add-ons", "upgrade-openyurt", "take-over"),
    *("etcd-health", "etcd-snapshot", "etcd-add", "etcd-replace", "etcd-remove", "etcd-defrag"),
    *("etcd-migrate", "etcd-restore", "recover", "reconnect", "probe"),
)


def in_page_order() -> list[AnyWorkflow]:
    """Return all workflows in the order that pages list them. Those missing from `PAGE_ORDER` come last."""
    return [WORKFLOWS[name] for name in dict.fromkeys([*PAGE_ORDER, *sorted(WORKFLOWS)])]
