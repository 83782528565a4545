import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("nodes", "0007_indexes"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Kubeconfig",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("username", models.CharField(max_length=150)),
                ("account", models.CharField(help_text="The name of its ServiceAccount.", max_length=63)),
                ("expires_at", models.DateTimeField()),
                (
                    "revoked_at",
                    models.DateTimeField(help_text="When its user lost the right to it.", null=True),
                ),
                (
                    "withdrawn_at",
                    models.DateTimeField(
                        help_text="When its account was deleted from the cluster.", null=True
                    ),
                ),
                ("due_at", models.DateTimeField(help_text="When a worker is next to delete its account.")),
                (
                    "failures",
                    models.PositiveIntegerField(default=0, help_text="Attempts in a row that have failed."),
                ),
                ("problem", models.TextField(blank=True, help_text="Why the last attempt failed.")),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="nodes.cluster"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="kubeconfigs",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
    ]
