"""The cluster objects that YurtHub needs."""

from typing import Any

import yaml

from .settings import CHECKOUT, FILES

REAL_CRD = CHECKOUT.parent / "shared/data/openyurt/apps.openyurt.io_nodepools.yaml"


def nodepool_crd() -> dict[str, Any]:
    """OpenYurt's own CRD where it lies beside the checkout, else a minimal one."""
    source = REAL_CRD if REAL_CRD.exists() else FILES / "nodepool-crd.yaml"
    crd: dict[str, Any] = yaml.safe_load(source.read_text())
    crd["spec"].pop("conversion", None)  # the webhook is part of yurt-manager, which the lab lacks
    return crd


def hub_objects() -> list[dict[str, Any]]:
    return list(yaml.safe_load_all((FILES / "yurthub-objects.yaml").read_text()))
