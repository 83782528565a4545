"""Inventory forms. They are generated from the models, so every editable field appears on a form."""

from typing import Any

from django import forms
from django.db import models
from django.http import HttpRequest
from django.utils.text import capfirst

from controlplane.accounts.access import visible
from controlplane.encryption import EncryptedTextField
from controlplane.pages.fields import (
    CodeArea,
    DocumentField,
    JsonField,
    LinesField,
    PairsField,
    SecretField,
    YamlField,
)
from controlplane.pages.forms import PageForm
from nodes import desired
from nodes.models import Named, Point

SECRETS = ("private_key", "password", "sudo_password")
EXAMPLES = {
    "labels": "rack=a1",
    "taints": "gpu=true:NoSchedule",
    "kubelet_args": "max-pods=200",
    "api_server_args": "event-ttl=2h",
    "disks": "/dev/sda",
    "bond_interfaces": "3c:ec:ef:4c:4f:55",
    "networks": "192.0.2.0/24",
    "drain_policies": "shops=skip",
    "secrets": "TOKEN=agent-token",
    "no_proxy": ".example.com",
    "registry_mirrors": "docker.io=https://mirror.example",
}
DOCUMENTS = {"kubelet_config": "maxPods: 200", "pool_settings": "shops: {kubelet_config: {maxPods: 50}}"}
LONG_DOCUMENTS = {
    "add_ons": "- name: web\n  repository: https://charts.example\n  chart: web\n  version: 1.2.3",
    "maintenance": "- time_zone: Europe/Berlin\n  windows:\n  - sat,sun 22:00-04:00\n"
    "  blackouts:\n  - 2030-12-24..2031-01-02",
}


def _form_field(field: "models.Field[Any, Any]", **_: Any) -> forms.Field | None:
    words: dict[str, Any] = {"label": capfirst(field.verbose_name), "help_text": field.help_text}
    if isinstance(field, EncryptedTextField):
        return SecretField(multiline=field.name in ("private_key", "value"), **words)
    if field.name in LONG_DOCUMENTS:
        return YamlField(required=False, example=LONG_DOCUMENTS[field.name], **words)
    if field.name in DOCUMENTS:
        return JsonField(required=False, example=DOCUMENTS[field.name], **words)
    if isinstance(field, models.JSONField):
        kind = LinesField if isinstance(field.get_default(), list) else PairsField
        return kind(required=False, example=EXAMPLES.get(field.name, ""), **words)
    if isinstance(field, models.TextField):
        return field.formfield(widget=CodeArea())
    if isinstance(field, models.ForeignKey):
        choices = field.related_model._default_manager.only("name").order_by("name")
        return field.formfield(queryset=choices, empty_label="None" if field.blank else "Choose…")
    if isinstance(field, models.ManyToManyField):
        choices = field.related_model._default_manager.only("name").order_by("name")
        return field.formfield(queryset=choices, widget=forms.CheckboxSelectMultiple)
    return field.formfield()


class ItemForm(PageForm):
    def __init__(self, request: HttpRequest, item: Named) -> None:
        super().__init__(request)
        self.item = item
        self.fields = forms.fields_for_model(type(item), formfield_callback=_form_field)
        for name, field in self.fields.items():
            if isinstance(field, SecretField):
                continue
            field.show_hidden_initial = bool(item.pk)
            if isinstance(field, forms.ModelChoiceField) and field.queryset is not None:
                field.queryset = visible(field.queryset, request.user)
            if item.pk and isinstance(field, forms.ModelMultipleChoiceField):
                self.initial[name] = list(getattr(item, name).values_list("pk", flat=True))
            elif item.pk:
                self.initial[name] = item.serializable_value(name)
            elif name in request.GET:
                self.initial[name] = request.GET[name]
            elif isinstance(field, forms.ModelChoiceField) and field.required:
                self._choose_the_only_one(name, field)
        if not getattr(item, "managed_by", ""):
            self.fields.pop("managed_by", None)
        self.adjust()
        self.order_fields(self.field_order)

    def adjust(self) -> None:
        """Add the fields that the model does not have."""

    def replace(self, name: str, kind: type[forms.Field], **options: Any) -> None:
        """Replace the form field that was generated from the model with another kind of field."""
        help_text = self.item._meta.get_field(name).help_text  # type: ignore[union-attr]
        self.fields[name] = kind(label=self.fields[name].label, help_text=help_text, **options)
        self.fields[name].show_hidden_initial = bool(self.item.pk)

    def _choose_the_only_one(self, name: str, field: "forms.ModelChoiceField[Any]") -> None:
        assert field.queryset is not None
        if len(choices := list(field.queryset[:2])) == 1:
            self.initial[name] = choices[0].pk

    def changes(self) -> dict[str, Any]:
        """Return only what the user changed, so that a stale form cannot undo what a run has stored since."""
        names = self.changed_data if self.item.pk else self.fields
        return {name: self.cleaned_data[name] for name in names}


class FormWithSecrets(ItemForm):
    """A form that never shows a stored secret. An empty field keeps the secret, and a checkbox removes it."""

    secrets: tuple[str, ...]

    def adjust(self) -> None:
        for name in self.secrets:
            if getattr(self.item, name):
                self.fields[name].help_text = "A value is stored. Leave this field empty to keep it."
                label = f"Remove the stored {name.replace('_', ' ')}"
                self.fields[f"remove_{name}"] = forms.BooleanField(label=label, required=False)

    def changes(self) -> dict[str, Any]:
        changes = super().changes()
        for name in self.secrets:
            if changes.pop(f"remove_{name}", False):
                changes.setdefault(name, "")
        return changes


class CredentialForm(FormWithSecrets):
    secrets = SECRETS
    field_order = ["name", "username", "private_key", "remove_private_key", "passphrase"]
    folded = {
        "Passwords and certificate": (
            *("password", "remove_password", "sudo_password", "remove_sudo_password", "certificate"),
        ),
        "Where this credential may be used": ("clusters", "networks"),
    }

    def adjust(self) -> None:
        self.fields["passphrase"] = SecretField(
            help_text="The private key's passphrase, if it has one. It is used once and not stored."
        )
        super().adjust()


class SecretForm(ItemForm):
    def adjust(self) -> None:
        if self.item.pk:
            self.fields["value"].help_text = "A value is stored. Leave this field empty to keep it."

    def clean_value(self) -> str:
        return str(self.cleaned_data["value"]).replace("\r\n", "\n")  # browsers submit CRLF


class ScriptForm(ItemForm):
    folded = {
        "Check": ("check_text",),
        "Secrets and time limits": ("secrets", "timeout", "wait_timeout"),
    }

    def adjust(self) -> None:
        self.replace("text", DocumentField)
        self.replace("check_text", DocumentField, required=False)
        boxes = forms.CheckboxSelectMultiple
        self.replace("when", forms.MultipleChoiceField, choices=Point.choices, widget=boxes, required=False)
        self.fields["when"].help_text = "Without any of these, only `run-script` runs the script."


class JumpHostForm(ItemForm):
    folded = {"Jump host and host key": ("via", "host_key")}


class ClusterForm(FormWithSecrets):
    secrets = ("proxy_login", "k3s_token")
    folded = {
        "Kubelet and control plane": ("kubelet_config", "pool_settings", *desired.CONTROL_PLANE_ARGUMENTS),
        "Schedules and draining": (
            "check_schedule",
            "snapshot_schedule",
            "defrag_schedule",
            "patch_schedule",
            "drain_policies",
        ),
        "Maintenance windows": ("maintenance",),
        "Add-ons": ("add_ons",),
        "OpenYurt": ("yurthub_version", "yurthub_image", "yurthub_args"),
        "Container runtime": ("containerd_version", "runc_version", "cni_plugins_version"),
        "Proxy, mirrors and CAs": (
            *("proxy", "proxy_login", "remove_proxy_login", "no_proxy", "registry_mirrors", "trusted_cas"),
        ),
        "k3s (experimental)": ("k3s_token", "remove_k3s_token"),
        "Connection": ("direct_api",),
    }


class NodeForm(ItemForm):
    field_order = ["name", "address", "credential", "role"]
    folded = {
        "SSH port, jump host and host key": ("port", "via", "host_key"),
        "Labels and taints": ("labels", "taints"),
        "Cluster and kubelet": (
            "cluster",
            "kubernetes_name",
            "node_ip",
            "provider_id",
            "kubelet_args",
            "kubelet_config",
        ),
        "OpenYurt": ("mode", "pool", "hub_form", "hub_identity", "hub_clients", "autonomy"),
    }


class HostKeyForm(PageForm):
    fingerprint = forms.CharField(
        label="Fingerprint of the new key",
        help_text="Run `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` on the host's console, and paste "
        "the line that it prints.",
        widget=forms.TextInput({"placeholder": "SHA256:…", "autocomplete": "off"}),
    )
