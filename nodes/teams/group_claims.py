"""Reads a person's groups from the claims that NODEYARD_OIDC_GROUPS_CLAIM names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings

from controlplane.errors import Forbidden

Claims = Mapping[str, Any]

SETTING = "NODEYARD_OIDC_GROUPS_CLAIM"


@dataclass
class Groups:
    names: list[str] = field(default_factory=list)
    unread: list[Forbidden] = field(
        default_factory=list
    )  # one explanation for each claim that gave no answer
    withheld: Forbidden | None = None  # set if the provider says that it left groups out


def read(*sources: Claims) -> Groups:
    """Take each claim from the first source that has it."""
    groups = Groups()
    for claim in map(str.strip, settings.NODEYARD_OIDC_GROUPS_CLAIM.split(",")):
        source = next((one for one in sources if _find(one, claim) is not None), {})
        value = _find(source, claim)
        if value is None and any(_is_withheld(one, claim) for one in sources):
            groups.withheld = _withheld(claim)
            groups.unread.append(groups.withheld)
        elif value is None:
            groups.unread.append(_missing(claim, sources[0]))
        elif isinstance(value, Mapping):
            groups.unread.append(_not_a_list(claim))
        # Some providers send this flag as a string, and some never send it.
        elif claim == "email" and any(
            one.get("email_verified", True) not in (True, "true") for one in sources
        ):
            groups.unread.append(_unverified())
        else:
            groups.names += map(str, value if isinstance(value, list) else [value])
    return groups


def _find(claims: object, path: str) -> object:
    """Follow a dotted path. Claim names and client IDs can contain dots too, so a whole name comes first."""
    if not isinstance(claims, Mapping):
        return None
    if path in claims:
        return claims[path]
    inner = (_find(claims[key], path[len(key) + 1 :]) for key in claims if path.startswith(f"{key}."))
    return next((value for value in inner if value is not None), None)


def _is_withheld(claims: Claims, claim: str) -> bool:
    """`_claim_sources` has a URL for the claim. Never fetch it: a token must not direct requests."""
    elsewhere = claims.get("_claim_names")
    return (isinstance(elsewhere, Mapping) and claim in elsewhere) or (
        claim == "groups" and claims.get("hasgroups") in (True, "true")
    )


def _withheld(claim: str) -> Forbidden:
    return Forbidden(
        f"The identity provider left the `{claim}` claim out of the token, as Microsoft Entra does for "
        "someone in more than 200 groups.",
        f"Ask an admin to assign app roles and set {SETTING} to `roles`, or to make the provider send only "
        "the groups that are assigned to the application.",
    )


def _missing(claim: str, id_token: Claims) -> Forbidden:
    if claim == "hd":
        remedy = "Sign in with your organisation's Google Workspace account. Personal accounts have no `hd`."
    elif claim == "email":
        remedy = "Ask an admin to add `email` to NODEYARD_OIDC_SCOPES."
    elif "hd" in id_token or id_token.get("iss") == "https://accounts.google.com":
        remedy = f"Google sends no groups. Ask an admin to set {SETTING} to `hd`, `email` or `hd,email`."
    elif claim.startswith(("realm_access.", "resource_access.")):
        remedy = "Ask an admin for a role in Keycloak, and to turn on `Add to ID token` in the role mapper."
    else:
        remedy = (
            "Some providers leave out an empty claim, so ask an admin which group or role you need. If you "
            f"already have it, ask them to check {SETTING}, NODEYARD_OIDC_SCOPES and the claims that the "
            "provider sends."
        )
    return Forbidden(f"The identity provider sent no `{claim}` claim.", remedy)


def _not_a_list(claim: str) -> Forbidden:
    return Forbidden(
        f"The identity provider's `{claim}` claim is an object, not a list of groups.",
        f"Ask an admin to set {SETTING} to the path of the list, such as `realm_access.roles`.",
    )


def _unverified() -> Forbidden:
    return Forbidden(
        "The identity provider has not verified the address in the `email` claim.",
        "Verify your email address at the provider, then sign in again.",
    )
