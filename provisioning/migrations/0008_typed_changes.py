import secrets
from typing import Any

from django.db import migrations, models

import controlplane.encryption


def mark_offline_runs(apps: Any, schema_editor: Any) -> None:
    """Only a note said so."""
    runs = apps.get_model("provisioning", "Run").objects.using(schema_editor.connection.alias)
    offline = runs.filter(state="cancelled", notes__icontains="Still offline at the deadline.")
    offline.update(passed_over="offline")


class Migration(migrations.Migration):
    dependencies = [
        ("provisioning", "0007_indexes"),
    ]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="node_digests",
            field=models.JSONField(default=dict, help_text="The same for each run of a batch, by its id."),
        ),
        migrations.AddField(
            model_name="run",
            name="passed_over",
            field=models.CharField(
                blank=True,
                choices=[("offline", "Offline"), ("deleted", "Deleted"), ("overtaken", "Overtaken")],
                max_length=16,
            ),
        ),
        migrations.CreateModel(
            name="DigestKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", controlplane.encryption.EncryptedTextField(default=secrets.token_hex)),
            ],
        ),
        migrations.AddField(
            model_name="approval",
            name="declined",
            field=models.BooleanField(
                default=False, help_text="The answer was no, and the plan cannot start."
            ),
        ),
        migrations.AddField(
            model_name="baseline",
            name="manifests",
            field=controlplane.encryption.EncryptedDictField(
                default=dict, help_text="A control plane's static pods, once seen."
            ),
        ),
        migrations.AddField(
            model_name="drift",
            name="digest",
            field=models.CharField(
                blank=True, help_text="Of its changes. Empty in rows that have only a diff.", max_length=32
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="cancelled_by",
            field=models.JSONField(help_text="The same, until the run is resumed.", null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="resumed_by",
            field=models.JSONField(help_text="The last one's `name`, `source` and `request_id`.", null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="takeovers",
            field=models.PositiveIntegerField(
                default=0, help_text="How often it was taken from a lost worker since it last got further."
            ),
        ),
        # In two steps, so that the rows that exist get null and not an empty list.
        migrations.AddField(model_name="runstep", name="changes", field=models.JSONField(null=True)),
        migrations.AlterField(
            model_name="runstep",
            name="changes",
            field=models.JSONField(
                default=list,
                help_text="Each as a `StoredChange`. Null in runs that have only a diff.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="runstep",
            name="forecast",
            field=models.BooleanField(
                default=False, help_text="In a plan: it depends on earlier steps' work."
            ),
        ),
        migrations.AlterField(
            model_name="approval",
            name="digest",
            field=models.CharField(help_text="Of the plan's nodes, parameters and changes.", max_length=64),
        ),
        migrations.AlterField(
            model_name="drift",
            name="accepted",
            field=models.BooleanField(default=False, help_text="It is not reported again until it changes."),
        ),
        migrations.AlterField(
            model_name="runstep",
            name="diff",
            field=models.TextField(blank=True, help_text="The changes as text, for people."),
        ),
        migrations.RunPython(mark_offline_runs, migrations.RunPython.noop),
    ]
