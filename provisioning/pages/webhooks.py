"""The pages of triggers, deliveries and subscriptions."""

from typing import Any

import django_filters as filters
from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.cache import add_never_cache_headers
from django.views.decorators.http import require_POST, require_safe

from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role
from controlplane.pages.errors import flash_refusal, requires_role
from controlplane.pages.fields import JsonField
from controlplane.pages.forms import PageForm, render_form
from controlplane.pages.lists import listing, page_of
from controlplane.pages.once import submit_once
from nodes import validators
from nodes.pages.forms import ItemForm
from nodes.pages.inventory import render_item
from nodes.pages.kinds import ByName, Kind
from provisioning.api.subscriptions import SUBSCRIPTIONS
from provisioning.api.triggers import DELIVERIES, TRIGGERS
from provisioning.notifications import actions as subscription_actions
from provisioning.triggers import actions as trigger_actions
from provisioning.triggers import receiving, snippets
from provisioning.webhooks import actions
from provisioning.webhooks.models import Delivery, Trigger, Verdict

HOUR = 3600


class TriggerForm(ItemForm):
    field_order = ["name", "format", "workflow", "cluster", "credential", "networks", "params"]
    folded = {"Route": ("via", "port")}

    def adjust(self) -> None:
        self.replace(
            "workflow",
            forms.ChoiceField,
            choices=[(name, name) for name in trigger_actions.startable()],
            initial="join",
        )
        self.replace("params", JsonField, required=False, example='{"mode": "edge"}')
        self.fields["networks"].required = True
        if self.item.pk:
            del self.fields["format"]

    def clean_params(self) -> Any:
        return self.cleaned_data["params"] or {}


class SubscriptionForm(ItemForm):
    field_order = ["name", "url", "format", "events", "cluster"]

    def adjust(self) -> None:
        self.initial.setdefault("events", self.item.serializable_value("events"))
        if self.item.pk:
            self.fields["url"].help_text = "A URL is stored. Leave this empty to keep it."


class RotationForm(PageForm):
    hours = forms.IntegerField(
        label="Overlap, in hours",
        initial=actions.OVERLAP_SECONDS // HOUR,
        min_value=0,
        max_value=actions.MAX_SECONDS // HOUR,
        help_text="How long the current secret stays valid alongside the new one. 0 invalidates it at once.",
    )


class TokenForm(PageForm):
    name = forms.CharField(
        required=False,
        max_length=320,
        validators=[validators.validate_name],
        help_text="If set, the caller cannot choose another node name.",
    )
    address = forms.CharField(required=False, help_text="If set, the caller cannot choose another address.")
    hours = forms.IntegerField(
        label="Valid for, in hours", initial=24, min_value=1, max_value=actions.MAX_SECONDS // HOUR
    )


class DeliveryFilters(filters.FilterSet):
    trigger = filters.CharFilter("trigger__name", label="Trigger")
    verdict = filters.ChoiceFilter(label="Verdict", choices=Verdict.choices, empty_label="Any")


def _shown_once(request: HttpRequest, kind: Kind, item: Any, url: str = "") -> HttpResponse:
    """Render the page that shows the item's new secret, or a single-use URL if `url` is given."""
    secret = "" if url else item.secret
    url = url or (trigger_actions.url_of(item, secret) if isinstance(item, Trigger) else "")
    snippet = snippets.for_trigger(item, url, secret, is_single_use=not secret) if url else None
    context = {"kind": kind, "item": item, "secret": secret, "url": url, "snippet": snippet}
    response = render(request, "webhooks/secret.html", context)
    add_never_cache_headers(response)
    return response


TRIGGER = Kind(
    "trigger",
    TRIGGERS,
    TriggerForm,
    ByName,
    "A trigger starts a workflow when its webhook is called. "
    "It works only on hosts in the networks that you allow.",
    trigger_actions,
    "Anyone who has the trigger's secret can start this workflow, and can do nothing else.",
    "The trigger's URL will stop working. Its deliveries and their runs are kept.",
    _shown_once,
)
SUBSCRIPTION = Kind(
    "subscription",
    SUBSCRIPTIONS,
    SubscriptionForm,
    ByName,
    "Outgoing webhooks. Nodeyard sends a signed notification on events such as a finished run or new drift.",
    subscription_actions,
    "Notifications are signed according to Standard Webhooks, and retried for 17 hours.",
    "No more notifications will be sent, including those that are still pending.",
    _shown_once,
)


@require_safe
def trigger(request: HttpRequest, name: str) -> HttpResponse:
    item = TRIGGER.find(name, request.user)
    page = page_of(request, DELIVERIES.filter(trigger=item).order_by("-id"))
    url = trigger_actions.url_of(item)
    return render_item(request, TRIGGER, item, url=url, snippet=snippets.for_trigger(item, url), page=page)


@require_safe
def subscription(request: HttpRequest, name: str) -> HttpResponse:
    item = SUBSCRIPTION.find(name, request.user)
    page = page_of(request, item.notifications.order_by("-id"))
    return render_item(request, SUBSCRIPTION, item, page=page, is_sending=any(one.due_at for one in page))


@requires_role(Role.ADMIN)
def rotate(request: HttpRequest, kind: Kind, name: str) -> HttpResponse:
    item, form = kind.find(name, request.user), RotationForm(request)
    if form.is_valid():
        with form.showing_refusal(), submit_once(request, "a new secret"):
            actions.rotate(item, overlap_seconds=form.cleaned_data["hours"] * HOUR, actor=Actor.of(request))
            return _shown_once(request, kind, item)
    return render_form(request, "webhooks/ask.html", form, kind=kind, item=item, what="Rotate the secret")


@requires_role(Role.ADMIN)
def token(request: HttpRequest, name: str) -> HttpResponse:
    item, form = TRIGGER.find(name, request.user), TokenForm(request)
    if form.is_valid():
        with form.showing_refusal(), submit_once(request, "a URL"):
            given = dict(form.cleaned_data)
            url = trigger_actions.issue_token(
                item, seconds=given.pop("hours") * HOUR, actor=Actor.of(request), **given
            )
            return _shown_once(request, TRIGGER, item, url)
    return render_form(
        request, "webhooks/ask.html", form, kind=TRIGGER, item=item, what="Create a single-use URL"
    )


@require_POST
@requires_role(Role.ADMIN)
def send_test(request: HttpRequest, name: str) -> HttpResponse:
    with flash_refusal(request):
        subscription_actions.send_test(SUBSCRIPTION.find(name, request.user), actor=Actor.of(request))
    return redirect(SUBSCRIPTION.url("show", name))


@require_safe
def deliveries(request: HttpRequest) -> HttpResponse:
    return render(
        request, "webhooks/deliveries.html", listing(request, DeliveryFilters, DELIVERIES.order_by("-id"))
    )


@require_POST
@requires_role(Role.ADMIN)
def replay(request: HttpRequest, pk: str) -> HttpResponse:
    with flash_refusal(request):
        delivery = receiving.replay(get_object_or_404(Delivery, pk=pk), actor=Actor.of(request))
        if delivery.run_id:
            return redirect("run", delivery.run_id)
    return redirect("deliveries")
