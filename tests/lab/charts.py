"""Helm, and charts that the lab can run."""

import gzip
import json
from pathlib import Path

import yaml

from nodes.releases import HELM

from . import openyurt
from .images import tar_bytes
from .releases import conda_environment
from .settings import PAUSE_IMAGE

DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}, version: "{{ .Chart.Version }}"}
    spec:
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      containers:
        - {name: main, image: "{{ .Values.pause }}", imagePullPolicy: Never}
"""


def helm() -> Path:
    return conda_environment(f"helm-{HELM}", f"kubernetes-helm=={HELM[1:]}") / "bin/helm"


def chart(name: str, version: str, files: dict[str, str]) -> bytes:
    every = {
        "Chart.yaml": json.dumps({"apiVersion": "v2", "name": name, "version": version}),
        "values.yaml": json.dumps({"replicas": 1, "pause": PAUSE_IMAGE}),
    } | files
    return gzip.compress(
        tar_bytes({f"{name}/{path}": text.encode() for path, text in every.items()}), mtime=0
    )


def openyurt_stand_ins(version: str) -> list[bytes]:
    """Charts with what YurtHub needs. The pod of yurt-manager does nothing."""
    crd, objects = yaml.safe_dump(openyurt.nodepool_crd()), yaml.safe_dump_all(openyurt.hub_objects())
    return [
        chart("yurt-manager", version, {"crds/nodepools.yaml": crd, "templates/manager.yaml": DEPLOYMENT}),
        chart("yurthub", version, {"templates/objects.yaml": objects}),
    ]


def packed(folder: Path) -> bytes:
    files = {
        str(one.relative_to(folder.parent)): one.read_bytes() for one in folder.rglob("*") if one.is_file()
    }
    return gzip.compress(tar_bytes(files), mtime=0)
