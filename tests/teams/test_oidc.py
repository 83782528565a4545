"""Sign-in with a real provider, on a real server."""

import json
import os
import select
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import requests
from django.core.exceptions import ImproperlyConfigured
from playwright.sync_api import expect

from controlplane.accounts import group_roles
from tests.browser.conftest import chromium  # noqa: F401
from tests.browser.visitor import Visitor
from tests.lab import wait_until
from tests.support.installation import Installation, free_port
from tests.teams import provider

PEOPLE = {"pat": ["everyone", "platform"], "sam": ["shops"], "guest": ["everyone"], "admin": ["shops"]}
PEOPLE |= {"Nodeyard": ["shops"], "lee": ["platform"], "kim": ["platform"]}
ROLES = {"platform": "admin", "shops": "viewer@shops, operator@shops, admin@unknown"}


def answers(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.RequestException:
        return False


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with site_with_provider(tmp_path_factory.mktemp("oidc")) as site:
        yield site


@contextmanager
def site_with_provider(folder, **settings):
    port = free_port()
    people, issuer = folder / "people.json", f"http://127.0.0.1:{port}/o"
    people.write_text(json.dumps(PEOPLE))
    client = {"OIDC_CLIENT_ID": provider.CLIENT_ID, "OIDC_CLIENT_SECRET": provider.CLIENT_SECRET} | settings
    with Installation(folder, OIDC_ISSUER=issuer, OIDC_ROLES=json.dumps(ROLES), **client) as installation:
        command = [sys.executable, provider.__file__, folder, str(port), f"{installation.url}/oidc/callback/"]
        installation.processes.append(subprocess.Popen(command, env={"PATH": os.environ["PATH"]}))
        installation.serve()
        wait_until(lambda: answers(f"{issuer}/.well-known/openid-configuration"), "the provider")
        api = installation.api()
        api.add("clusters", name="shops"), api.add("clusters", name="core")
        yield SimpleNamespace(url=installation.url, api=api, people=people, installation=installation)


def until_the_callback(site, name, browser):
    form = browser.get(f"{site.url}/oidc/")
    login = {
        "username": name,
        "password": provider.PASSWORD,
        "csrfmiddlewaretoken": browser.cookies["provider-csrf"],
    }
    answer = browser.post(form.url, login, allow_redirects=False)
    return browser.send(answer.next, allow_redirects=False).headers["Location"]


def sign_in(site, name, browser=None):
    browser = browser or requests.Session()
    return browser.get(until_the_callback(site, name, browser))


@pytest.mark.slow
def test_in_a_browser_it_leads_back_to_the_page_that_was_wanted(site, chromium):  # noqa: F811
    visitor = Visitor(chromium, site.url)
    visitor.go("/clusters/?q=core")
    assert visitor.serious_findings() == []
    visitor.follow("Sign in with your organisation")
    visitor.fill({"Username:": "pat", "Password:": provider.PASSWORD})
    visitor.press("Log in")
    expect(visitor.page).to_have_url(f"{site.url}/clusters/?q=core")
    expect(visitor.page.locator(".account")).to_contain_text("pat admin")
    assert site.api.get("audit/?actor=pat&action=user.sign-in")["results"][0]["after"] == {"with": "oidc"}


def test_roles_follow_the_groups_at_each_sign_in(site):
    assert sign_in(site, "sam").url == f"{site.url}/"
    user = site.api.get("users/sam/")
    assert (user["role"], user["grants"], user["from_oidc"]) == ("none", {"shops": "operator"}, True)
    site.api.expect(409, "PATCH", "users/sam/", {"role": "admin"})

    site.people.write_text(json.dumps(PEOPLE | {"sam": []}))
    assert sign_in(site, "sam").status_code == 403
    assert site.api.get("users/sam/")["grants"] == {}
    site.people.write_text(json.dumps(PEOPLE))
    site.api.change("users", "sam", is_active=False)
    assert "has been deactivated" in sign_in(site, "sam").text


def test_someone_without_a_role_gets_no_user_and_a_namesake_gets_their_own(site):
    assert "None of the groups of guest" in sign_in(site, "guest").text
    site.api.expect(404, "GET", "users/guest/")
    assert "admin-" in sign_in(site, "admin").text
    assert site.api.get("users/admin/")["from_oidc"] is False
    assert "Nodeyard-" in sign_in(site, "Nodeyard").text


def is_signed_in(site, browser):
    return browser.get(f"{site.url}/tokens/", allow_redirects=False).status_code == 200


def test_someone_whom_the_provider_no_longer_gives_a_role_loses_tokens_and_browsers_at_once(site):
    sign_in(site, "lee", browser := requests.Session())
    lee = site.installation.api("lee")
    assert (lee.get("me/")["role"], is_signed_in(site, browser)) == ("admin", True)
    site.people.write_text(json.dumps(PEOPLE | {"lee": []}))
    assert sign_in(site, "lee").status_code == 403
    site.people.write_text(json.dumps(PEOPLE))
    lee.expect(401, "GET", "me/")
    assert not is_signed_in(site, browser)


@pytest.mark.parametrize(
    ("claims", "said"),
    [({}, "sent no `groups` claim"), ({"_claim_names": {"groups": "src1"}}, "more than 200 groups")],
)
def test_a_missing_claim_suspends_access_and_keeps_the_stored_roles(site, claims, said):
    sign_in(site, "kim", browser := requests.Session())
    kim = site.installation.api("kim")
    with socket.create_server(("127.0.0.1", 0)) as source:
        sources = {"src1": {"endpoint": f"http://127.0.0.1:{source.getsockname()[1]}/"}}
        site.people.write_text(json.dumps(PEOPLE | {"kim": claims | {"_claim_sources": sources}}))
        refused = sign_in(site, "kim")
        site.people.write_text(json.dumps(PEOPLE))
        assert select.select([source], [], [], 0)[0] == []
    assert (refused.status_code, said in refused.text.replace("<code>", "`").replace("</code>", "`")) == (
        403,
        True,
    )
    assert site.api.get("users/kim/")["role"] == "admin"
    assert "gave them no role" in kim.expect(401, "GET", "me/")["detail"]
    assert said in site.api.get("audit/?action=user.suspend")["results"][0]["after"]["cause"]
    sign_in(site, "kim")
    assert (kim.get("me/")["role"], is_signed_in(site, browser)) == ("admin", False)


def test_nested_and_several_claims_give_roles(tmp_path):
    with site_with_provider(tmp_path, OIDC_GROUPS_CLAIM="realm_access.roles,hd") as site:
        people = {"pat": {"realm_access": {"roles": ["platform"]}}, "sam": {"hd": "shops"}}
        site.people.write_text(json.dumps(people))
        assert [sign_in(site, name).status_code for name in people] == [200, 200]
        assert site.api.get("users/pat/")["role"] == "admin"
        assert site.api.get("users/sam/")["grants"] == {"shops": "operator"}


@pytest.mark.slow
def test_tokens_and_browsers_last_only_while_the_provider_has_lately_vouched(tmp_path):
    with site_with_provider(tmp_path, OIDC_HOURS=10 / 3600) as site:
        sign_in(site, "pat")
        pat = site.installation.api("pat")
        sign_in(site, "pat", browser := requests.Session())
        assert (pat.get("me/")["role"], is_signed_in(site, browser)) == ("admin", True)

        wait_until(lambda: pat.request("GET", "me/").status_code == 401, "the token to be suspended")
        assert "pat has not signed in through" in pat.expect(401, "GET", "nodes/")["detail"]
        assert not is_signed_in(site, browser)
        states = {token["user"]: token["state"] for token in site.api.get("tokens/")["results"]}
        assert states == {"admin": "active", "pat": "suspended"}
        refused = site.installation.command("sign-in-link", "pat", check=False)
        assert "pat cannot use a sign-in link" in refused.stderr

        sign_in(site, "pat")
        assert pat.get("me/")["role"] == "admin"


def test_a_callback_works_only_once_and_only_in_the_browser_that_began(site):
    browser, other = requests.Session(), requests.Session()
    callback = until_the_callback(site, "pat", browser)
    assert other.get(callback).status_code == 401
    cookies = browser.cookies.copy()
    assert browser.get(callback).url == f"{site.url}/"
    assert requests.get(callback, cookies=cookies, timeout=30).status_code == 401
    assert requests.get(f"{site.url}/oidc/callback/?error=access_denied", timeout=30).status_code == 401


def test_a_provider_that_is_down_is_said_to_be(client, db, settings):
    settings.NODEYARD_OIDC_ISSUER = "http://127.0.0.1:1"
    response = client.get("/oidc/")
    assert (response.status_code, "NODEYARD_OIDC_ISSUER" in response.text) == (502, True)


@pytest.mark.parametrize(
    "text", ["platform=admin", '{"a": "root"}', '{"a": ["admin"]}', "[]", '{"a": "admin@"}']
)
def test_a_mapping_that_cannot_be_read_stops_the_start(text):
    with pytest.raises(ImproperlyConfigured, match="Set it to a JSON object"):
        group_roles.parse(text)
