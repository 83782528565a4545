"""YurtHub as a program and as an image, and the cluster objects that it needs."""

from pathlib import Path
from typing import Any

import yaml

from .images import Image, python_files
from .settings import CHECKOUT, FILES

REAL_CRD = CHECKOUT.parent / "shared/data/openyurt/apps.openyurt.io_nodepools.yaml"
STAND_IN = Path(__file__).resolve().with_name("yurthub_stand_in.py")


def hub_program(tag: str, path: Path | str = STAND_IN) -> bytes:
    program = Path(path).read_bytes()
    return (
        program.replace(b'VERSION = "v1.7.0"', f'VERSION = "{tag}"'.encode()) if path == STAND_IN else program
    )


def hub_image(tag: str, path: Path | str = STAND_IN) -> Image:
    """It has Python even for a real hub, so that it can be a workload too."""
    files = python_files() | {"usr/local/bin/yurthub": hub_program(tag, path)}
    return [f"docker.io/openyurt/yurthub:{tag}"], "/usr/local/bin/yurthub", files


def nodepool_crd() -> dict[str, Any]:
    """OpenYurt's own CRD where it lies beside the checkout, else a minimal one."""
    source = REAL_CRD if REAL_CRD.exists() else FILES / "nodepool-crd.yaml"
    crd: dict[str, Any] = yaml.safe_load(source.read_text())
    crd["spec"].pop("conversion", None)  # the webhook is part of yurt-manager
    return crd


def hub_objects() -> list[dict[str, Any]]:
    return list(yaml.safe_load_all((FILES / "yurthub-objects.yaml").read_text()))
