"""Every route, with every method and every role. A route that the table does not have fails the test."""

import re
from fnmatch import fnmatchcase

from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver
from django.utils.regex_helper import normalize

from controlplane.accounts.models import Role, includes
from controlplane.actions import issue_token
from nodes.models import Cluster, Node
from tests.browser import samples
from tests.browser.site import ITEMS, Site
from tests.teams.people import user

# The least that a request needs; the first line that fits counts. With an @, a role in prod will do.
# A list needs no role, since it shows only what its reader may see.
NEEDS = """
*      /healthz /readyz /sign-in/* /oidc/* /hooks/* /call/* /api/v1/schema/                     anyone
GET    /metrics                                                                                 viewer
*      /tokens/ /sign-out/ /api/v1/tokens/                                                      none
*      /tokens/* /api/v1/tokens/* /users/* /api/v1/users/* /import/ /api/v1/imports/            admin
*      */text/                                                                                  admin
POST   */sync/                                                                                  operator
*      /runs/new/* /runs/-/*                                                                    operator@any
POST   /api/v1/runs/                                                                            operator@any
POST   /api/v1/applies/                                                                         viewer@any
*      /runs/*/start/                                                                           operator@
POST   /runs/* /api/v1/runs/* */drift/*                                                         operator@
*      /nodes/-/* /secrets/-/* /scripts/-/*                                                     admin@any
POST   /api/v1/nodes/ /api/v1/secrets/ /api/v1/scripts/                                         admin@any
*      /clusters/-/* /clusters/*/delete/                                                        admin
DELETE /api/v1/clusters/*                                                                       admin
*      */kubeconfig/ /nodes/*/*/ /clusters/*/edit/ /clusters/*/schedules/ /snapshots/*          admin@
WRITE  /api/v1/nodes/?* /api/v1/clusters/?* /api/v1/snapshots/?*                                admin@
*      /secrets/*/*/ /scripts/*/*/                                                              admin@
WRITE  /api/v1/secrets/?* /api/v1/scripts/?*                                                    admin@
WRITE  *                                                                                        admin
GET    */add/ */edit/ */delete/ */label/ */host-key/ */rotate/ */token/ */accept/               admin
GET    */stacks/?* */templates/?* */tinkerbell-workflows/?* */subscriptions/?*                  viewer
GET    */nodes/?* */clusters/?* */runs/?* */credentials/?* */jump-hosts/?* */hardware/?*        viewer@
GET    */snapshots/?* */triggers/?* */deliveries/?* */secrets/?* */scripts/?*                   viewer@
GET    / /api/ /api/v1/*/ /runs/ /audit/ /export/* /deliveries/ /tinkerbell-workflows/          none
GET    /nodes/ /clusters/ /credentials/ /jump-hosts/ /hardware/ /stacks/ /templates/            none
GET    /triggers/ /subscriptions/ /secrets/ /scripts/                                           none
"""
NAMES = ITEMS | {"users": "bob", "snapshots": "prod-1", "tinkerbell-workflows": "w1", "hooks": "racks"}
PEOPLE = {
    **{role: (role, {}) for role in ("viewer", "operator", "admin")},
    **{f"{role}-of-prod": ("none", {"prod": role}) for role in ("viewer", "operator", "admin")},
    "outsider": ("none", {"elsewhere": "admin"}),
}
OF_PROD = re.compile(r"\bprod\b|web[12]|bastion|racks|\bops\b|52:54:00|\bdc\b")
BODIES = {"/api/v1/clusters/": {"name": "new"}}


def patterns(found=None, prefix=""):
    for one in get_resolver().url_patterns if found is None else found:
        pattern = prefix + one.pattern.regex.pattern.removeprefix("^")
        yield from (
            patterns(one.url_patterns, pattern) if isinstance(one, URLResolver) else [(pattern, one.callback)]
        )


def paths(pattern, ids):
    verbs = re.search(r"\(\?P<verb>(.*?)\)", pattern)
    for template, _ in normalize(pattern.replace("\\Z", "$")):
        kind = template.removeprefix("api/v1/").partition("/")[0]
        pk = ids[
            {"deliveries": "delivery", "drift": "drift", "tokens": "token"}.get(
                kind, "plan" if "/start/" in template else "run"
            )
        ]
        for verb in verbs[1].split("|") if verbs else [""]:
            path = "/" + template % {"name": NAMES.get(kind), "pk": pk, "secret": "unknown", "verb": verb}
            yield path, "?workflow=pools" * path.endswith("new/clusters/")


def needed_for(method, path):
    for line in NEEDS.strip().splitlines():
        methods, *globs, needed = line.split()
        fits = methods in ("*", method) or (methods == "WRITE" and method != "GET")
        if fits and any(fnmatchcase(path, glob) for glob in globs):
            return needed
    raise AssertionError(f"{method} {path} is not in the table")


def may(person, needed):
    role, at, where = needed.partition("@")
    if role == "anyone" or person is None:
        return role == "anyone"
    own, grants = person
    granted = [held for cluster, held in grants.items() if at and (where == "any" or cluster == "prod")]
    return any(includes(held, Role(role)) for held in (own, *granted))


def ask(client, method, path, headers):
    """Whatever it changes is taken back."""
    with transaction.atomic():
        body = {"data": BODIES.get(path, {}), "content_type": "application/json"} if method != "GET" else {}
        response = getattr(client, method.lower())(path, headers=headers, **body)
        text = response.getvalue().decode()
        transaction.set_rollback(True)
    return response, text


def test_each_role_gets_through_exactly_where_the_table_says(db):
    site = Site(samples.inventory())
    Node.objects.update(cluster=Cluster.objects.get())
    samples.add(Cluster, "elsewhere")
    callers = {"nobody": (None, Client(), {})}
    for name, (role, grants) in PEOPLE.items():
        client, its_user = Client(), user(name, role, **grants)
        client.force_login(its_user)
        callers[name] = (
            (role, grants),
            client,
            {"Authorization": f"Bearer {issue_token(its_user, actor=samples.SHELL)}"},
        )
    reader = {
        "Authorization": f"Bearer {issue_token(user('reader', 'admin'), actor=samples.SHELL, read_only=True)}"
    }

    wrong, walked = [], 0
    for pattern, _ in patterns():
        for path, query in paths(pattern, site.ids) if "[^/]\\Z" not in pattern else ():
            is_api = path.startswith(("/api/v1/", "/metrics"))
            for method in ("GET", "POST", "PATCH", "DELETE") if is_api else ("GET", "POST"):
                if (
                    path == "/sign-out/"
                    or ask(callers["admin"][1], method, path + query, callers["admin"][2])[0].status_code
                    == 405
                ):
                    continue
                needed, walked = needed_for(method, path), walked + 1
                for name, (person, client, headers) in callers.items():
                    response, text = ask(client, method, path + query, headers if is_api else {})
                    is_sent_away = response.get("Location", "").startswith("/sign-in/")
                    got_through = not (response.status_code in (401, 403, 404) or is_sent_away)
                    if needed != "anyone" and got_through != may(person, needed):
                        wrong.append(
                            f"{name}: {method} {path} gave {response.status_code}, and needs {needed}"
                        )
                    own_words = text.replace(path, "") if not path.endswith(("/schema/", "/api/")) else ""
                    if name in ("nobody", "outsider") and (leak := OF_PROD.search(own_words)):
                        wrong.append(f"{name}: {method} {path} shows {leak[0]}")
                only_reads = method == "GET" and not path.endswith(("/kubeconfig/", "/text/"))
                only_reads |= path == "/api/v1/applies/"  # the request may be for a plan
                if is_api and (ask(Client(), method, path, reader)[0].status_code == 403) == only_reads:
                    wrong.append(f"a read-only token: {method} {path}")
    assert wrong == []
    assert walked > 200
