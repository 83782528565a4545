"""The import's page. The file stays in the browser between the preview and the import."""

import json
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRedirect

from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from controlplane.downloads import attachment
from controlplane.pages.errors import needs
from controlplane.pages.forms import PageForm
from nodes import validators
from nodes.hardware.models import Stack
from nodes.imports import actions, exports, formats, report
from nodes.imports.planning import Options, Plan
from nodes.imports.reading import MAX_BYTES
from nodes.models import Credential, Named

SHOWN = 200


def _choice(model: type[Named], blank: str, help_text: str) -> forms.ChoiceField:
    def choices() -> list[tuple[str, str]]:
        return [("", blank), *model._default_manager.order_by("name").values_list("name", "name")]

    return forms.ChoiceField(choices=choices, required=False, help_text=help_text)


class ImportForm(PageForm):
    file = forms.FileField(
        allow_empty_file=True,
        widget=forms.FileInput({"data-max-bytes": MAX_BYTES}),
        help_text="Up to 20 MiB and 100,000 hosts.",
    )
    cluster = forms.CharField(
        required=False,
        max_length=320,
        validators=[validators.validate_name],
        help_text="That its nodes are meant for. It is added if it is missing.",
    )
    credential = _choice(
        Credential, "By each host's user", "For hosts whose password the file does not give."
    )
    stack = _choice(Stack, "The default one", "For hardware and templates.")


@needs(Role.ADMIN)
def page(request: HttpRequest) -> HttpResponse:
    form, plan = ImportForm(request, files=request.FILES or None), None
    if form.is_valid():
        with form.showing_refusal():
            plan = _carry_out(request, dict(form.cleaned_data))
    if plan and request.POST.get("digest") and not plan.reading.has_errors:
        messages.success(
            request, f"Imported: {plan.counts['create']} added, {plan.counts['update']} changed."
        )
        where = reverse(
            "hardware:list" if plan.changes["hardware"] and not plan.changes["nodes"] else "node:list"
        )
        return HttpResponseClientRedirect(where) if "HX-Request" in request.headers else redirect(where)
    shown = report.of(plan, SHOWN) if plan else {}
    kinds = (
        [(kind.replace("_", " "), shown[kind], len(all_)) for kind, all_ in plan.changes.items()]
        if plan
        else []
    )
    return render(request, "imports/page.html", {"form": form, "plan": plan, "report": shown, "kinds": kinds})


def _carry_out(request: HttpRequest, given: dict[str, Any]) -> Plan:
    file, actor = given.pop("file"), Actor.of(request)
    formats.require_size(file.size)
    if digest := request.POST.get("digest"):
        return actions.apply(file.read(), Options(**given), actor=actor, digest=digest)
    return actions.preview(file.read(), Options(**given), actor=actor)


@require_safe
def export_inventory(request: HttpRequest) -> HttpResponse:
    return attachment("inventory.yaml", exports.as_yaml(Actor.of(request).user))


@require_safe
def export_ansible(request: HttpRequest) -> HttpResponse:
    text = json.dumps(exports.for_ansible(Actor.of(request).user), indent=2)
    return attachment("inventory.json", text, "application/json")
