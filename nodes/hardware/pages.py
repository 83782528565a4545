"""The pages of stacks, templates and Tinkerbell's workflows, and the forms of hardware."""

from typing import Any

import django_filters as filters
from django.contrib import messages
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from controlplane.downloads import attachment
from controlplane.pages.errors import needs
from controlplane.pages.fields import DocumentField, RecordsField, SecretField
from controlplane.pages.lists import listing
from nodes.hardware import actions, lookup
from nodes.hardware.api import HARDWARE, TEMPLATES, WORKFLOWS
from nodes.hardware.models import Stack, Template, TinkerbellWorkflow
from nodes.pages.forms import ItemForm
from nodes.pages.kinds import ByName, Kind
from nodes.pages.views import render_item

PUSHED = "It is pushed to its stack within seconds."
DELETED = "One that was entered here is deleted in its stack too. The audit keeps its history."


class StackForm(ItemForm):
    field_order = ["name", "kubeconfig", "namespace", "credential", "image_url", "metadata_url"]

    def adjust(self) -> None:
        how = "As `kubectl config view --minify --flatten` prints it."
        kept = " One is stored: leave this empty to keep it." if self.item.pk else ""
        self.fields["kubeconfig"] = SecretField(multiline=True, help_text=how + kept)


class EntryForm(ItemForm):
    def adjust(self) -> None:
        if self.item.pk:
            del self.fields["stack"], self.fields["upstream_name"]


class HardwareForm(EntryForm):
    field_order = ["name", "interfaces", "disks", "labels"]
    folded = {
        "BMC": ("bmc_address", "bmc_port", "bmc_username", "bmc_password", "bmc_insecure_tls"),
        "Stack and names": ("stack", "upstream_name", "hostname"),
        "Firmware": ("architecture", "uefi"),
    }

    def adjust(self) -> None:
        super().adjust()
        example = "mac=3c:ec:ef:4c:4f:54 ip=192.0.2.7/24 gateway=192.0.2.1"
        self.replace("interfaces", RecordsField, example=example)
        if getattr(self.item, "bmc_address", ""):
            self.fields["bmc_password"].help_text = "One is stored. Leave this empty to keep it."


class TemplateForm(EntryForm):
    field_order = ["name", "data"]
    folded = {"Stack and names": ("stack", "upstream_name")}

    def adjust(self) -> None:
        super().adjust()
        self.replace("data", DocumentField, placeholder="YAML")
        self.initial["data"] = getattr(self.item, "data", "")
        self.fields["data"].widget.attrs["rows"] = 24


class InStack(ByName):
    stack = filters.ModelChoiceFilter(
        label="Stack",
        queryset=Stack.objects.only("name").order_by("name"),
        to_field_name="name",
        empty_label="Any",
    )


class HardwareFilters(InStack):
    q = filters.CharFilter(method="search", label="Name, MAC, IP or id")

    def search(self, rows: QuerySet[Any], _: str, text: str) -> QuerySet[Any]:
        return lookup.searched(rows, text) if text.isprintable() else rows.none()


STACK = Kind(
    "stack",
    Stack.objects.defer("access").annotate(machines=Count("hardware")),
    StackForm,
    ByName,
    "Tinkerbell installations, each a Kubernetes API and a namespace. What is in them is mirrored here.",
    actions,
    on_edit="Nodeyard reaches its API server directly, and reads it every 30 s.",
    on_delete="Nodeyard forgets it, and what it has mirrored. Nothing is changed in the stack.",
)
MACHINE = Kind(
    "hardware",
    HARDWARE,
    HardwareForm,
    HardwareFilters,
    "Machines that Tinkerbell can install: mirrored from a stack, or entered here and pushed to one.",
    actions,
    PUSHED,
    DELETED,
)
TEMPLATE = Kind(
    "template",
    TEMPLATES,
    TemplateForm,
    InStack,
    "What Tinkerbell does to a machine. Without one, `provision` uses its built-in template.",
    actions,
    PUSHED,
    DELETED,
)


@require_safe
def stack(request: HttpRequest, name: str) -> HttpResponse:
    return render_item(request, STACK, STACK.find(name))


@require_POST
@needs(Role.OPERATOR)
def sync(request: HttpRequest, name: str) -> HttpResponse:
    actions.sync(STACK.find(name), actor=Actor.of(request))
    messages.success(request, f"{name} is being synced. Reload this page in a moment.")
    return redirect(STACK.url("show", name))


@require_safe
def template(request: HttpRequest, name: str) -> HttpResponse:
    return render_item(request, TEMPLATE, TEMPLATE.find(name))


@require_safe
def workflows(request: HttpRequest) -> HttpResponse:
    return render(request, "hardware/workflows.html", listing(request, InStack, WORKFLOWS.order_by("-id")))


@require_POST
@needs(Role.ADMIN)
def text(request: HttpRequest, name: str, model: type[Template | TinkerbellWorkflow]) -> HttpResponse:
    item: Any = get_object_or_404(model, name=name)
    return attachment(f"{name}.yaml", actions.reveal(item, actor=Actor.of(request)))
