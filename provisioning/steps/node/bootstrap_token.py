"""A run's bootstrap token, which is created just before its use and always deleted afterwards."""

import base64
import secrets
import string
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import pki
from provisioning.remote.kube import Object
from provisioning.state import membership
from provisioning.steps.base.context import Context, Step

SECRETS = "/api/v1/namespaces/kube-system/secrets"
LIFETIME = timedelta(minutes=15)


def _random(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))


def _path(token: dict[str, str]) -> str:
    return f"{SECRETS}/bootstrap-token-{token['id']}"


def _in_cluster(ctx: Context, token: dict[str, str]) -> Object | None:
    return ctx.kube.get(_path(token)) if token else None


def live_token(ctx: Context, of: "type[CreateToken] | None" = None) -> str:
    """Return the run's token.

    It is created or extended first if needed, since the run may have been delayed.
    """
    of = of or CreateToken
    token = ctx.outputs(of)
    stored = _in_cluster(ctx, token)
    expiration = f"{timezone.now() + LIFETIME:%Y-%m-%dT%H:%M:%SZ}"
    if stored is None:
        fields = {
            "token-id": token["id"],
            "token-secret": token["secret"],
            "expiration": expiration,
            "description": f"Nodeyard {ctx.run}",
            "usage-bootstrap-authentication": "true",
            "auth-extra-groups": f"system:bootstrappers:{ctx.cluster.distribution}:default-node-token",
        }
        metadata = {"name": f"bootstrap-token-{token['id']}"}
        ctx.kube.create(
            SECRETS, {"metadata": metadata, "type": "bootstrap.kubernetes.io/token", "stringData": fields}
        )
    elif (
        datetime.fromisoformat(base64.b64decode(stored["data"]["expiration"]).decode())
        < timezone.now() + LIFETIME / 2
    ):
        ctx.kube.patch(_path(token), stored, {"stringData": {"expiration": expiration}})
    return f"{token['id']}.{token['secret']}"


def bootstrap_kubeconfig(ctx: Context, of: "type[CreateToken]") -> str:
    server = f"https://{ctx.cluster.endpoint}"
    return pki.kubeconfig(server, ctx.cluster.ca_certificate, {"token": live_token(ctx, of)})


class CreateToken(Step):
    name = "create-token"
    title = "Create a bootstrap token"
    repeats_on_resume = True
    deleted_by, user = "delete-token", "join"
    deletion_title = "Delete the bootstrap token"

    def is_wanted(self, ctx: Context) -> bool:
        return not membership.has_finished_joining(ctx.facts)

    def check(self, ctx: Context) -> Verdict:
        if not self.is_wanted(ctx) or _in_cluster(ctx, ctx.outputs(self)):
            return Done()
        return Needed(
            [Change("create-token", says="Create a bootstrap token that expires after 15 minutes.")]
        )

    def apply(self, ctx: Context) -> None:
        ctx.save(id=_random(6), secret=_random(16))
        live_token(ctx, type(self))

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [DeleteToken(saved, type(self))]


class DeleteToken(Step):
    name = "delete-token"
    always_runs = True

    def __init__(self, token: dict[str, str] | None = None, of: type[CreateToken] = CreateToken) -> None:
        self.token, self.of = token, of
        self.name, self.title = of.deleted_by, of.deletion_title

    def _token(self, ctx: Context) -> dict[str, str]:
        return self.token or ctx.outputs(self.of)

    def check(self, ctx: Context) -> Verdict:
        if ctx.will_change(self.of) or _in_cluster(ctx, self._token(ctx)):
            says = "Delete the bootstrap token, even if the {note} fails or is cancelled."
            return Needed([Change("delete-token", says=says, note=self.of.user)])
        return Done()

    def apply(self, ctx: Context) -> None:
        if stored := _in_cluster(ctx, self._token(ctx)):
            ctx.kube.delete(_path(self._token(ctx)), stored)
