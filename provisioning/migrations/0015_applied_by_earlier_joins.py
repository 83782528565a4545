from typing import Any

from django.db import migrations

JOINS = r"^(kubeadm-init|kubeadm-join|k3s-join)(\.|$)"
SET_BY_KUBEADM = (
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node.kubernetes.io/exclude-from-external-load-balancers",
)


def record_what_joins_have_set(apps: Any, _: Any) -> None:
    """Only `join` could set labels, taints and flags, and its parameters include the node's own."""
    steps = apps.get_model("provisioning", "RunStep").objects.filter(run__plan=False, changed=True)
    applied = apps.get_model("provisioning", "Applied").objects
    for node in apps.get_model("nodes", "Node").objects.exclude(cluster=None).select_related("cluster"):
        join = steps.filter(node=node, name__regex=JOINS).select_related("run").order_by("id").last()
        if join is None:
            continue
        later = steps.filter(node=node, name="labels-and-taints", pk__gt=join.pk, run__workflow="join")
        planes = [one for one in join.run.scope.get("planes", ()) if one["id"] == node.pk]
        given = [*(planes or [join.run.params]), *later.order_by("id").values_list("run__params", flat=True)]
        labels = {key: value for one in given for key, value in one.get("labels", {}).items()}
        taints = {taint.replace("=:", ":") for one in given for taint in one.get("taints", ())}
        applied.create(
            node=node,
            labels={key: value for key, value in labels.items() if key not in SET_BY_KUBEADM},
            taints=sorted(taint for taint in taints if not taint.startswith(SET_BY_KUBEADM)),
            kubelet_flags=sorted(
                {*given[0].get("kubelet_args", ()), *node.cluster.kubelet_args} - {"config-dir"}
            ),
        )


class Migration(migrations.Migration):
    dependencies = [("provisioning", "0014_settings_in_place")]

    operations = [migrations.RunPython(record_what_joins_have_set, migrations.RunPython.noop)]
