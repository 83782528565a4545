"""Jump hosts, reverse tunnels and connections that are cut."""

import selectors
import socket
import threading
import zlib
from contextlib import suppress

import pytest

from provisioning.remote.transfers import GZIP_LEVEL
from tests.conftest import KUBERNETES
from tests.lab import binaries, wait_until
from tests.support import witness
from tests.support.api import step
from tests.support.installation import CHECKOUT


def accept_only(host, rule):
    chain = "add chain inet wall in { type filter hook input priority 0; policy drop; }"
    rules = ("iif lo accept", "ct state established,related accept", rule)
    host.sh(
        "nft --file -",
        input="\n".join(
            ["add table inet wall", chain, *(f"add rule inet wall in {one}" for one in rules if one)]
        ),
    )


def test_two_jump_hosts_each_with_its_own_pinned_key(hosts_only):
    api, (outer, inner, host) = hosts_only.api, (hosts_only.boot(kubernetes=None) for _ in range(3))
    accept_only(inner, f"ip saddr {outer.address} accept")
    accept_only(host, f"ip saddr {inner.address} accept")
    api.add("jump-hosts", name="outer", address=outer.address, credential="lab")
    api.add("jump-hosts", name="inner", address=inner.address, credential="lab", via="outer")
    hosts_only.enter(host, via="inner")

    api.run("probe", host.name)
    for path, machine in (
        ("jump-hosts/outer/", outer),
        ("jump-hosts/inner/", inner),
        (f"nodes/{host.name}/", host),
    ):
        assert api.get(path)["host_key"].split() == machine.host_key.split()[:2]

    key = "/etc/ssh/ssh_host_ed25519_key"
    inner.sh(f"rm {key}*; ssh-keygen -q -t ed25519 -N '' -f {key}; systemctl restart ssh")
    assert "host key of inner has changed" in api.run("probe", host.name, state="failed")["error"]
    api.expect(
        200,
        "POST",
        "jump-hosts/inner/accept-host-key/",
        {"fingerprint": inner.sh(f"ssh-keygen -lf {key}").split()[1]},
    )
    api.run("probe", host.name)

    inner.sh("echo 'AllowTcpForwarding no' >/etc/ssh/sshd_config.d/test.conf; systemctl restart ssh")
    assert "inner does not allow forwarding" in api.run("probe", host.name, state="failed")["error"]


@pytest.mark.slow
def test_thirty_nodes_at_once_stay_under_the_bastions_max_startups(hosts_only):
    api, (bastion, host) = hosts_only.api, (hosts_only.boot(kubernetes=None) for _ in range(2))
    bastion.sh("echo 'MaxStartups 10' >/etc/ssh/sshd_config.d/test.conf; systemctl restart ssh")
    api.add("jump-hosts", name="crowded", address=bastion.address, credential="lab")
    names = [hosts_only.enter(host, name=f"behind-{number}", via="crowded")["name"] for number in range(30)]

    run = api.run("probe", *names, parallelism=30)

    assert {len(api.get(f"runs/{child}/")["steps"][0]["attempts"]) for child in run["children"]} == {1}
    journal = bastion.sh("journalctl --unit ssh --no-pager")
    assert (journal.count("Accepted publickey"), "drop connection" in journal) == (30, False)


@pytest.mark.slow
def test_two_shops_behind_nat_with_the_same_private_address(yard, cluster, keygen):
    api, bastion = yard.api, yard.boot(kubernetes=None)
    shops, folder = {2201: yard.boot(), 2202: yard.boot()}, keygen("-t", "ed25519", "-N", "", "-f", "key")
    listens = ",".join(f'permitlisten="127.0.0.1:{port}"' for port in shops)
    options = f'restrict,port-forwarding,permitopen="127.0.0.1:1",{listens}'
    bastion.sh("useradd --create-home --shell /usr/sbin/nologin --password '*' tunnel")
    bastion.write("/home/tunnel/.ssh/authorized_keys", f"{options} {(folder / 'key.pub').read_text()}")
    api.add("jump-hosts", name="bastion", address=bastion.address, credential="lab")
    for port, shop in shops.items():
        shop.sh("ip address add 192.168.1.10/32 dev lo")
        accept_only(shop, "")
        shop.write(
            "/etc/systemd/system/nodeyard-tunnel.service",
            (CHECKOUT / "deploy/nodeyard-tunnel.service").read_text(),
        )
        shop.write("/etc/nodeyard-tunnel/key", (folder / "key").read_text(), 0o600)
        shop.write("/etc/nodeyard-tunnel/known_hosts", f"{bastion.address} {bastion.host_key}\n")
        shop.write("/etc/nodeyard-tunnel/settings", f"BASTION=tunnel@{bastion.address}\nPORT={port}\n")
        shop.sh("systemctl enable --now nodeyard-tunnel")
        yard.enter(shop, address="127.0.0.1", port=port, via="bastion", node_ip="192.168.1.10")
    wait_until(lambda: all(f":{port} " in bastion.sh("ss -ltn") for port in shops), "both tunnels")

    # Both plans say that they will make the pool, and only one of the runs does.
    names, params = [shop.name for shop in shops.values()], {"mode": "edge", "pool": "behind-nat"}
    plan = api.run("join", *names, cluster="lab", params=params, first=names[0], plan=True)
    runs = api.children(api.run("join", from_plan=plan["id"]))

    for shop in shops.values():
        assert "normal for an edge site behind NAT" in step(runs[shop.name], "kubelet-reachable")["warning"]
        witness.assert_openyurt_node(cluster, shop, pool="behind-nat")
        status = cluster.get("node", shop.name)["status"]
        assert status["nodeInfo"]["machineID"] == shop.sh("cat /etc/machine-id").strip()
        assert {"type": "InternalIP", "address": "192.168.1.10"} in status["addresses"]
        assert api.get(f"nodes/{shop.name}/")["host_key"].split() == shop.host_key.split()[:2]


class CuttingProxy(threading.Thread):
    """Passes connections on to a host's sshd, and cuts the one that carries it past `limit` bytes."""

    def __init__(self, host, limit):
        super().__init__(daemon=True)
        self.host, self.limit, self.sent = host, limit, 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]

    def run(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self.relay, args=self.listener.accept()[:1], daemon=True).start()

    def relay(self, near):
        with suppress(OSError), near, socket.create_connection((self.host.address, 22)) as far:
            selector = selectors.PollSelector()
            selector.register(near, selectors.EVENT_READ, far)
            selector.register(far, selectors.EVENT_READ, near)
            while True:
                for key, _ in selector.select():
                    data = key.fileobj.recv(1 << 16)
                    before = self.sent
                    self.sent += len(data) if key.fileobj is near else 0
                    if not data or before < self.limit <= self.sent:
                        return
                    key.data.sendall(data)


@pytest.mark.slow
def test_a_large_transfer_goes_on_where_it_was_cut(yard, cluster):
    programs = [(binaries(KUBERNETES) / name).read_bytes() for name in ("kubeadm", "kubelet")]
    sizes = [len(zlib.compress(program, GZIP_LEVEL)) for program in programs]
    host = yard.boot(kubernetes=None)
    proxy = CuttingProxy(host, limit=sizes[0] * 3 // 4)
    with proxy.listener:
        proxy.start()
        yard.enter(host, address="127.0.0.1", port=proxy.port)
        run = yard.api.run("join", host.name, cluster="lab")

    assert len(step(run, "install-kubeadm")["attempts"]) == 2
    assert proxy.sent < sum(sizes) + sizes[0] // 4
    witness.assert_plain_node(cluster, host)
