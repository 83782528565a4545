from typing import Any

from django.db import migrations, models


def count_last_sign_ins(apps: Any, schema_editor: Any) -> None:
    users = apps.get_model("controlplane", "User").objects.exclude(oidc_subject=None)
    users.update(vouched_at=models.F("last_login"))


class Migration(migrations.Migration):
    dependencies = [
        ("controlplane", "0004_list_indexes"),
    ]

    operations = [
        migrations.CreateModel(
            name="SpentForm",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.AddField(
            model_name="user",
            name="vouched_at",
            field=models.DateTimeField(
                blank=True,
                editable=False,
                help_text="When the identity provider last signed them in.",
                null=True,
            ),
        ),
        migrations.AlterField(
            model_name="user",
            name="role",
            field=models.CharField(
                choices=[
                    ("none", "None"),
                    ("viewer", "Viewer"),
                    ("operator", "Operator"),
                    ("admin", "Admin"),
                ],
                default="none",
                help_text="In every cluster.",
                max_length=16,
            ),
        ),
        migrations.RunPython(count_last_sign_ins, migrations.RunPython.noop),
    ]
