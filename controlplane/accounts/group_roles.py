"""NODEYARD_OIDC_ROLES: which roles the members of an identity provider's groups get."""

import json
import re

from django.core.exceptions import ImproperlyConfigured

EXAMPLE = '{"platform": "admin", "shop-team": "viewer, operator@shops"}'

GroupRoles = dict[str, list[tuple[str, str]]]  # each role with its cluster's name, which is empty for all


def parse(text: str) -> GroupRoles:
    try:
        return {group: list(map(_grant, roles.split(","))) for group, roles in json.loads(text).items()}
    except (ValueError, AttributeError):
        raise ImproperlyConfigured(f"NODEYARD_OIDC_ROLES cannot be read. Write it as {EXAMPLE}.") from None


def _grant(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"(viewer|operator|admin)(?:@(\S+))?", text.strip())
    if match is None:
        raise ValueError(text)
    return match[1], match[2] or ""
