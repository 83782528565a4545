"""A namespace of a real API server with Tinkerbell's CRDs, as its own admin sees it."""

import base64
import json
import secrets
from pathlib import Path

import requests
import yaml
from requests.adapters import HTTPAdapter, Retry

from tests.lab import wait_until

CHECKOUT = Path(__file__).parents[2]
REAL_CRDS = CHECKOUT.parent / "shared/data/tinkerbell/crds"
KINDS = {
    "hardware": ("tinkerbell.org", "Hardware"),
    "templates": ("tinkerbell.org", "Template"),
    "workflows": ("tinkerbell.org", "Workflow"),
    "machines": ("bmc.tinkerbell.org", "Machine"),
    "jobs": ("bmc.tinkerbell.org", "Job"),
    "tasks": ("bmc.tinkerbell.org", "Task"),
    "secrets": ("", "Secret"),
}
OWNER = "v1alpha1.tinkerbell.org/ownerName"
CAPT = {OWNER: "capi-1", "v1alpha1.tinkerbell.org/ownerNamespace": "capi"}


def _crd(plural, old):
    """Tinkerbell's own where they lie beside the checkout, else one that takes anything."""
    group, kind = KINDS[plural]
    folder = REAL_CRDS / "tink-v0.12.2" if old and group == "tinkerbell.org" else REAL_CRDS
    if (real := folder / f"{group}_{plural}.yaml").exists():
        return yaml.safe_load(real.read_text())
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1alpha1", "served": True, "storage": True, "schema": anything}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"subresources": {"status": {}}}],
        },
    }


def install_crds(cluster, old):
    if getattr(cluster, "has_old_crds", None) != old:
        crds = {
            "apiVersion": "v1",
            "kind": "List",
            "items": [_crd(name, old) for name in KINDS if name != "secrets"],
        }
        cluster.kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", input=json.dumps(crds))
        cluster.kubectl("wait", "--for=condition=Established", "--all", "crd")
        cluster.has_old_crds = old


class Stack:
    def __init__(self, cluster, folder, old=False):
        install_crds(cluster, old)
        self.cluster, self.old, self.namespace = cluster, old, f"tink-{secrets.token_hex(3)}"
        self.server = f"https://{cluster.endpoint}"
        self.admin_kubeconfig = cluster.control_plane.read("/etc/kubernetes/admin.conf").decode()
        admin = yaml.safe_load(self.admin_kubeconfig)
        self._ca, user = (
            admin["clusters"][0]["cluster"]["certificate-authority-data"],
            admin["users"][0]["user"],
        )
        self._files = folder / f"{self.namespace}.crt", folder / f"{self.namespace}.pem"
        self._files[0].write_bytes(base64.b64decode(self._ca))
        self._files[1].write_bytes(
            b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
        )
        self._session = requests.Session()
        self._session.trust_env = False
        # A kind that has just been defined is answered with 429 for a moment.
        self._session.mount("https://", HTTPAdapter(max_retries=Retry(10, allowed_methods=None)))
        self._session.verify, self._session.cert = map(str, self._files)
        cluster.kubectl("create", "namespace", self.namespace)
        access = (CHECKOUT / "deploy/tinkerbell-access.yaml").read_text()
        cluster.kubectl("apply", "--namespace", self.namespace, "--filename=-", input=access)

    @property
    def kubeconfig(self):
        """With no more rights than the docs ask for."""
        token = wait_until(lambda: self.get("secrets", "nodeyard-token").get("data"), "a token")["token"]
        return yaml.safe_dump(
            {
                "clusters": [
                    {"name": "c", "cluster": {"server": self.server, "certificate-authority-data": self._ca}}
                ],
                "users": [{"name": "u", "user": {"token": base64.b64decode(token).decode()}}],
                "contexts": [
                    {"name": "x", "context": {"cluster": "c", "user": "u", "namespace": self.namespace}}
                ],
            }
        )

    def _request(self, method, plural, tail="", body=None):
        root = f"apis/{KINDS[plural][0]}/v1alpha1" if KINDS[plural][0] else "api/v1"
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        url = f"{self.server}/{root}/namespaces/{self.namespace}/{plural}{tail}"
        response = self._session.request(method, url, json=body, headers=headers, timeout=30)
        assert response.ok or (response.status_code == 404 and method != "POST"), response.text
        return response.json() if response.ok else None

    def get(self, plural, name):
        return self._request("GET", plural, f"/{name}")

    def list(self, plural):
        return self._request("GET", plural)["items"]

    def names(self, plural):
        return [one["metadata"]["name"] for one in self.list(plural)]

    def create(self, plural, name, spec, **metadata):
        group, kind = KINDS[plural]
        head = {"apiVersion": f"{group}/v1alpha1", "kind": kind, "metadata": {"name": name} | metadata}
        return self._request("POST", plural, body=head | {"spec": spec})

    def patch(self, plural, name, **changes):
        return self._request("PATCH", plural, f"/{name}{'/status' if 'status' in changes else ''}", changes)

    def delete(self, plural, name):
        self._request("DELETE", plural, f"/{name}")

    def add_hardware(self, name, mac, address, *, bmc="127.0.0.1", labels=None, **spec):
        """As someone else would have made it."""
        dhcp = {
            "mac": mac,
            "hostname": name,
            "uefi": True,
            "ip": {"address": address, "netmask": "255.255.255.0"},
        }
        base = {
            "interfaces": [{"dhcp": dhcp, "netboot": {"allowPXE": False}}],
            "disks": [{"device": "/dev/nvme0n1"}],
            "metadata": {"instance": {"id": mac, "hostname": name}},
        }
        if bmc:
            self.create("machines", f"bmc-{name}", {"connection": {"host": bmc, "insecureTLS": True}})
            base["bmcRef"] = {"kind": "Machine", "name": f"bmc-{name}"}
        return self.create("hardware", name, base | spec, labels=labels or {})

    def netboots(self, name):
        return [
            one["dhcp"]["mac"]
            for one in self.get("hardware", name)["spec"]["interfaces"]
            if one.get("netboot", {}).get("allowPXE")
        ]

    def user_data(self, name):
        return self.get("hardware", name)["spec"].get("userData", "")

    def owner(self, name):
        return self.get("hardware", name)["metadata"].get("labels", {}).get(OWNER)

    def assert_is_disarmed(self, name):
        assert (self.netboots(name), self.user_data(name)) == ([], "")
        left = [one for plural in ("workflows", "jobs", "templates") for one in self.names(plural)]
        assert [one for one in left if one.startswith("nodeyard-")] == []
