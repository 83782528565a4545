"""The page on which an admin accepts a machine that Tinkerbell has discovered."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.debug import sensitive_post_parameters

from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from controlplane.errors import Conflict
from controlplane.pages.errors import refused, requires_role
from controlplane.pages.forms import render_form
from nodes.hardware import accepting
from nodes.hardware.models import Hardware
from nodes.pages.forms import ItemForm
from nodes.pages.hardware import MACHINE, HardwareForm


class AcceptForm(ItemForm):
    field_order = ["name", "ip", "gateway", "name_servers", "install_disk", *HardwareForm.folded["BMC"]]
    folded = {
        "VLAN and bond": ("vlan_id", "bond_mode", "bond_interfaces"),
        "Labels and firmware": ("labels", "architecture", "uefi"),
    }

    def __init__(self, request: HttpRequest, machine: Hardware) -> None:
        self.machine = machine
        super().__init__(request, Hardware())  # so that the fields start with the defaults of a new machine
        self.initial["name"] = machine.name

    def adjust(self) -> None:
        self.fields = {name: field for name, field in self.fields.items() if name in accepting.OF_MACHINE}
        self.fields["name"].help_text = "Also used as the hostname and the Kubernetes Node name."
        for name, (label, help_text) in accepting.OF_BOOT_INTERFACE.items():
            self.fields[name] = forms.CharField(label=label, help_text=help_text, required=name == "ip")
        disks = self.machine.known_facts.known_disks
        choices = [(disk.identity(disks), disk.describe(disks)) for disk in disks]
        if len(disks) > 1:
            self.fields["install_disk"].widget = forms.Select(
                choices=[("", "Choose when provisioning"), *choices]
            )
            self.fields[
                "install_disk"
            ].help_text = "The disk that `provision` erases for the operating system."
        else:
            del self.fields["install_disk"]
        if self.is_bound:
            label = f"If a node already has this address, type {self.machine} to confirm"
            self.fields["confirm"] = forms.CharField(label=label, required=False)


@sensitive_post_parameters()
@requires_role(Role.ADMIN)
def accept(request: HttpRequest, name: str) -> HttpResponse:
    machine = MACHINE.find(name, request.user)
    try:
        accepting.require_pending(machine)
    except Conflict as conflict:
        return refused(request, conflict, "Not pending")
    form = AcceptForm(request, machine)
    if form.is_valid():
        with form.showing_refusal():
            accepted = accepting.accept(
                MACHINE.find(name, request.user), form.changes(), actor=Actor.of(request)
            )
            messages.success(request, f"Accepted the machine {accepted}.")
            return redirect(MACHINE.url("show", accepted.name))
    return render_form(request, "hardware/accept.html", form, item=machine, facts=machine.known_facts)
