"""What the host and the API server say, which is what tests judge by."""

import re
from types import SimpleNamespace

from tests.lab import PAUSE_IMAGE, wait_until

FLAGS = "/var/lib/kubelet/kubeadm-flags.env"
FRAGMENT = b"  --kubeconfig=/var/lib/openyurt/kubelet.conf --bootstrap-kubeconfig= "
EDGE_LABEL, POOL_LABEL = "openyurt.io/is-edge-worker", "apps.openyurt.io/nodepool"
HUB_FILES = (
    "/usr/local/bin/yurthub",
    "/etc/systemd/system/yurthub.service",
    "/etc/systemd/system/yurthub.service.d",
    "/var/lib/yurthub",
    "/var/lib/openyurt",
    "/etc/kubernetes/cache",
)
# An event about node12 is named like a token.
SECRET = re.compile(r"\b(?!node\d\d\.)[a-z0-9]{6}\.[a-z0-9]{16}\b|PRIVATE KEY|client-key-data")


def labels(cluster, host):
    return cluster.get("node", host.name)["metadata"]["labels"]


def is_ready(item):
    conditions = (item or {}).get("status", {}).get("conditions", [])
    return any(one["type"] == "Ready" and one["status"] == "True" for one in conditions)


def tokens(cluster):
    selector = "--field-selector=type=bootstrap.kubernetes.io/token"
    return sorted(one["metadata"]["name"] for one in cluster.get("secrets", None, "-A", selector)["items"])


def unit(host, name):
    """Such as "enabled active"."""
    return " ".join(
        host.sh(f"systemctl is-enabled {name} || true; systemctl is-active {name} || true").split()
    )


def boot_id(host):
    return host.sh("cat /proc/sys/kernel/random/boot_id").strip()


def is_cordoned(cluster, host):
    return cluster.get("node", host.name)["spec"].get("unschedulable", False)


def kubelet_arguments(host):
    return host.sh("cat /proc/$(systemctl show -p MainPID --value kubelet)/cmdline").split("\0")


def goes_through_hub(host):
    return "--kubeconfig=/var/lib/openyurt/kubelet.conf" in kubelet_arguments(host)


def hubs(host):
    def read(pid):
        arguments = host.sh(f"cat /proc/{pid}/cmdline").split("\0")
        return SimpleNamespace(pid=pid, arguments=arguments, cgroup=host.sh(f"cat /proc/{pid}/cgroup"))

    return [read(pid) for pid in host.sh("pgrep -x yurthub || true").split()]


def disk(host):
    """Changes whenever a file that a workflow could touch does."""
    folders = "/etc /usr/bin /usr/local /var/lib/nodeyard /var/lib/openyurt /var/lib/kubelet/*.* /root /tmp"
    caches = r"\( -path /etc/kubernetes/cache -o -path /root/.kube \) -prune"
    return host.sh(f"find {folders} {caches} -o -printf '%p %T@ %s %m\\n' 2>/dev/null | sort").splitlines()


def pod_spec(host, **spec):
    container = {"name": "main", "image": PAUSE_IMAGE, "imagePullPolicy": "Never"} | spec.pop("container", {})
    selector = {"kubernetes.io/hostname": host.name}
    return {
        "nodeSelector": selector,
        "containers": [container],
        "tolerations": [{"operator": "Exists"}],
    } | spec


def start_pod(cluster, host, suffix, **spec):
    name = f"{host.name}-{suffix}"
    metadata = {"name": name, "labels": {"app": name}}
    wait_until(lambda: cluster.get("serviceaccount", "default"), "a new cluster's default service account")
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(host, **spec)})
    wait_until(lambda: is_ready(cluster.get("pod", name)), f"the pod {name} to run")
    cluster.wait_until_ready(host.name)  # a kubelet that has just started runs pods before it reports Ready
    return name


def workload(kind, name, host, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(host, **spec)}
    body = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": body}


def ready_pods(cluster, app):
    return [pod for pod in cluster.get("pods", None, f"--selector=app={app}")["items"] if is_ready(pod)]


def container_status(cluster, pod):
    return cluster.get("pod", pod)["status"]["containerStatuses"][0]


def identity(cluster, pod):
    """It changes if the pod is replaced, or its container restarted."""
    found = cluster.get("pod", pod)
    assert "deletionTimestamp" not in found["metadata"]
    return found["metadata"]["uid"], found["status"]["containerStatuses"][0]["containerID"]


def pause_processes(host):
    return host.sh("cat /proc/[0-9]*/comm 2>/dev/null || true").split().count("pause")


def assert_plain_node(cluster, host, keeps_pool=False):
    assert is_ready(cluster.get("node", host.name))
    assert unit(host, "kubelet") == "enabled active"
    assert not goes_through_hub(host)
    assert {EDGE_LABEL, POOL_LABEL} & labels(cluster, host).keys() == ({POOL_LABEL} if keeps_pool else set())
    assert [path for path in HUB_FILES if host.exists(path)] == []


def assert_openyurt_node(cluster, host, mode="edge", pool=None):
    assert is_ready(cluster.get("node", host.name))
    assert unit(host, "yurthub") == "enabled active"
    assert goes_through_hub(host)
    assert host.read(FLAGS).count(FRAGMENT) == 1
    found = labels(cluster, host)
    assert (found[EDGE_LABEL], found[POOL_LABEL]) == (str(mode == "edge").lower(), pool or f"default-{mode}")
    assert cluster.get("nodepool", found[POOL_LABEL])["spec"]["type"] == mode.capitalize()


def assert_has_left(cluster, host):
    assert cluster.get("node", host.name) is None
    assert not host.exists("/etc/kubernetes/kubelet.conf")
    assert pause_processes(host) == 0
    assert [path for path in HUB_FILES if host.exists(path)] == []
