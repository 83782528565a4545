"""Clusters that a test has Nodeyard make or adopt, and what their hosts say of them."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.lab import CLUSTER_CONFIGURATION, KUBELET_CONFIGURATION, Cluster, wait_until
from tests.support import witness
from tests.support.api import changed_steps, step
from tests.support.yard import Yard

LAB_SETTINGS = {
    "cluster_config": CLUSTER_CONFIGURATION,
    "kubelet_config": {k: v for k, v in KUBELET_CONFIGURATION.items() if k not in ("apiVersion", "kind")},
    "pod_network": "none",  # the hosts come with one
}
CONTROL_PLANE = {"role": "control-plane"}
# The CA, and a client's certificate without its ending.
OURS = "/etc/etcd-member/pki/ca.crt", "/etc/etcd-member/pki/member"
KUBEADMS = "/etc/kubernetes/pki/etcd/ca.crt", "/etc/kubernetes/pki/etcd/peer"


class Plot:
    def __init__(self, site, lab):
        self.site, self.lab, self.api = site, lab, site.api()
        self.yard = Yard(self.api, lab)
        self.api.add("clusters", name="prod")

    def hosts(self, count, images=True, **options):
        hosts = self.lab.hosts(count, **options)
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda host: images and host.load_control_plane_images(), hosts))
        for host in hosts:
            self.yard.enter(host)
        return hosts

    def etcd_hosts(self, count, **options):
        return self.hosts(count, images=False, kubernetes=None, **options)

    def adopt(self, host):
        self.yard.enter(host)
        return self.run("adopt", host)

    def start(self, workflow, *hosts, plan=False, **params):
        return self.api.start(
            workflow, *(host.name for host in hosts), cluster="prod", plan=plan, params=params
        )

    def run(self, workflow, *hosts, state="succeeded", plan=False, **params):
        return self.api.finish(self.start(workflow, *hosts, plan=plan, **params), state, seconds=900)

    def planned(self, workflow, *hosts, **params):
        """By way of a plan, which must name every change. Returns the plan."""
        plan = self.run(workflow, *hosts, plan=True, **params)
        run = self.api.finish(self.api.start(workflow, from_plan=plan["id"]), seconds=900)
        assert [name for name in changed_steps(run) if step(plan, name)["verdict"] != "needed"] == []
        return plan

    def refused(self, workflow, *hosts, **params):
        """The error of a run that failed before its first change."""
        run = self.run(workflow, *hosts, state="failed", **params)
        assert not run["changed"]
        return run["error"]

    def create(self, planes, **params):
        self.run("create-cluster", *planes, **LAB_SETTINGS | params)
        return Cluster(planes[0])

    @property
    def inventory(self):
        return self.api.get("clusters/prod/")

    @property
    def snapshots(self):
        return sorted(self.api.get("snapshots/")["results"], key=lambda one: one["created_at"])

    def snapshot(self):
        self.run("etcd-snapshot")
        return self.snapshots[-1]["name"]


def etcdctl(host, arguments):
    ca, client = OURS if host.exists(OURS[0]) else KUBEADMS
    tls = f"--cacert {ca} --cert {client}.crt --key {client}.key"
    return host.sh(f"etcdctl {tls} --command-timeout 20s --endpoints https://127.0.0.1:2379 {arguments}")


def members(host):
    """By name, as etcd on that host lists them. One that never started is under its id."""
    listed = json.loads(etcdctl(host, "member list -w json"))["members"]
    return {member.get("name") or f"{member['ID']:x}": member for member in listed}


def assert_voters(*hosts):
    listed = members(hosts[0])
    assert sorted(listed) == sorted(host.name for host in hosts)
    assert not any(member.get("isLearner") for member in listed.values())
    etcdctl(hosts[0], "endpoint health --cluster")


def holder(hosts, address):
    def holding():
        found = [host for host in hosts if f" {address}/" in host.sh("ip -o address")]
        return found if len(found) == 1 else None

    return wait_until(holding, f"one host to hold {address}")[0]


def etcd_servers(host):
    """Of the API server that runs there."""
    words = host.sh("cat /proc/$(pgrep -nx kube-apiserver)/cmdline").split("\0")
    return sorted(
        next(word for word in words if word.startswith("--etcd-servers=")).partition("=")[2].split(",")
    )


def client_urls(*hosts):
    return sorted(f"https://{host.address}:2379" for host in hosts)


def assert_control_planes(*hosts):
    nodes = Cluster(hosts[0]).get("nodes", None, "--selector=node-role.kubernetes.io/control-plane")["items"]
    assert sorted(node["metadata"]["name"] for node in nodes) == sorted(host.name for host in hosts)
    for host in hosts:
        Cluster(hosts[0]).wait_until_ready(host.name)
        assert host.sh("curl -sk https://127.0.0.1:6443/readyz") == "ok"


def assert_no_secret(plot):
    for run in plot.api.get("runs/")["results"]:
        plot.api.get(f"runs/{run['id']}/")
        plot.api.chunks(run["id"])
    plot.api.get("audit/")
    assert [
        match[0] for text in (*plot.api.answers, plot.site.output) if (match := witness.SECRET.search(text))
    ] == []
