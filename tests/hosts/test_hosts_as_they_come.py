"""Hosts with a history or with settings of their own. Each is refused before any change, or runs pods."""

import json
import tomllib
from contextlib import contextmanager

import pytest
import yaml

from tests.lab import wait_until
from tests.support import witness
from tests.support.api import changed_steps, step
from tests.support.runs import refused

CONFIG, CRI = "/etc/containerd/config.toml", "io.containerd.grpc.v1.cri"
NETWORK = "/etc/cni/net.d/10-lab.conflist"


def causes(run):
    return "\n".join(problem["cause"] for problem in run["problems"])


def join(yard, host, state="succeeded", **params):
    return yard.api.run("join", host.name, cluster="lab", state=state, params=params)


def use_bridge(host, subnet):
    plugin = {"type": "bridge", "isGateway": True, "ipam": {"type": "host-local", "subnet": subnet}}
    host.write(NETWORK, json.dumps({"cniVersion": "0.4.0", "name": "lab", "plugins": [plugin]}))


@contextmanager
def config_map_edited(cluster, namespace, name, key, edit):
    def replace(text):
        cluster.kubectl("patch", "configmap", name, "-n", namespace, "-p", json.dumps({"data": {key: text}}))

    before = cluster.get("configmap", name, "-n", namespace)["data"][key]
    replace(edit(before))
    try:
        yield
    finally:
        replace(before)


def kubelets_have(cluster, **settings):
    def edit(text):
        return yaml.safe_dump(yaml.safe_load(text) | settings)

    return config_map_edited(cluster, "kube-system", "kubelet-config", "kubelet", edit)


def test_preflight_names_everything_that_would_override_the_join(yard):
    host = yard.host()
    host.write(
        "/etc/default/kubelet", 'KUBELET_EXTRA_ARGS="--node-ip=198.18.9.253 --container-runtime=remote"\n'
    )
    host.write("/etc/sysctl.d/99-hardening.conf", "net.ipv4.ip_forward = 0\n")
    host.write("/etc/containerd/conf.d/gpu.toml", f'version = 2\n[plugins."{CRI}"]\nenable_cdi = true\n')
    host.sh(f"sed -i '1a imports = [\"conf.d/*.toml\"]' {CONFIG}; rm /etc/resolv.conf")

    found = causes(refused(yard, host, params={"node_ip": host.address}))

    assert (
        f"/etc/default/kubelet sets --node-ip=198.18.9.253, which would override --node-ip={host.address}"
        in found
    )
    assert "unknown flag: --container-runtime" in found
    assert f"/etc/sysctl.d/99-hardening.conf on {host.name} sets net.ipv4.ip_forward to 0" in found
    assert "from /etc/containerd/conf.d/gpu.toml, and the node needs SystemdCgroup = true" in found
    assert f"{host.name} has no /etc/resolv.conf" in found


def test_containerd_gets_the_cgroup_driver_of_a_kubelet_that_is_not_installed_yet(yard):
    host = yard.host(kubernetes=None)

    def planned_config():
        return step(yard.api.run("join", host.name, cluster="lab", plan=True), "containerd-config")["diff"]

    host.sh(
        f"mv {CONFIG} /root/; systemctl restart containerd; mkdir -p /opt/cni; ln -s /usr/lib/cni "
        "/opt/cni/bin"
    )
    assert "+SystemdCgroup = true" in planned_config()

    host.sh(f"mv /root/config.toml {CONFIG}")
    drop_in = "[Service]\nEnvironment=KUBELET_EXTRA_ARGS=--cgroup-driver=cgroupfs\n"
    host.write("/etc/systemd/system/kubelet.service.d/20-site.conf", drop_in)
    assert "SystemdCgroup = false" in planned_config()


def test_a_masked_kubelet_and_a_full_disk_are_refused(yard):
    host = yard.host()
    host.sh(
        "systemctl mask kubelet; mkdir -p /var/lib/kubelet; mount -t tmpfs -o size=64k full /var/lib/kubelet"
    )

    found = causes(refused(yard, host))

    assert f"The unit kubelet is masked on {host.name}" in found
    assert f"The file system /var/lib/kubelet on {host.name} is full" in found


@pytest.mark.slow
def test_a_host_with_a_history_runs_pods(yard, cluster):
    """Its runtime, its routes, its files and the cluster's own settings each used to break the node."""
    host = yard.host()
    gpu = f'[plugins."{CRI}".containerd]\ndefault_runtime_name = "gpu"\n'
    gpu += f'[plugins."{CRI}".containerd.runtimes.gpu]\nruntime_type = "io.containerd.runc.v2"\n'
    host.write(CONFIG, host.read(CONFIG).decode() + gpu)
    use_bridge(host, "10.250.1.0/24")
    host.sh(
        "systemctl restart containerd; "
        "ip link add cni0 type bridge; ip address add 10.250.9.1/24 dev cni0; "
        "ip link add wan type veth peer name wan-peer; ip link set wan up; ip link set wan-peer up; "
        "ip address add 192.168.77.2/24 dev wan; ip route replace default via 192.168.77.1; "
        "echo 127.0.0.1 localhost >/etc/hosts; "
        "mkdir -p /var/lib/kubelet/pki; cd /var/lib/kubelet/pki; "
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 99 -keyout key -out crt "
        f"-subj /O=system:nodes/CN=system:node:{host.name}; "
        "cat crt key >kubelet-client-old.pem; ln -s $PWD/kubelet-client-old.pem kubelet-client-current.pem"
    )

    with kubelets_have(cluster, resolvConf="/run/systemd/resolve/resolv.conf", serverTLSBootstrap=True):
        plan = yard.api.run("join", host.name, cluster="lab", plan=True)
        run = yard.api.run("join", from_plan=plan["id"])

    assert {step(plan, name)["verdict"] for name in changed_steps(run)} == {"needed"}
    assert "kubelet-client-current.pem, left by an earlier join" in step(plan, "kubeadm-join")["diff"]
    addresses = cluster.get("node", host.name)["status"]["addresses"]
    assert [one["address"] for one in addresses if one["type"] == "InternalIP"] == [host.address]
    pod = witness.start_pod(cluster, host, "pod")
    assert cluster.get("pod", pod)["status"]["podIP"].startswith("10.250.1.")
    cluster.kubectl("logs", pod)
    assert "name=systemd:/kubepods.slice/" in host.sh("cat /proc/$(pgrep -nx pause)/cgroup")
    runtimes = tomllib.loads(host.sh("containerd config dump"))["plugins"][CRI]["containerd"]["runtimes"]
    assert runtimes["gpu"]["options"]["SystemdCgroup"]
    assert not yard.api.run("check", host.name)["changed"]

    yard.api.run("reset", host.name)
    assert not host.exists("/sys/class/net/cni0")
    assert host.exists("/sys/class/net/wan")
    use_bridge(host, "10.250.2.0/24")
    joined = join(yard, host)
    assert "with the address 10.250.2." in yard.api.log(joined["id"], "test-pod")


@pytest.mark.slow
def test_a_kubelet_that_keeps_exiting_is_quoted_long_before_the_timeout(yard):
    host = yard.host()
    host.write("/var/lib/kubelet/cpu_manager_state", '{"policyName": "static", "checksum": 1}')

    failed = join(yard, host, "failed", timeout=900)

    assert "the kubelet keeps exiting" in failed["error"]
    assert "could not restore state from checkpoint" in failed["error"]
    host.sh("rm /var/lib/kubelet/cpu_manager_state")
    yard.api.finish(yard.api.steer(failed["id"], "resume"))


@pytest.mark.slow
def test_cluster_info_is_not_needed_and_not_believed(yard, cluster):
    host, binding = yard.host(), ("rolebinding", "kubeadm:bootstrap-signer-clusterinfo", "-n", "kube-public")

    def former(text):
        return text.replace(cluster.endpoint, f"{host.address}:6443")

    with config_map_edited(cluster, "kube-public", "cluster-info", "kubeconfig", former):
        yard.api.run("adopt", cluster.control_plane.name, cluster="lab")
        assert yard.api.get("clusters/lab/")["endpoint"] == cluster.endpoint
        anonymous = cluster.get(*binding)
        cluster.kubectl("delete", *binding)
        try:
            join(yard, host)
        finally:
            cluster.apply(anonymous | {"metadata": {"name": binding[1], "namespace": "kube-public"}})
    witness.assert_plain_node(cluster, host)


@pytest.mark.slow
def test_revert_finds_the_containers_of_a_runtime_with_folders_of_its_own(yard, cluster):
    host = yard.host()
    own = 'state = "/var/data/containerd-state"\ngrpc.address = "/run/own/containerd.sock"'
    host.write(CONFIG, host.read(CONFIG).decode().replace("version = 2", f"version = 2\n{own}"))
    join(yard, host, mode="edge")
    pod = witness.start_pod(cluster, host, "pod")
    through_hub = "cat $(pgrep -x pause | sed 's|.*|/proc/&/environ|') | grep -ac =10268 || true"
    assert host.sh(through_hub) == "1\n"

    yard.api.run("revert", host.name)

    wait_until(
        lambda: witness.container_status(cluster, pod)["restartCount"] == 1, "the container to restart"
    )
    assert host.sh(through_hub) == "0\n"
    yard.api.run("reset", host.name)
    witness.assert_has_left(cluster, host)


@pytest.mark.slow
def test_a_read_only_usr_an_expired_password_and_a_firewall_are_named(yard):
    host = yard.host(kubernetes=None)
    host.sh("mount --bind /usr /usr; mount -o remount,bind,ro /usr")
    rules = "table inet site { chain input { type filter hook input priority 0; tcp dport 10250 drop; }; }\n"
    host.write("/etc/nftables.conf", rules)
    host.sh("systemctl start nftables")

    found = causes(refused(yard, host))
    assert "they are read-only: /usr/bin" in found
    assert f"nftables on {host.name} blocks port 10250" in found

    host.sh("chage -d 0 ops")
    assert f"The password of the user ops on {host.name} has expired" in refused(yard, host)["error"]


@pytest.mark.slow
def test_a_kernel_without_dummy_interfaces_is_refused_an_edge_join(yard):
    host = yard.host()
    if host.sh("unshare --net ip link add trial type dummy && echo yes", check=False):
        pytest.skip("This machine's kernel has dummy interfaces.")
    with yard.cluster_setting(yurthub_args={}):
        assert "has no dummy network interfaces" in refused(yard, host, params={"mode": "edge"})["error"]


@pytest.mark.slow
def test_a_copy_of_a_manifest_is_drift_and_stops_an_upgrade(yard, cluster):
    plane, copy = cluster.control_plane, "/etc/kubernetes/manifests/kube-scheduler.yaml.backup"
    plane.sh(f"cp /etc/kubernetes/manifests/kube-scheduler.yaml {copy}")
    try:
        assert yard.api.run("check", plane.name)["changed"]
        (finding,) = yard.api.get("drift/")["results"]
        assert f"{copy} on {plane.name} defines the same static pod" in finding["diff"]
        upgrade = yard.api.run(
            "upgrade", cluster="lab", plan=True, state="failed", params={"version": "1.33.4"}
        )
        assert copy in yard.api.children(upgrade)[None]["error"]
    finally:
        plane.sh(f"mv {copy} /root/")
    assert not yard.api.run("check", plane.name)["changed"]


@pytest.mark.slow
def test_dual_stack_turns_on_forwarding_and_keeps_advertised_routes(yard, cluster):
    host = yard.host()
    # A router in a network namespace on the host itself, which advertises only itself.
    advertise = (
        "import socket; s = socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6); "
        "s.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255); "
        "s.sendto(bytes([134, 0, 0, 0, 64, 0, 7, 8]) + bytes(8), ('ff02::1', 0, 0, "
        "socket.if_nametoindex('lan')))"
    )
    host.sh(
        "ip netns add router; ip link add uplink type veth peer name lan netns router; "
        "ip link set uplink up; ip -n router link set lan up"
    )

    def has_route():
        host.sh(f'ip netns exec router python3 -c "{advertise}"', check=False)
        return "proto ra" in host.sh("ip -6 route show default")

    wait_until(has_route, "the advertised route")

    def dual(text):
        stored = yaml.safe_load(text)
        stored["networking"]["podSubnet"] = "10.244.0.0/16,fd00:244::/56"
        return yaml.safe_dump(stored)

    with config_map_edited(cluster, "kube-system", "kubeadm-config", "ClusterConfiguration", dual):
        join(yard, host)

    assert host.sh("cd /proc/sys/net/ipv6/conf; cat all/forwarding default/forwarding") == "1\n1\n"
    assert "proto ra" in host.sh("ip -6 route show default")
    assert "uplink/accept_ra = 2" in host.sh("cat /etc/sysctl.d/90-nodeyard-ipv6.conf")
