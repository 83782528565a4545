"""Sign-in through an OpenID Connect provider, using the authorization code flow with PKCE."""

from functools import cache, partial
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.contrib.sessions.backends.db import SessionStore
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET
from joserfc.errors import JoseError

from controlplane.accounts.actor import Actor
from controlplane.accounts.models import User
from controlplane.errors import Refusal, Unauthenticated
from controlplane.installation import public_url
from controlplane.pages.accounts import attempt_sign_in, render_sign_in
from nodes.teams import group_claims, identities

SECONDS_TO_SIGN_IN = 600


class ProviderError(Refusal):
    status = 502


@cache
def _client(issuer: str) -> Any:
    return OAuth().register(
        "oidc",
        client_id=settings.NODEYARD_OIDC_CLIENT_ID,
        client_secret=settings.NODEYARD_OIDC_CLIENT_SECRET,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": settings.NODEYARD_OIDC_SCOPES,
            "code_challenge_method": "S256",
            "default_timeout": 10,
        },
    )


def _provider() -> Any:
    if not settings.NODEYARD_OIDC_ISSUER:
        raise Http404
    return _client(settings.NODEYARD_OIDC_ISSUER)


def _provider_error(error: Exception) -> Refusal:
    cause = f"The identity provider is unreachable or sent an invalid response ({type(error).__name__})."
    return ProviderError(cause, "Try again, or ask an admin to check NODEYARD_OIDC_ISSUER.")


@login_not_required
@never_cache
@require_GET
def start(request: HttpRequest) -> HttpResponse:
    provider = _provider()
    SessionStore.clear_expired()  # anonymous visitors can create sessions here
    if not request.user.is_authenticated:
        request.session.set_expiry(SECONDS_TO_SIGN_IN)
    request.session["next"] = request.GET.get("next", "")[:2000]
    try:
        return provider.authorize_redirect(request, public_url(request.get_host()) + reverse("oidc-callback"))
    except (requests.RequestException, RuntimeError) as error:
        return render_sign_in(request, _provider_error(error))


@login_not_required
@never_cache
@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    return attempt_sign_in(request, "oidc", partial(_user_of, request, _provider()))


def _user_of(request: HttpRequest, provider: Any) -> User:
    issuer = settings.NODEYARD_OIDC_ISSUER
    expected = {"iss": {"essential": True, "values": [issuer, issuer.rstrip("/"), f"{issuer}/"]}}
    try:
        token = provider.authorize_access_token(request, claims_options=expected)
        claims = dict(token.get("userinfo") or {})  # from the verified ID token
        groups = group_claims.read(claims)
        if claims and groups.unread and provider.load_server_metadata().get("userinfo_endpoint"):
            more = provider.userinfo(token=token)
            if more.get("sub") == claims["sub"]:
                claims, groups = dict(more) | claims, group_claims.read(claims, more)
    except (AuthlibBaseError, JoseError) as error:
        raise Unauthenticated(
            f"The sign-in was not accepted: {error.error!s:.80}.", "Try signing in again."
        ) from None
    except (requests.RequestException, KeyError, ValueError) as error:
        raise _provider_error(error) from None
    if not claims:
        raise Unauthenticated(
            "The identity provider sent no ID token.", "Ask an admin to add `openid` to NODEYARD_OIDC_SCOPES."
        )
    return identities.sign_in(claims, groups, anonymous=Actor.anonymous(request))
