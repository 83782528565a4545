"""The page of a credential."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from controlplane.accounts.access import has_role_on, visible
from controlplane.accounts.models import Role
from controlplane.errors import some_of
from controlplane.pages.lists import page_of
from nodes.pages.inventory import render_item
from nodes.pages.kinds import CREDENTIAL, NODE
from provisioning.pages.offers import button_finder
from provisioning.workflows.base.offers import CredentialPage


@require_safe
def show(request: HttpRequest, name: str) -> HttpResponse:
    item = CREDENTIAL.find(name, request.user)
    awaited = item.hosts_with_retiring_key() if has_role_on(request.user, Role.VIEWER) else []
    return render_item(
        request,
        CREDENTIAL,
        item,
        page=page_of(request, visible(NODE.rows.filter(credential=item), request.user).order_by("name")),
        clusters=visible(item.clusters.only("name").order_by("name"), request.user),
        offers=button_finder(item, request)(CredentialPage(item)),
        awaited=some_of([name for hosts in awaited for name in hosts.values_list("name", flat=True)], 20),
    )
