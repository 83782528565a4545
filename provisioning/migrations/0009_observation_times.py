from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("provisioning", "0008_typed_changes"),
    ]

    operations = [
        migrations.AddField(
            model_name="certificate",
            name="seen_at",
            field=models.DateTimeField(help_text="When it was last read from its host.", null=True),
        ),
        migrations.AddField(
            model_name="drift",
            name="seen_at",
            field=models.DateTimeField(help_text="When a check last confirmed it.", null=True),
        ),
        migrations.AlterField(
            model_name="certificate",
            name="due_at",
            field=models.DateTimeField(
                db_index=True,
                help_text="When it needs attention; empty if its expiry does no harm.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="snapshot",
            name="reason",
            field=models.CharField(
                choices=[
                    ("requested", "Requested"),
                    ("scheduled", "Scheduled"),
                    ("before-change", "Before Change"),
                ],
                max_length=16,
            ),
        ),
    ]
