import hashlib
import random

from nodes.models import Cluster
from provisioning.snapshots import store
from provisioning.snapshots.models import Snapshot

PKI = {
    "cp1": {"/etc/kubernetes/pki/ca.key": "a private key\n", "/etc/etcd/odd": "é\udcff\0"},
    "cp2": {"/etc/kubernetes/pki/ca.key": "another private key\n"},
}
BBOLT = bytes(16) + bytes.fromhex("edda0ced")


def with_trailer(database):
    return database + hashlib.sha256(database).digest()


def etcd_bytes(size=5000, seed=0):
    return with_trailer(BBOLT + b"a Secret" + random.Random(seed).randbytes(size))


def etcd_chunks(mebibytes):
    """A large snapshot that is never in memory at once."""
    digest, block = hashlib.sha256(), BBOLT.ljust(1 << 15, b"x")
    for _ in range(mebibytes * 32):
        digest.update(block)
        yield block
    yield digest.digest()


def in_pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def unsaved(name="prod-1", cluster=None):
    cluster = cluster or Cluster(name="prod")
    return Snapshot(name=name, cluster=cluster, reason="requested", revision=42, etcd_version="3.5.21")


def written(name="prod-1", data=None, cluster=None, pki=PKI):
    store.write(snapshot := unsaved(name, cluster), pki, [data or etcd_bytes()])
    return snapshot


def saved(name="prod-1", cluster="prod", **options):
    snapshot = written(name, cluster=Cluster.objects.get_or_create(name=cluster)[0], **options)
    snapshot.save()
    return snapshot


def content(snapshot):
    return b"".join(store.read(snapshot))
