from typing import Any

from django.db import migrations
from django.db.models import F


def record_whose_data(apps: Any, _: Any) -> None:
    """No machine has been wiped yet, so each holds data of the cluster that it was last installed for."""
    machines = apps.get_model("nodes", "Hardware").objects
    installs = apps.get_model("provisioning", "Run").objects.filter(
        workflow="provision", plan=False, steps__name="called-home", steps__state="succeeded"
    )
    clusters = dict(installs.order_by("id").values_list("hardware", "cluster"))
    clusters |= dict(
        machines.filter(installed_at__isnull=False, node__cluster__isnull=False).values_list(
            "pk", "node__cluster"
        )
    )
    names = dict(apps.get_model("nodes", "Cluster").objects.values_list("pk", "name"))
    for machine, cluster in clusters.items():
        machines.filter(pk=machine).update(
            data_of=names.get(cluster, "(deleted)"), data_of_cluster=cluster, system_disks=[""]
        )


def push_again(apps: Any, _: Any) -> None:
    """Hardware that was added in Nodeyard gets an agent ID in its stack."""
    machines = apps.get_model("nodes", "Hardware").objects
    machines.filter(origin="entered").update(edition=F("edition") + 1)


class Migration(migrations.Migration):
    dependencies = [("nodes", "0013_bare_metal"), ("provisioning", "0011_bare_metal")]

    operations = [
        migrations.RunPython(record_whose_data, migrations.RunPython.noop),
        migrations.RunPython(push_again, migrations.RunPython.noop),
    ]
