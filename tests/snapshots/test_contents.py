"""Opening a snapshot that a real etcd has written."""

import base64
import json
import os
import random
import subprocess

import pytest
import requests
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from nacl.secret import SecretBox

from controlplane.accounts.actor import Actor
from controlplane.errors import Refusal
from nodes.models import Cluster
from provisioning.errors import Failure
from provisioning.snapshots import adding, contents, store, stored_objects
from provisioning.snapshots.models import Snapshot
from tests import lab
from tests.lab import wait_until
from tests.lab.rootfs import rootfs
from tests.snapshots import samples
from tests.support.installation import free_port
from tests.support.requirements import require

PAGE = 4096


@pytest.fixture(scope="module")
def taken(tmp_path_factory):
    """A snapshot with several levels of pages, large values, overwritten keys and deleted keys."""
    require(lab.why_unavailable())
    folder, programs, chance = tmp_path_factory.mktemp("etcd"), rootfs() / "usr/bin", random.Random(1)
    client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    urls = {
        "listen-client": client,
        "advertise-client": client,
        "listen-peer": peer,
        "initial-advertise-peer": peer,
    }
    flags = [*(f"--{name}-urls={url}" for name, url in urls.items()), f"--initial-cluster=default={peer}"]

    def put(key, size):
        encoded = (base64.b64encode(one).decode() for one in (key.encode(), chance.randbytes(size)))
        return {"requestPut": dict(zip(("key", "value"), encoded, strict=True))}

    def etcdctl(*arguments):
        return subprocess.run(
            [programs / "etcdctl", f"--endpoints={client}", *arguments], capture_output=True, check=False
        )

    with subprocess.Popen([programs / "etcd", *flags], cwd=folder, stderr=subprocess.DEVNULL) as etcd:
        try:
            wait_until(lambda: etcdctl("endpoint", "health").returncode == 0, "etcd")
            for batch in (*range(20), 3):
                puts = [
                    put(f"/registry/pods/{batch:02}/{one}", chance.choice((9, 900, 9000)))
                    for one in range(100)
                ]
                requests.post(f"{client}/v3/kv/txn", json={"success": puts}, timeout=30).raise_for_status()
            etcdctl("del", "--prefix", "/registry/pods/05/")
            etcdctl("put", "/registry/minions/one", "x")
            etcdctl("snapshot", "save", folder / "snapshot.db")
        finally:
            etcd.kill()
    return (folder / "snapshot.db").read_bytes()


@pytest.mark.parametrize("storage", ["folder", pytest.param("bucket", marks=pytest.mark.slow)])
def test_only_the_latest_revision_of_each_live_key_counts(taken, storage, request):
    request.getfixturevalue(storage)
    found = contents.read(samples.written(data=taken))
    assert (found.objects, found.nodes, found.has_alarm, found.kubeadm) == (1901, 1, False, {})


def test_a_database_with_a_ruined_page_is_corrupt_although_its_checksum_matches(taken, folder):
    for marker in (taken[16:20], b"/registry/pods/07/", b"/registry/minions/one"):
        ruined = bytearray(taken[:-32])
        while (at := ruined.find(marker)) >= 0:
            ruined[at - at % PAGE : at - at % PAGE + PAGE] = bytes(PAGE)
        ruined[16:20] = taken[16:20]
        with pytest.raises(Failure, match="is corrupt"):
            contents.read(samples.written(data=samples.with_trailer(bytes(ruined))))


def test_a_file_is_added_once_with_its_cluster_and_its_time(taken, folder, db):
    file, actor = folder / samples.written("elsewhere", taken).name, Actor.command_line()
    added = adding.add_file(file, actor=actor)
    stored = Snapshot.objects.get()
    assert (stored.cluster, stored.object_count, samples.content(stored)) == (
        Cluster.objects.get(),
        1901,
        taken,
    )
    assert (
        stored.created_at.isoformat() == store.manifest_of(stored).created_at == added.created_at.isoformat()
    )
    with pytest.raises(Refusal, match="already been added"):
        adding.add_file(file, actor=actor)
    with pytest.raises(Refusal, match="is corrupt"):
        adding.add_file(folder / samples.written("no-database").name, "other", actor=actor)
    assert (len(list(folder.iterdir())), Cluster.objects.count()) == (3, 1)


def sealed(provider, secret, key, plain):
    nonce = os.urandom(16)
    if provider == "aesgcm":
        return nonce[:12] + AESGCM(secret).encrypt(nonce[:12], plain, key)
    if provider == "secretbox":
        return bytes(SecretBox(secret).encrypt(plain))
    padding = 16 - len(plain) % 16
    return nonce + Cipher(algorithms.AES(secret), modes.CBC(nonce)).encryptor().update(
        plain + bytes([padding] * padding)
    )


@pytest.mark.parametrize("provider", ["aescbc", "aesgcm", "secretbox"])
def test_an_object_that_is_encrypted_at_rest_is_read_only_with_its_key(provider):
    secret, key = os.urandom(32), b"/registry/configmaps/a/b"
    stored = f"k8s:enc:{provider}:v1:one:".encode() + sealed(provider, secret, key, b"k8s\0\x12\x02hi")

    def configuration(secret):
        keys = [{"name": "one", "secret": base64.b64encode(secret).decode()}]
        return json.dumps({"resources": [{"providers": [{"identity": {}}, {provider: {"keys": keys}}]}]})

    assert stored_objects.opened(key, stored, configuration(secret)) == b"hi"
    assert [stored_objects.opened(key, stored, one) for one in (configuration(bytes(32)), "")] == [b"", b""]
