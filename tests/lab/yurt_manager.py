"""A real yurt-manager, for tests that are given one. It runs as a unit on the control-plane host."""

import json
from pathlib import Path

import yaml

from .charts import helm
from .cluster import Cluster
from .system import run, wait_until


def install(cluster: Cluster, release: Path) -> None:
    """`release` holds the program and OpenYurt's `charts` folder of the same tag."""
    host = cluster.control_plane
    for chart in ("yurt-manager", "yurthub"):
        objects = [one for one in _rendered(release / "charts" / chart) if _is_wanted(one)]
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        cluster.kubectl("apply", "--server-side", "--filename=-", input=listed)
    host.write("/usr/local/bin/yurt-manager", (release / "yurt-manager").read_bytes(), 0o755)
    # The lab has no Services, so the API server is told the webhook's own address, but not always its port.
    variables = f"-E WEBHOOK_HOST={host.address} -E WEBHOOK_PORT=443 -E KUBECONFIG=/etc/kubernetes/admin.conf"
    flags = "'--controllers=-nodelifecycle,*' --working-namespace=kube-system --leader-elect=false"
    flags += " --webhook-port=443"
    if "node-servant-image" in host.sh("yurt-manager --help"):
        flags += " --node-servant-image=lab.invalid/node-servant:none"
    host.sh(f"systemd-run --unit=yurt-manager --property=Restart=always {variables} yurt-manager {flags}")

    pool = {"apiVersion": "apps.openyurt.io/v1beta1", "kind": "NodePool", "metadata": {"name": "trial"}}
    trial = ("create", "--dry-run=server", "--output=json", "--filename=-")
    wait_until(
        lambda: (
            "nodepool.openyurt.io/type"
            in cluster.kubectl(*trial, input=json.dumps(pool | {"spec": {"type": "Edge"}}), check=False)
        ),
        "yurt-manager's webhook",
        interval=1,
    )


def _rendered(chart: Path) -> list[dict[str, object]]:
    text = run(helm(), "template", chart.name, chart, "--namespace=kube-system", "--include-crds").stdout
    return [one for one in yaml.safe_load_all(text) if one]


def _is_wanted(one: dict[str, object]) -> bool:
    """A YurtStaticSet would need the webhook that is not up yet."""
    return one["kind"] not in ("Deployment", "YurtStaticSet")
