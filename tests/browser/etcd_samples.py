"""etcd as `etcd-health` would have stored it."""

from datetime import timedelta

from django.utils import timezone

from nodes.models import EtcdCluster, Node
from provisioning.snapshots.models import Snapshot


def url(n, port=2379):
    return f"https://192.0.2.{n}:{port}"


def topology(inventory, layout, *, members=3, control_planes=3, virtual_ip="", prefix=""):
    """All healthy. The first member leads, and has the virtual IP. Returns the members."""
    cluster, now = inventory.cluster, timezone.now()
    cluster.etcd_members.all().delete()

    def host(name, **fields):
        name = prefix + name
        fields |= {"kubernetes_name": name, "cluster": cluster, "seen_at": now} | inventory.route
        return Node.objects.create(name=name, **fields)

    planes = [
        host(f"cp{n + 1}", role="control-plane", state="plain", ready=True) for n in range(control_planes)
    ]
    hosts = [] if layout == "external" else planes[:members]
    hosts += [host(f"etcd{n + 1}", role="etcd", state="bare") for n in range(len(hosts), members)]
    rows = [
        cluster.etcd_members.create(
            member_id=f"{0x8E9E05C52164694D * (n + 1) % 2**64:x}",
            name=node.name,
            node=node,
            client_urls=[url(11 + n)],
            peer_urls=[url(11 + n, 2380)],
            version="3.5.21",
            is_leader=n == 0,
            healthy=True,
            size=48_300_000 + n * 70_000,
            certificate_expires_at=now + timedelta(days=340),
            setup={"unit": "etcd.service", "data_dir": "/var/lib/nodeyard-etcd", "files": []},
        )
        for n, node in enumerate(hosts)
    ]
    servers = []
    for n, plane in enumerate(planes):
        reached = rows[:1] if virtual_ip else rows[n : n + 1] if layout == "stacked" else rows
        endpoints = [f"https://{virtual_ip}:2379"] if virtual_ip else [one.client_urls[0] for one in reached]
        ids = [one.member_id for one in reached]
        servers.append({"node": plane.name, "endpoints": endpoints, "members": ids})
    EtcdCluster.objects.create(
        cluster=cluster, layout=layout, virtual_ip=virtual_ip, api_servers=servers, seen_at=now, health_at=now
    )
    return rows


def snapshot(cluster, name, reason="requested", **fields):
    fields = {"revision": 48211, "etcd_version": "3.5.21", "size": 48_300_000, "key": "its-own-key"} | fields
    return Snapshot.objects.create(cluster=cluster, name=name, reason=reason, sha256="0" * 64, **fields)
