import django.core.validators
from django.db import migrations, models

import nodes.models.clusters
import nodes.validators


class Migration(migrations.Migration):
    dependencies = [
        ("nodes", "0008_kubeconfigs"),
    ]

    operations = [
        migrations.AddField(
            model_name="cluster",
            name="checked_at",
            field=models.DateTimeField(
                blank=True,
                editable=False,
                help_text="When the cluster as a whole was last compared with what is desired.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="pools_at",
            field=models.DateTimeField(
                blank=True, editable=False, help_text="When `pools` were last read.", null=True
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="pools_error",
            field=models.TextField(
                blank=True, default="", editable=False, help_text="Why they could not be read since."
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="undecided_schedules",
            field=models.JSONField(
                blank=True,
                default=list,
                editable=False,
                help_text="Schedules that have been empty since before there were defaults, and that nobody has set.",
            ),
        ),
        migrations.AddField(
            model_name="etcdcluster",
            name="error",
            field=models.TextField(
                blank=True, default="", editable=False, help_text="Why it could not be read at that time."
            ),
        ),
        migrations.AddField(
            model_name="etcdcluster",
            name="health_at",
            field=models.DateTimeField(
                blank=True, editable=False, help_text="When its health was last asked for.", null=True
            ),
        ),
        migrations.AddField(
            model_name="etcdmember",
            name="error",
            field=models.TextField(
                blank=True,
                default="",
                editable=False,
                help_text="Why it is not healthy, or could not be read.",
            ),
        ),
        migrations.AddField(
            model_name="etcdmember",
            name="seen_at",
            field=models.DateTimeField(
                blank=True,
                editable=False,
                help_text="When it last gave its version, size, alarms and certificate.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="node",
            name="checked_at",
            field=models.DateTimeField(
                blank=True,
                editable=False,
                help_text="When it was last compared in full with what is desired.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="node",
            name="facts_at",
            field=models.DateTimeField(
                blank=True, editable=False, help_text="When `facts` were last read from the host.", null=True
            ),
        ),
        migrations.AddField(
            model_name="node",
            name="facts_error",
            field=models.TextField(
                blank=True, default="", editable=False, help_text="Why the host could not be read since."
            ),
        ),
        migrations.AddField(
            model_name="node",
            name="ready_at",
            field=models.DateTimeField(
                blank=True, editable=False, help_text="When its readiness was last asked for.", null=True
            ),
        ),
        migrations.AddField(
            model_name="node",
            name="ready_error",
            field=models.TextField(
                blank=True, default="", editable=False, help_text="Why its readiness could not be read."
            ),
        ),
        migrations.AddField(
            model_name="node",
            name="ready_message",
            field=models.TextField(blank=True, default="", editable=False, help_text="Why it is not Ready."),
        ),
        migrations.AlterField(
            model_name="cluster",
            name="check_schedule",
            field=models.CharField(
                blank=True,
                default=nodes.models.clusters.default_check_schedule,
                help_text="When `check` runs, as a cron line in UTC: `0 * * * *` is every hour. Empty turns it off.",
                max_length=100,
                validators=[nodes.validators.validate_schedule],
                verbose_name="check schedule",
            ),
        ),
        migrations.AlterField(
            model_name="cluster",
            name="snapshot_schedule",
            field=models.CharField(
                blank=True,
                default=nodes.models.clusters.default_snapshot_schedule,
                help_text="When `etcd-snapshot` runs: `30 2 * * *` is every night. Empty turns it off.",
                max_length=100,
                validators=[nodes.validators.validate_schedule],
                verbose_name="snapshot schedule",
            ),
        ),
        migrations.AlterField(
            model_name="cluster",
            name="snapshots_kept",
            field=models.PositiveIntegerField(
                default=10,
                help_text="How many etcd snapshots of each kind: requested, scheduled, and taken before changes.",
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(1000),
                ],
            ),
        ),
        migrations.AlterField(
            model_name="etcdcluster",
            name="findings",
            field=models.JSONField(default=list, help_text="Each with its `text`, `source` and `seen_at`."),
        ),
        migrations.AlterField(
            model_name="etcdcluster",
            name="seen_at",
            field=models.DateTimeField(
                blank=True,
                editable=False,
                help_text="When its members and API servers were last read.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="etcdmember",
            name="healthy",
            field=models.BooleanField(help_text="Null while it cannot be read.", null=True),
        ),
        migrations.AlterField(
            model_name="node",
            name="not_seen_since",
            field=models.DateTimeField(
                blank=True, editable=False, help_text="Set while the host cannot be read.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="node",
            name="ready",
            field=models.BooleanField(
                blank=True,
                editable=False,
                help_text="Null if it is unknown, or if there is no Node.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="node",
            name="seen_at",
            field=models.DateTimeField(
                blank=True, editable=False, help_text="When `state` was last seen.", null=True
            ),
        ),
    ]
