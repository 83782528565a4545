"""Downloaded kubeconfigs, judged by a real API server."""

import base64
import json

import pytest
import requests
import yaml

from tests.lab import wait_until
from tests.support.yard import Yard

NAMESPACE = "nodeyard-users"


def download(api):
    response = api.request("GET", "clusters/lab/kubeconfig/")
    assert (response.status_code, response.headers["Cache-Control"]) == (200, "no-store"), response.text
    assert response.headers["Content-Disposition"] == 'attachment; filename="lab.kubeconfig"'
    return response.text


def browser_of(installation, name):
    browser, link = requests.Session(), installation.command("sign-in-link", name).stdout.strip()
    browser.get(link)
    browser.post(link, {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
    return browser


def kubectl(cluster, kubeconfig, command):
    """All that it prints, errors too."""
    cluster.control_plane.write("/root/downloaded", kubeconfig, 0o600)
    return cluster.control_plane.sh(f"kubectl --kubeconfig /root/downloaded {command} 2>&1", check=False)


def works(cluster, kubeconfig):
    return kubectl(cluster, kubeconfig, "auth can-i '*' '*' --all-namespaces") == "yes\n"


def is_unauthorized(cluster, kubeconfig):
    return "You must be logged in" in kubectl(cluster, kubeconfig, "get --raw /api/v1/nodes")


def objects_of(cluster, name):
    found = cluster.kubectl("get", "serviceaccounts,clusterrolebindings", "-n", NAMESPACE, "-o", "name")
    return [line for line in found.split() if f"{name}-" in line]


def test_it_is_in_the_users_name_and_ends_with_their_role(yard, shared_installation, cluster):
    yard.api.add("users", name="kim", grants={"lab": "admin"})
    kims, admins = download(shared_installation.api("kim")), download(yard.api)
    (user,) = yaml.safe_load(kims)["users"]
    assert user["user"].keys() == {"token"}
    review = json.loads(kubectl(cluster, kims, "auth whoami -o json"))
    assert review["status"]["userInfo"]["username"].startswith(f"system:serviceaccount:{NAMESPACE}:kim-")
    assert kubectl(cluster, kims, "get nodes -o name").startswith("node/")
    assert works(cluster, kims)
    claims = json.loads(base64.urlsafe_b64decode(user["user"]["token"].split(".")[1] + "=="))
    assert claims["exp"] - claims["iat"] == 8 * 3600
    (event,) = yard.api.get("audit/?action=cluster.download-kubeconfig&actor=kim")["results"]
    assert user["user"]["token"] not in str(event) + shared_installation.output

    yard.api.change("users", "kim", grants={"lab": "operator"})
    wait_until(lambda: not objects_of(cluster, "kim"), "the account and its binding to go")
    assert (works(cluster, kims), works(cluster, admins)) == (False, True)


@pytest.mark.slow
def test_a_switch_off_holds_across_an_outage_a_kill_and_a_switch_on(installation, lab, cluster):
    installation.serve()
    api, plane = installation.api(), cluster.control_plane
    Yard(api, lab).adopt(cluster)
    api.add("users", name="olga", role="admin")
    olga = installation.api("olga")
    first = download(olga)
    assert works(cluster, first)
    forgotten = {"name": "gone-1", "annotations": {"nodeyard/expires-at": "2020-01-01T00:00:00+00:00"}}
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": forgotten}
    cluster.kubectl("create", "-n", NAMESPACE, "-f", "-", input=json.dumps(account))

    plane.sh("systemctl stop ssh")
    try:
        assert "Cannot reach" in olga.expect(502, "GET", "clusters/lab/kubeconfig/")["detail"]
        api.change("users", "olga", is_active=False)
        admin, page = browser_of(installation, "admin"), f"{installation.url}/users/olga/"
        wait_until(lambda: "Cannot reach" in admin.get(page).text, "the page to give the cause")
        assert works(cluster, first)
        api.change("users", "olga", is_active=True)
        installation.kill(installation.server)
    finally:
        plane.sh("systemctl start ssh")

    installation.serve()
    wait_until(lambda: is_unauthorized(cluster, first), "the API server to refuse the token")
    assert objects_of(cluster, "olga") + objects_of(cluster, "gone") == []
    (event,) = api.get("audit/?action=cluster.withdraw-kubeconfig")["results"]
    assert (event["actor"], event["target"], event["after"]["user"]) == ("nodeyard", "lab", "olga")

    browser = browser_of(installation, "olga")
    form = {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}
    second = browser.post(f"{installation.url}/clusters/lab/kubeconfig/", form).text
    assert (works(cluster, second), is_unauthorized(cluster, first)) == (True, True)

    withdrawn = event["after"]["service_account"]
    cluster.kubectl("create", "serviceaccount", withdrawn, "-n", NAMESPACE)  # as restoring etcd would
    wait_until(
        lambda: not cluster.get("serviceaccount", withdrawn, "-n", NAMESPACE),
        "it to go again",
        timeout=120,
        interval=2,
    )
    assert works(cluster, second)
