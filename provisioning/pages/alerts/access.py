"""Alerts about problems that stop Nodeyard from accessing a host or a Tinkerbell stack."""

from collections.abc import Iterator
from urllib.parse import urlencode

from django.urls import reverse

from controlplane.accounts.access import visible
from controlplane.accounts.models import Role, User
from nodes.hardware.models import Stack
from nodes.models import Credential, JumpHost, Node
from provisioning.engine.models import UNFINISHED, Run
from provisioning.pages.alerts.base import MAX_PER_SOURCE, Alert, Fix, Kind
from provisioning.pages.offers import PARAM


def host_keys(user: User) -> Iterator[Alert]:
    for model, slug in ((Node, "node"), (JumpHost, "jump-host")):
        for host in visible(model.objects.exclude(offered_host_key=""), user).only("name")[:MAX_PER_SOURCE]:
            page, form = (reverse(f"{slug}:{view}", args=[host.name]) for view in ("show", "host-key"))
            fix = Fix("Check the key", form, Role.ADMIN, host if model is Node else None)
            text = "presented a new SSH host key, so Nodeyard refused to connect."
            yield Alert(Kind.HOST_KEY, "bad", "Host key", host.name, page, text, fix)


def empty_credentials(user: User) -> Iterator[Alert]:
    for one in visible(Credential.objects.filter(public_key=""), user).order_by("name"):
        if not one.password:
            page, form = (reverse(f"credential:{view}", args=[one.name]) for view in ("show", "edit"))
            text, fix = "has no key or password yet.", Fix("Add a key or password", form, Role.ADMIN)
            yield Alert(Kind.EMPTY_CREDENTIAL, "warn", "Credential", one.name, page, text, fix)


def unfinished_rotations(user: User) -> Iterator[Alert]:
    running = Run.objects.filter(workflow="rotate-ssh-key", plan=False, parent=None, state__in=UNFINISHED)
    stopped = Credential.objects.exclude(retiring_public_key="").exclude(name__in=running.values("subject"))
    for name in visible(stopped, user).order_by("name").values_list("name", flat=True)[:MAX_PER_SOURCE]:
        query = urlencode({"workflow": "rotate-ssh-key", f"{PARAM}credential": name})
        fix = Fix("Finish the rotation", f"{reverse('run-new')}?{query}", Role.ADMIN)
        text, page = "has hosts that may still accept its old key.", reverse("credential:show", args=[name])
        yield Alert(Kind.UNFINISHED_ROTATION, "warn", "Credential", name, page, text, fix)


def failed_syncs(user: User) -> Iterator[Alert]:
    for stack in visible(Stack.objects.exclude(problem=""), user).only("name", "problem")[:MAX_PER_SOURCE]:
        page, sync = (reverse(f"stack:{view}", args=[stack.name]) for view in ("show", "sync"))
        text = f"could not be synced. {stack.problem[:300]}"
        fix = Fix("Sync again", sync, Role.OPERATOR, posts=True)
        yield Alert(Kind.FAILED_SYNC, "warn", "Stack", stack.name, page, text, fix)
