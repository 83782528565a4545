from typing import Any

from django.db import migrations

SCHEDULES = ("check_schedule", "snapshot_schedule")


def note_empty_schedules(apps: Any, schema_editor: Any) -> None:
    """Nothing starts on a working cluster until someone decides. An empty cluster gets the defaults."""
    for cluster in apps.get_model("nodes", "Cluster").objects.only("endpoint", "distribution", *SCHEDULES):
        names = ["check_schedule"] if cluster.distribution == "k3s" else SCHEDULES
        empty = [name for name in names if not getattr(cluster, name)]
        defaults = {name: cluster._meta.get_field(name).get_default() for name in empty}
        fields = {"undecided_schedules": empty} if cluster.endpoint else defaults
        type(cluster).objects.filter(pk=cluster.pk).update(**fields)


def date_findings(apps: Any, schema_editor: Any) -> None:
    for etcd in apps.get_model("nodes", "EtcdCluster").objects.all():
        seen_at = etcd.seen_at and etcd.seen_at.isoformat()
        etcd.findings = [{"source": "", "text": text, "seen_at": seen_at} for text in etcd.findings]
        etcd.save(update_fields=["findings"])


def undate_findings(apps: Any, schema_editor: Any) -> None:
    for etcd in apps.get_model("nodes", "EtcdCluster").objects.all():
        etcd.findings = [one["text"] for one in etcd.findings]
        etcd.save(update_fields=["findings"])


class Migration(migrations.Migration):
    dependencies = [("nodes", "0009_observations")]

    operations = [
        migrations.RunPython(note_empty_schedules, migrations.RunPython.noop),
        migrations.RunPython(date_findings, undate_findings),
    ]
