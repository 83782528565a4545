"""Reading which API server the cluster's kube-proxy uses."""

from urllib.parse import urlsplit

from provisioning.remote import pki
from provisioning.remote.kube import Kube
from provisioning.remote.tunnel import LOOPBACK

CONFIG_MAP = "/api/v1/namespaces/kube-system/configmaps/kube-proxy"
KEY = "kubeconfig.conf"


def local_server(kube: Kube, endpoint: str) -> str:
    """Return kube-proxy's server if that is a proxy on each node and the cluster's endpoint is not, or ""."""
    server = pki.Kubeconfig.parse(((kube.get(CONFIG_MAP) or {}).get("data") or {}).get(KEY, "")).server
    is_local = urlsplit(server).hostname in LOOPBACK and urlsplit(f"//{endpoint}").hostname not in LOOPBACK
    return server if is_local else ""
