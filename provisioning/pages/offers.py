"""The buttons that lead from a page to the forms of workflows. Each workflow defines where it appears."""

from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlencode

from django.db.models import Model
from django.http import HttpRequest
from django.urls import reverse

from controlplane.accounts.access import has_role_on
from controlplane.accounts.models import Role, User
from nodes.hardware.models import Hardware
from nodes.models import Cluster, Credential, Node
from provisioning.workflows import in_page_order
from provisioning.workflows.base.offers import Offer, Place
from provisioning.workflows.base.workflow import AnyWorkflow

PARAM = "params."  # the prefix of a parameter's form field, which matches `Refusal.field`
FORM_FIELDS = {Node: "nodes", Cluster: "cluster", Hardware: "hardware", Credential: f"{PARAM}credential"}


@dataclass(frozen=True)
class Button:
    label: str
    url: str
    about: str
    global_role: Role | None  # what the workflow needs besides the operator role in the item's cluster


ButtonFinder = Callable[[Place], list[Button]]


def button_finder(item: Model, request: HttpRequest) -> ButtonFinder:
    """Return a function that lists the buttons in a part of the item's page that this user may use."""
    user = request.user
    assert isinstance(user, User)
    may_operate = has_role_on(user, Role.OPERATOR, item)
    return lambda place: [
        one
        for one in buttons_at(place)
        if may_operate and (not one.global_role or user.has_role(one.global_role))
    ]


def buttons_at(place: Place) -> list[Button]:
    offers = [(workflow, offer) for workflow in in_page_order() for offer in workflow.offers(place)]
    offers.sort(key=lambda pair: not pair[1].primary)
    return [_button(workflow, offer, place) for workflow, offer in offers]


def _button(workflow: AnyWorkflow, offer: Offer, place: Place) -> Button:
    subject = offer.subject or place.subject
    query = {"workflow": workflow.name, FORM_FIELDS[type(subject)]: subject.name}
    query |= {PARAM + name: value for name, value in offer.params.items()}
    url = f"{reverse('run-new')}?{urlencode(query)}"
    role = (
        Role.ADMIN if workflow.needs_global_admin else Role.OPERATOR if workflow.needs_global_role else None
    )
    return Button(offer.label, url, workflow.description, role)


def for_selected_nodes() -> list[AnyWorkflow]:
    return [one for one in in_page_order() if one.targets.takes_several_nodes]


def for_selected_machines() -> list[AnyWorkflow]:
    return [one for one in in_page_order() if "hardware" in one.targets.form_fields]


def for_selected_clusters() -> dict[str, str]:
    """Return each workflow's label, by its name."""
    return {one.name: one.bulk_label for one in in_page_order() if one.bulk_label}
