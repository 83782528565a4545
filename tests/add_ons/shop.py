"""A chart with a CRD, a Secret and a Deployment."""

import json

from tests.lab import charts

REPOSITORY = "https://charts.example/stable"
SECRET = """\
apiVersion: v1
kind: Secret
metadata: {name: shop}
stringData:
  password: {{ .Values.password | default "none" | toJson }}
"""
# Templates that a version can have, by name.
EXTRAS = {
    "banner": "{apiVersion: v1, kind: ConfigMap, metadata: {name: banner}, data: {text: hello}}",
    "space": "{apiVersion: v1, kind: Namespace, metadata: {name: shop-data}}",
}


def crd(*fields):
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in fields}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {"group": "shop.example", "scope": "Cluster", "names": {"plural": "tills", "kind": "Till"}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "tills.shop.example"},
        "spec": spec | {"versions": [version]},
    }


def chart(version, fields=("colour",), extras=()):
    files = {"crds/tills.yaml": json.dumps(crd(*fields))}
    templates = {"deployment": charts.DEPLOYMENT, "secret": SECRET} | {name: EXTRAS[name] for name in extras}
    return charts.chart(
        "shop", version, files | {f"templates/{name}.yaml": one for name, one in templates.items()}
    )


def entry(version, **fields):
    return {
        "name": "shop",
        "namespace": "shop",
        "repository": REPOSITORY,
        "chart": "shop",
        "version": version,
    } | fields
