"""The page of a script."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from nodes.pages.inventory import render_item
from nodes.pages.kinds import SCRIPT
from provisioning.pages.offers import button_finder
from provisioning.workflows.base.offers import ScriptPage


@require_safe
def show(request: HttpRequest, name: str) -> HttpResponse:
    item = SCRIPT.find(name, request.user)
    missing = set(item.secrets.values()) - set(item.cluster.secrets.values_list("name", flat=True))
    offers = button_finder(item, request)(ScriptPage(item.cluster, item))
    return render_item(request, SCRIPT, item, offers=offers, missing_secrets=sorted(missing))
