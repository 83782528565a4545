"""The pages for stacks, templates and Tinkerbell Workflows, and the hardware forms."""

from functools import partial
from typing import Any

import django_filters as filters
from django import forms
from django.contrib import messages
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from controlplane.accounts.access import visible
from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from controlplane.downloads import attachment
from controlplane.pages.errors import requires_role
from controlplane.pages.fields import DocumentField, RecordsField, SecretField
from controlplane.pages.lists import listing
from controlplane.pages.spreadsheets import Columns
from nodes.api.hardware import HARDWARE, TEMPLATES, WORKFLOWS
from nodes.hardware import actions, live_edits, lookup
from nodes.hardware.models import Hardware, Stack, Template, TinkerbellWorkflow
from nodes.pages.forms import ItemForm
from nodes.pages.inventory import render_item
from nodes.pages.kinds import ByName, Kind, label_filter

PUSHED = "Nodeyard pushes your changes to the Tinkerbell stack within seconds."
DELETED = (
    "An item that was added in Nodeyard is also deleted from its Tinkerbell stack. "
    "The audit log keeps its history."
)


class StackForm(ItemForm):
    field_order = [
        "name",
        "kubeconfig",
        "namespace",
        "credential",
        "image_url",
        "image_checksum",
        "metadata_url",
    ]

    def adjust(self) -> None:
        how = "Paste the output of `kubectl config view --minify --flatten`."
        kept = " A kubeconfig is stored. Leave this field empty to keep it." if self.item.pk else ""
        self.fields["kubeconfig"] = SecretField(multiline=True, help_text=how + kept)


class PushableForm(ItemForm):
    def adjust(self) -> None:
        if self.item.pk:
            del self.fields["stack"], self.fields["upstream_name"]


class HardwareForm(PushableForm):
    field_order = ["name", "interfaces", "disks", "install_disk", "labels"]
    folded = {
        "BMC": ("bmc_address", "bmc_port", "bmc_username", "bmc_password", "bmc_insecure_tls"),
        "Bond": ("bond_mode", "bond_interfaces"),
        "Stack and names": ("stack", "upstream_name", "hostname"),
        "Firmware": ("architecture", "uefi"),
    }

    def adjust(self) -> None:
        super().adjust()
        example = "mac=3c:ec:ef:4c:4f:54 ip=192.0.2.7/24 gateway=192.0.2.1"
        self.replace("interfaces", RecordsField, example=example)
        if getattr(self.item, "bmc_address", ""):
            self.fields["bmc_password"].help_text = "A password is stored. Leave this field empty to keep it."
        if self.item.pk:
            self._ask_for_confirmation()

    def _ask_for_confirmation(self) -> None:
        assert isinstance(self.item, Hardware)
        reason = live_edits.why_in_use(self.item)
        if reason or self.is_bound:  # the edit itself may assign the address of a live node
            self.fields["confirm"] = forms.CharField(
                label=f"Type {self.item} to confirm a change to its DHCP record",
                help_text=f"{reason} Confirmation is required to change the interfaces, hostname or firmware "
                "of a machine that may be running.",
                required=False,
                widget=forms.TextInput({"autocomplete": "off"}),
            )


class TemplateForm(PushableForm):
    field_order = ["name", "data"]
    folded = {"Stack and names": ("stack", "upstream_name")}

    def adjust(self) -> None:
        super().adjust()
        self.replace("data", DocumentField, placeholder="YAML")
        if isinstance(self.item, Template) and self.item.pk and not self.is_bound:
            self.initial["data"] = actions.reveal(self.item, actor=Actor.of(self.request), verb="view")
        self.fields["data"].widget.attrs["rows"] = 24


class InStack(ByName):
    stack = filters.ModelChoiceFilter(
        label="Stack",
        queryset=lambda request: visible(
            Stack.objects.only("name").order_by("name"), request and request.user
        ),
        to_field_name="name",
        empty_label="Any",
    )


def _of_interface(key: str, machine: Hardware) -> object:
    return (machine.boot_interface or next(iter(machine.interfaces), {})).get(key)


MACHINE_COLUMNS: Columns = {
    "name": "name",
    **{
        key: partial(_of_interface, key)
        for key in ("mac", "ip", "netmask", "gateway", "name_servers", "vlan_id")
    },
    **{name: name for name in ("disks", "labels", "state", "power", "node", "stack", "origin", "data_of")},
}


class HardwareFilters(InStack):
    sorts = {"name": "name", "power": "power", "node": "node__name", "stack": "stack__name"}

    state = filters.ChoiceFilter(
        label="State",
        choices=[(name, name.capitalize()) for name in lookup.STATES],
        empty_label="Any",
        method=lambda rows, _, state: rows.filter(lookup.STATES[state]),
    )
    labels = label_filter(lambda rows, _, text: lookup.selected(rows, text), lookup.parse_selector)
    q = filters.CharFilter(method="search", label="Name, MAC, IP or ID")

    def search(self, rows: QuerySet[Any], _: str, text: str) -> QuerySet[Any]:
        return lookup.search(rows, text) if text.isprintable() else rows.none()


STACK = Kind(
    "stack",
    Stack.objects.defer("access").annotate(machines=Count("hardware")),
    StackForm,
    ByName,
    "A stack is a Tinkerbell installation: a Kubernetes API server and a namespace. "
    "Nodeyard mirrors its hardware, templates and workflows.",
    actions,
    on_edit="Nodeyard connects directly to the stack's API server, and syncs with it every 30 s.",
    on_delete="This removes the stack and its mirrored objects from Nodeyard. "
    "Nothing is changed in Tinkerbell.",
)
MACHINE = Kind(
    "hardware",
    HARDWARE,
    HardwareForm,
    HardwareFilters,
    "Machines that Tinkerbell can install. "
    "Each is either mirrored from a stack, or added in Nodeyard and pushed to a stack.",
    actions,
    PUSHED,
    DELETED,
    columns=MACHINE_COLUMNS,
)
TEMPLATE = Kind(
    "template",
    TEMPLATES,
    TemplateForm,
    InStack,
    "A template lists the actions that Tinkerbell runs to install a machine. "
    "By default, `provision` uses a built-in template.",
    actions,
    PUSHED,
    DELETED,
)


@require_safe
def stack(request: HttpRequest, name: str) -> HttpResponse:
    return render_item(request, STACK, STACK.find(name, request.user))


@require_POST
@requires_role(Role.OPERATOR)
def sync(request: HttpRequest, name: str) -> HttpResponse:
    actions.sync(STACK.find(name, request.user), actor=Actor.of(request))
    messages.success(
        request, f"Stack {name} is being synced. Reload this page in a moment to see the result."
    )
    return redirect(STACK.url("show", name))


@require_safe
def template(request: HttpRequest, name: str) -> HttpResponse:
    return render_item(request, TEMPLATE, TEMPLATE.find(name, request.user))


@require_safe
def workflows(request: HttpRequest) -> HttpResponse:
    return render(request, "hardware/workflows.html", listing(request, InStack, WORKFLOWS.order_by("-id")))


@require_POST
@requires_role(Role.ADMIN)
def text(request: HttpRequest, name: str, model: type[Template | TinkerbellWorkflow]) -> HttpResponse:
    item: Any = get_object_or_404(model, name=name)
    return attachment(f"{name}.yaml", actions.reveal(item, actor=Actor.of(request)))
