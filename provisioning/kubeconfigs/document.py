"""The text of a kubeconfig."""

import base64

import yaml

from nodes.models import Cluster


class _Quoted(str):
    """kubectl takes a bare `y` for a boolean and `1e3` for a number, and PyYAML would leave both bare."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(_Quoted, lambda out, text: out.represent_scalar("tag:yaml.org,2002:str", text, '"'))


def text_of(cluster: Cluster, account: str, token: str) -> str:
    # Every entry bears the cluster's name, so that several such files can be merged.
    name, user = _Quoted(cluster.name), f"{account}@{cluster.name}"
    server = {
        "server": f"https://{cluster.endpoint}",
        "certificate-authority-data": _embedded(cluster.ca_certificate),
    }
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": user}}],
        "current-context": name,
    }
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False)


def _embedded(pem: str) -> str:
    return base64.b64encode(pem.encode()).decode()
