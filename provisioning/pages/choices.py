"""Drop-down lists for the parameters that name an etcd member, a snapshot, a script or a template."""

from collections.abc import Callable

from django import forms

from nodes.hardware.models import Template
from nodes.models import EtcdMember, Script
from provisioning.pages.offers import PARAM
from provisioning.snapshots.models import Snapshot


def _members(cluster: str) -> dict[str, str]:
    members = EtcdMember.objects.filter(cluster__name=cluster).select_related("node").order_by("name")
    return {
        one.member_id: f"{one.node or one} ({one.member_id}){', unhealthy' if one.healthy is False else ''}"
        for one in members
    }


def _snapshots(cluster: str) -> dict[str, str]:
    snapshots = Snapshot.objects.filter(cluster__name=cluster).defer("key").order_by("-id")
    return {one.name: f"{one} ({one.get_reason_display().lower()})" for one in snapshots}


def _scripts(cluster: str) -> dict[str, str]:
    names = Script.objects.filter(cluster__name=cluster).order_by("name").values_list("name", flat=True)
    return {name: name for name in names}


def _templates(_: str) -> dict[str, str]:
    names = Template.objects.filter(deleted_upstream_at=None).order_by("name").values_list("name", flat=True)
    return {"": "Built-in"} | {name: name for name in names}


SOURCES: dict[str, Callable[[str], dict[str, str]]] = {
    f"{PARAM}member": _members,
    f"{PARAM}script": _scripts,
    f"{PARAM}snapshot": _snapshots,
    f"{PARAM}template": _templates,
}


def use_drop_downs(form: forms.Form, cluster: str) -> None:
    """Replace the widgets of these parameters. The workflow still validates the values."""
    for name in SOURCES.keys() & form.fields.keys():
        if known := cluster.isprintable() and SOURCES[name](cluster):
            given = form.data.get(name) or form.initial.get(name) or ""
            choices = {"": "Choose…"} | known | ({given: given} if given and given not in known else {})
            form.fields[name].widget = forms.Select(choices=[*choices.items()])
            form.fields[name].help_text = ""
