"""The shapes of claims that Microsoft Entra, Google and Keycloak send."""

import pytest

from controlplane.accounts.access import has_role_on
from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role, User
from controlplane.errors import Conflict, Forbidden
from nodes.models import Cluster
from nodes.teams import actions, group_claims, identities

ROLES = {name: [("admin", "")] for name in ("platform", "/it/admins", "pat@example.com")}
ROLES |= {"example.com": [("viewer", "")], "shops": [("operator", "shops")]}
PAT = {"email": "pat@example.com", "email_verified": True}


@pytest.fixture
def sign_in(db, settings):
    settings.NODEYARD_OIDC_ROLES = ROLES

    def sign_in(setting, claims, *userinfo):
        settings.NODEYARD_OIDC_GROUPS_CLAIM = setting
        claims = {"iss": "an issuer", "sub": "pat"} | claims
        return identities.sign_in(
            claims, group_claims.read(claims, *userinfo), anonymous=Actor.command_line()
        )

    return sign_in


@pytest.mark.parametrize(
    ("setting", "claims", "role"),
    [
        ("groups", {"groups": "platform"}, "admin"),
        ("groups", {"groups": ["/it/admins"]}, "admin"),
        ("https://example.com/groups", {"https://example.com/groups": ["platform"]}, "admin"),
        ("roles", {"roles": ["platform"], "hasgroups": True, "_claim_names": {"groups": "src1"}}, "admin"),
        (
            "resource_access.a.b.roles",
            {"resource_access": {"a": {}, "a.b": {"roles": ["platform"]}}},
            "admin",
        ),
        ("hd, email", PAT | {"hd": "example.com"}, "admin"),
        ("hd,email", PAT | {"hd": "example.com", "email_verified": False}, "viewer"),
        ("email", {"email": "pat@example.com"}, "admin"),
    ],
)
def test_claims_that_give_a_role(sign_in, setting, claims, role):
    assert sign_in(setting, claims).role == role


def test_userinfo_fills_in_a_nested_claim(sign_in):
    claims, userinfo = (
        {"resource_access": {"other": {}}},
        {"resource_access": {"ny": {"roles": ["platform"]}}},
    )
    assert sign_in("resource_access.ny.roles", claims, userinfo).role == "admin"


@pytest.mark.parametrize(
    ("setting", "claims", "remedy", "stored"),
    [
        ("groups", {}, "leave out an empty claim", "admin"),
        ("groups", {"groups": None, "_claim_names": 5}, "leave out an empty claim", "admin"),
        ("groups", {"hasgroups": True}, "app roles", "admin"),
        ("groups,roles", {"hasgroups": True, "roles": ["example.com"]}, "app roles", "admin"),
        ("groups", {"hd": "example.com"}, "Google sends no groups", "admin"),
        ("hd", PAT, "Workspace account", "admin"),
        ("email", PAT | {"email_verified": "false"}, "Verify your email", "admin"),
        ("realm_access.roles", {"realm_access": []}, "Add to ID token", "admin"),
        ("realm_access", {"realm_access": {"roles": ["platform"]}}, "path of the list", "admin"),
        ("groups", {"groups": ["/shop/platform"]}, "whole path", "none"),
        ("groups", {"groups": []}, "which group to join", "none"),
    ],
)
def test_a_refusal_gives_the_remedy_and_ends_access(sign_in, setting, claims, remedy, stored):
    shops = Cluster.objects.create(name="shops")
    assert has_role_on(sign_in("groups", {"groups": ["platform", "shops"]}), Role.OPERATOR, shops)
    with pytest.raises(Forbidden) as refused:
        sign_in(setting, claims)
    assert remedy in refused.value.remedy
    user = User.objects.get(username="pat")
    assert (user.role, user.grants.exists(), user.oidc_expired) == (stored, stored != "none", True)
    assert not has_role_on(user, Role.OPERATOR, shops)  # approvals depend on this


def test_a_suspended_admin_does_not_count_as_another_admin(sign_in):
    sign_in("groups", {"groups": ["platform"]})
    with pytest.raises(Forbidden):
        sign_in("groups", {})
    ada = User.objects.create(username="ada", role="admin", password="!")
    with pytest.raises(Conflict, match="last active global admin"):
        actions.change_user(ada, {"role": "viewer"}, actor=Actor.command_line())
