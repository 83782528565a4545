"""KubeOne's manifest. Its dynamic workers are no hosts."""

from nodes.imports.documents import Map, map_at, maps_at, text_at
from nodes.imports.reading import Entry, Hop, Login, Reading, Unreadable, port_of
from nodes.validators import format_taint

KIND = "KubeOneCluster"
PARTS = {"controlPlane": "control-plane", "staticWorkers": "worker"}
OF_MANIFEST = ("apiVersion", "kind", "name", "dynamicWorkers", *PARTS)
OF_HOSTS = (
    *("hostname", "publicAddress", "privateAddress", "sshPort", "sshUsername"),
    *("bastion", "bastionPort", "bastionUser", "labels", "taints"),
)


def read(document: Map, reading: Reading) -> None:
    reading.format = "kubeone"
    for part, role in PARTS.items():
        for host in maps_at(map_at(document, part), "hosts"):
            with reading:
                reading.add(reading.nodes, _entry(host, role, text_at(document, "name")))
            for key in (key for key in host if key not in OF_HOSTS):
                reading.ignore(
                    "keys of hosts", key, host.line_of(key), f"Nodeyard reads: {', '.join(OF_HOSTS)}."
                )
    for key in (key for key in document if key not in OF_MANIFEST):
        reading.ignore("keys", key, document.line_of(key), "`adopt` reads the settings from the cluster.")
    if not (reading.nodes or reading.has_errors):
        raise Unreadable(
            None, "The manifest has no hosts.", "Give what `kubeone config dump --tfjson` prints."
        )
    if document.get("dynamicWorkers"):
        cause = "Dynamic workers are not hosts yet, and are left out."
        reading.warn(document.line_of("dynamicWorkers"), cause, "`adopt` finds those that exist.")


def _entry(host: Map, role: str, cluster: str) -> Entry:
    private = text_at(host, "privateAddress")
    address = text_at(host, "publicAddress") or private
    if not address:
        raise Unreadable(host.line, "This host has no address.", "Give its publicAddress or privateAddress.")
    taints = [
        {key: text_at(one, key) for key in ("key", "value", "effect")} for one in maps_at(host, "taints")
    ]
    fields = {
        "address": address,
        "port": text_at(host, "sshPort") and _port(host, "sshPort"),
        "node_ip": private,
        "cluster": cluster,
        "labels": {key: text_at(map_at(host, "labels"), key) for key in map_at(host, "labels")},
        "taints": list(map(format_taint, taints)),
    }
    user = text_at(host, "sshUsername") or "root"
    hop = Hop(
        text_at(host, "bastion"), _port(host, "bastionPort"), Login(text_at(host, "bastionUser") or user)
    )
    given = {key: value for key, value in fields.items() if value}
    name = text_at(host, "hostname") or address
    return Entry(name, host.line, given, (role,), Login(user), (hop,) if hop.address else ())


def _port(host: Map, key: str) -> int:
    return 22 if text_at(host, key) in ("", "0") else port_of(text_at(host, key), host.line_of(key))
