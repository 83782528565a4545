"""A cluster's admin kubeconfig, made from what the inventory holds."""

import base64
import re

import yaml
from django.http import HttpResponse

from controlplane import downloads
from nodes.models import Cluster

MEDIA_TYPE = downloads.YAML
PEM_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----.+?-----END \1-----", re.DOTALL)


class _Quoted(str):
    """kubectl takes a bare `y` for a boolean and `1e3` for a number, and PyYAML would leave both bare."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(_Quoted, lambda out, text: out.represent_scalar("tag:yaml.org,2002:str", text, '"'))


def text_of(cluster: Cluster) -> str | None:
    """None if a part of it is missing."""
    certificate = _blocks(cluster.admin_certificate, "CERTIFICATE")
    key = _blocks(cluster.admin_certificate, "PRIVATE KEY")
    if not (cluster.endpoint and cluster.ca_certificate and certificate and key):
        return None
    # Every entry bears the cluster's name, so that several such files can be merged.
    name, user = _Quoted(cluster.name), f"{cluster.name}-admin"
    server = {
        "server": f"https://{cluster.endpoint}",
        "certificate-authority-data": _embedded(cluster.ca_certificate),
    }
    secrets = {"client-certificate-data": _embedded(certificate), "client-key-data": _embedded(key)}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": user, "user": secrets}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": user}}],
        "current-context": name,
    }
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False)


def attachment(cluster: Cluster, text: str) -> HttpResponse:
    return downloads.attachment(f"{cluster.name}.kubeconfig", text)


def _blocks(pem: str, kind: str) -> str:
    return "".join(f"{block[0]}\n" for block in PEM_BLOCK.finditer(pem) if block[1].endswith(kind))


def _embedded(pem: str) -> str:
    return base64.b64encode(pem.encode()).decode()
