from typing import Any

from django.db import migrations, models

import controlplane.encryption
import nodes.host_settings
import nodes.k3s_tokens
import nodes.validators


def name_the_only_hub_there_was(apps: Any, schema_editor: Any) -> None:
    converted = (
        apps.get_model("nodes", "Node").objects.using(schema_editor.connection.alias).exclude(mode="plain")
    )
    converted.update(hub_form="service", hub_identity="certificate", hub_clients="all")


class Migration(migrations.Migration):
    dependencies = [
        ("nodes", "0003_hardware"),
    ]

    operations = [
        migrations.AddField(
            model_name="cluster",
            name="cni_plugins_version",
            field=models.CharField(
                default="v1.9.1",
                max_length=32,
                validators=[nodes.validators.validate_version],
                verbose_name="CNI plugins version",
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="containerd_version",
            field=models.CharField(
                default="v2.3.8",
                help_text="For hosts that have no container runtime.",
                max_length=32,
                validators=[nodes.validators.validate_version],
                verbose_name="containerd version",
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="distribution",
            field=models.CharField(
                choices=[("kubeadm", "kubeadm"), ("k3s", "k3s")],
                default="kubeadm",
                editable=False,
                max_length=8,
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="k3s_token",
            field=controlplane.encryption.EncryptedTextField(
                blank=True,
                help_text="What k3s agents join with, in any form. By default each join makes one for itself.",
                validators=[nodes.k3s_tokens.validate_token],
                verbose_name="k3s token",
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="no_proxy",
            field=models.JSONField(
                blank=True,
                default=list,
                help_text="What hosts reach directly, besides themselves and the API server.",
                validators=[nodes.host_settings.validate_no_proxy],
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="pools",
            field=models.JSONField(
                blank=True,
                default=list,
                editable=False,
                help_text="OpenYurt's NodePools, each with its `name`, `mode` and `host_network`.",
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="proxy",
            field=models.CharField(
                blank=True,
                help_text="Through which hosts pull images and packages, such as http://proxy.example:3128.",
                max_length=300,
                validators=[nodes.host_settings.validate_proxy],
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="proxy_login",
            field=controlplane.encryption.EncryptedTextField(
                blank=True,
                help_text="As user:password.",
                validators=[nodes.host_settings.validate_proxy_login],
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="registry_mirrors",
            field=models.JSONField(
                blank=True,
                default=dict,
                help_text="For each registry, the mirrors that hosts try first.",
                validators=[nodes.host_settings.validate_registry_mirrors],
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="runc_version",
            field=models.CharField(
                default="v1.4.4",
                max_length=32,
                validators=[nodes.validators.validate_version],
                verbose_name="runc version",
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="trusted_cas",
            field=models.TextField(
                blank=True,
                help_text="Of registries and proxies, as PEM. They are added to each host's trust store.",
                validators=[nodes.host_settings.validate_certificates],
                verbose_name="private CAs",
            ),
        ),
        migrations.AddField(
            model_name="cluster",
            name="yurthub_image",
            field=models.CharField(
                default="docker.io/openyurt/yurthub",
                help_text="For a hub that runs as a pod. Its tag is the version.",
                max_length=255,
                validators=[nodes.host_settings.validate_image_repository],
                verbose_name="YurtHub image",
            ),
        ),
        migrations.AddField(
            model_name="node",
            name="autonomy",
            field=models.CharField(
                blank=True,
                help_text="How long an edge node's pods stay while it is cut off: off, forever, or such as 1h30m.",
                max_length=32,
                validators=[nodes.validators.validate_autonomy],
            ),
        ),
        migrations.AddField(
            model_name="node",
            name="hub_clients",
            field=models.CharField(
                blank=True,
                choices=[("all", "All"), ("workloads", "Workloads")],
                help_text="Who goes through YurtHub; by default all, the kubelet too.",
                max_length=16,
            ),
        ),
        migrations.AddField(
            model_name="node",
            name="hub_form",
            field=models.CharField(
                blank=True,
                choices=[("service", "Service"), ("static-pod", "Static Pod"), ("pod", "Pod")],
                help_text="How YurtHub runs. Unless it is `pod`, it follows the cluster's YurtHub version.",
                max_length=16,
            ),
        ),
        migrations.AddField(
            model_name="node",
            name="hub_identity",
            field=models.CharField(
                blank=True,
                choices=[("certificate", "Certificate"), ("token", "Token")],
                help_text="What YurtHub signs in with; by default the node's own certificate.",
                max_length=16,
            ),
        ),
        migrations.RunPython(name_the_only_hub_there_was, migrations.RunPython.noop),
    ]
