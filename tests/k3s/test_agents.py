"""k3s agents, on the stand-in."""

import pytest

from tests.lab import wait_until
from tests.lab.k3s import K3S_STAND_IN, K3S_VERSION, make_fit_for_k3s
from tests.support import witness
from tests.support.api import changed_steps, step
from tests.support.runs import plan_run_repeat, refused

pytestmark = pytest.mark.slow

SERVER = "/var/lib/rancher/k3s/server"
CONFIG, PASSWORD = "/etc/rancher/k3s/config.yaml", "/etc/rancher/node/password"
HUBS_COPY = "/var/lib/kubelet/pki/kubelet-client-current.pem"


def new_host(yard):
    host = yard.host()
    make_fit_for_k3s(host)
    return host


def kubelet_arguments(host):
    return host.sh("cat /proc/$(pgrep -x kubelet)/cmdline").split("\0")


def password_secret(cluster, host):
    return cluster.get("secret", f"{host.name}.node-password.k3s", "-n", "kube-system")


def cache_for(cluster, agents):
    patch = f'--patch={{"data": {{"cache_agents": "{agents}"}}}}'
    cluster.kubectl("-n", "kube-system", "patch", "configmap", "yurt-hub-cfg", patch)


def test_it_is_adopted_from_a_server_which_is_then_left_alone(yard):
    api, server = yard.api, yard.cluster.control_plane
    found = api.get("clusters/lab/")
    assert (found["distribution"], found["version"]) == ("k3s", K3S_VERSION)
    assert (found["endpoint"], found["snapshot_schedule"]) == (yard.cluster.endpoint, "")
    assert api.run("probe", server.name)["warnings"] == []
    again = api.run("adopt", server.name)
    assert ("experimental" in again["warnings"][0], again["changed"]) == (True, False)
    for request in (
        {"workflow": "reset", "nodes": [server.name], "params": {"role": "control-plane"}},
        {"workflow": "convert", "nodes": [server.name], "params": {"mode": "cloud"}},
        {"workflow": "etcd-snapshot", "cluster": "lab"},
    ):
        assert "k3s" in api.expect(400, "POST", "runs/", request)["detail"]


def test_an_agent_with_its_own_data_folder_joins_converts_reverts_and_leaves(yard):
    api, cluster, host = yard.api, yard.cluster, new_host(yard)
    own = b"data-dir: /var/srv/k3s\nkubelet-arg: max-pods=42\nnode-label: [mine=yes]\n"
    host.write(CONFIG, own)
    host.write("/var/srv/k3s/storage/volume", "data")

    plan_run_repeat(api, cluster, host, "join", cluster="lab", params={"labels": {"rack": "a1"}})
    assert witness.labels(cluster, host).items() >= {"mine": "yes", "rack": "a1"}.items()
    assert (witness.unit(host, "k3s-agent"), witness.tokens(cluster)) == ("enabled active", [])
    plain = witness.start_pod(cluster, host, "plain")
    container = witness.identity(cluster, plain)

    cache_for(cluster, "")
    assert "Add k3s to cache_agents" in refused(yard, host, workflow="convert")["error"]
    cache_for(cluster, "other, k3s")
    plan, _ = plan_run_repeat(api, cluster, host, "convert")
    assert "cannot recover from a reboot while it is offline" in plan["warnings"][0]
    assert {"--kubeconfig=/var/lib/openyurt/kubelet.conf", "--max-pods=42"} < set(kubelet_arguments(host))
    assert host.read("/etc/kubernetes/pki/ca.crt") == host.read("/var/srv/k3s/agent/server-ca.crt")
    assert api.get(f"nodes/{host.name}/")["state"] == "edge"

    def copy_is_fresh():
        return host.sh(f"cat {HUBS_COPY}") == host.sh(
            "cd /var/srv/k3s/agent; cat client-kubelet.crt client-kubelet.key"
        )

    before = host.read(HUBS_COPY)
    host.sh("systemctl restart k3s-agent")
    wait_until(lambda: host.read(HUBS_COPY) != before and copy_is_fresh(), "a fresh copy", 30)
    assert host.sh(f"stat -c %a {HUBS_COPY}") == "600\n"
    edge = witness.start_pod(cluster, host, "edge")

    plan, _ = plan_run_repeat(api, cluster, host, "revert")
    assert step(plan, "workloads")["diff"] == f"The container main of the pod default/{edge} will restart.\n"
    assert "--kubeconfig=/var/srv/k3s/agent/kubelet.kubeconfig" in kubelet_arguments(host)
    assert [path for path in (*witness.HUB_FILES, HUBS_COPY) if host.exists(path)] == []
    assert witness.identity(cluster, plain) == container
    wait_until(lambda: witness.container_status(cluster, edge)["restartCount"] == 1, "the container")

    api.run("convert", host.name)
    host.power_off()
    host.power_on()
    witness.start_pod(cluster, host, "after")
    assert not api.run("check", cluster="lab")["changed"], api.get("drift/")
    assert api.run("reboot", host.name, params={"drain": "skip"})["changed"]
    plan_run_repeat(api, cluster, host, "reset")
    witness.assert_has_left(cluster, host)
    assert (password_secret(cluster, host), host.exists(PASSWORD)) == (None, False)
    assert (host.read(CONFIG), host.read("/var/srv/k3s/storage/volume")) == (own, b"data")
    assert (witness.unit(host, "k3s-agent"), host.exists("/var/srv/k3s/agent")) == (
        "disabled inactive",
        False,
    )


def test_an_agents_settings_change_in_place_beside_its_own(yard):
    api, cluster, host = yard.api, yard.cluster, new_host(yard)
    host.write(CONFIG, "kubelet-arg: node-status-max-images=7\n")
    api.run("join", host.name, cluster="lab", params={"labels": {"rack": "a1"}})

    params = {"kubelet_args": {"max-pods": "50"}, "remove_labels": ["rack"]}
    plan_run_repeat(api, cluster, host, "configure", params=params)
    assert {"--max-pods=50", "--node-status-max-images=7"} < set(kubelet_arguments(host))
    assert "rack" not in witness.labels(cluster, host)

    api.run("configure", host.name, params={"remove_kubelet_args": ["max-pods"]})
    assert "--max-pods=50" not in kubelet_arguments(host)
    assert not api.run("check", host.name)["changed"], api.get("drift/")


def test_every_form_of_token_joins_and_none_is_shown(yard):
    api, cluster, host = yard.api, yard.cluster, new_host(yard)
    server, agent = (
        cluster.control_plane.sh(f"cat {SERVER}/{name}").strip() for name in ("token", "agent-token")
    )
    pin, bootstrap = server.partition("::")[0], "abcdef.0123456789abcdef"
    group = "--groups=system:bootstrappers:k3s:default-node-token"
    cluster.control_plane.sh(f"kubeadm token create {bootstrap} {group}")
    password = agent.rpartition(":")[2]

    for token, cause in (
        (f"K10{'0' * 64}::node:{password}", "CA hash"),
        ("zzzzzz.0123456789abcdef", "The bootstrap token in k3s_token does not exist"),
    ):
        api.change("clusters", "lab", k3s_token=token)
        assert cause in refused(yard, host)["error"]
    for token in (server, agent, password, bootstrap, f"{pin}::{bootstrap}"):
        api.change("clusters", "lab", k3s_token=token)
        run = api.run("join", host.name, cluster="lab")
        assert host.sh("cat /etc/rancher/k3s/nodeyard-token").startswith(f"{pin}::")
        assert witness.is_ready(cluster.get("node", host.name))
        api.chunks(run["id"])
        api.run("reset", host.name)

    api.change("clusters", "lab", k3s_token="wrong")
    run = api.run("join", host.name, cluster="lab", params={"timeout": 10}, state="failed")
    assert "401" in run["error"]
    api.roll_back(run["id"])
    assert not host.exists("/etc/rancher/k3s/nodeyard-token")

    api.change("clusters", "lab", k3s_token="")
    cluster.control_plane.sh(f"kubeadm token delete {bootstrap}")
    api.get("audit/?limit=1000")
    for secret in (password, server.rpartition(":")[2], bootstrap[7:]):
        assert secret not in "".join(api.answers) + host.sh("journalctl --no-pager")


def test_old_passwords_and_certificates_do_not_lock_an_agent_out(yard):
    api, cluster, host = yard.api, yard.cluster, new_host(yard)
    cluster.kubectl(
        "-n",
        "kube-system",
        "create",
        "secret",
        "generic",
        f"{host.name}.node-password.k3s",
        "--from-literal=hash=old",
    )
    assert "delete-old-node-password" in changed_steps(api.run("join", host.name, cluster="lab"))

    cluster.kubectl("delete", "node", host.name)
    assert f"Run `reset` on {host.name}, then `join`" in api.run("join", host.name, state="failed")["error"]
    api.run("reset", host.name)
    api.run("join", host.name, cluster="lab")
    witness.start_pod(cluster, host, "pod")


def test_a_reset_does_not_delete_through_a_mount(yard):
    api, host = yard.api, new_host(yard)
    api.run("join", host.name, cluster="lab")
    point = "/var/lib/kubelet/plugins/csi/a volume"
    host.write("/var/srv/ceph/marker", "data")
    host.sh(f"mkdir -p '{point}'; mount --bind /var/srv/ceph '{point}'")
    host.sh(f"systemd-run --unit=holder --working-directory='{point}' sleep 600")

    assert "a volume" in api.run("reset", host.name, state="failed", params={"timeout": 10})["error"]
    assert host.read("/var/srv/ceph/marker") == b"data"

    host.sh(f"systemctl stop holder; umount '{point}' || true")
    api.run("reset", host.name)
    assert host.read("/var/srv/ceph/marker") == b"data"
    witness.assert_has_left(yard.cluster, host)


def test_an_agent_that_the_install_script_set_up(yard):
    api, cluster, host = yard.api, yard.cluster, new_host(yard)
    token, unit = (
        cluster.control_plane.sh(f"cat {SERVER}/agent-token"),
        "/etc/systemd/system/k3s-agent.service",
    )
    host.write("/usr/local/bin/k3s", K3S_STAND_IN.read_bytes(), 0o755)
    host.write(f"{unit}.env", f"K3S_URL='https://{cluster.endpoint}'\nK3S_TOKEN={token}", 0o600)

    def run_with(flags, pod):
        settings = f"Type=notify\nKillMode=process\nEnvironmentFile={unit}.env\nExecStart=k3s agent {flags}"
        host.write(unit, f"[Service]\n{settings}\n[Install]\nWantedBy=multi-user.target\n")
        host.sh("systemctl daemon-reload; systemctl enable k3s-agent; systemctl restart k3s-agent")
        witness.start_pod(cluster, host, pod)

    run_with("--kubelet-arg max-pods=42", "first")
    api.run("adopt", cluster.control_plane.name)
    cloud = {"workflow": "convert", "params": {"mode": "cloud"}}
    assert "overrides the kubeconfig that Nodeyard sets" in refused(yard, host, **cloud)["error"]

    run_with("--data-dir /var/lib/rancher/k3s", "second")
    host.write(CONFIG, "server: https://127.0.0.1:1\n")
    assert "cannot connect to the API server at https://127.0.0.1:1" in refused(yard, host, **cloud)["error"]
    host.sh(f"rm {CONFIG}")

    def rename(old, new):
        moved = f"cd /etc/systemd/system; mv {old}.service {new}.service; systemctl daemon-reload"
        host.sh(f"systemctl disable --now {old}; {moved}; systemctl enable --now {new}")
        witness.start_pod(cluster, host, new)

    rename("k3s-agent", "k3s-node")
    assert "not run by k3s-agent.service" in refused(yard, host, workflow="reset")["error"]
    rename("k3s-node", "k3s-agent")

    api.run("convert", host.name, params={"mode": "cloud"})
    witness.start_pod(cluster, host, "pod")
    api.run("reset", host.name)
    witness.assert_has_left(cluster, host)
    assert token.strip().rpartition(":")[2] not in "".join(api.answers)
