"""The list of add-ons, their secrets, and the requests for their runs."""

import pytest
import yaml

from controlplane.accounts.models import User
from nodes import add_on_presets
from nodes.add_ons import with_secrets
from nodes.models import Cluster, Secret
from provisioning.engine.models import Run
from provisioning.remote import helm
from provisioning.steps.add_ons import diffs
from tests.add_ons import shop
from tests.api.client import end
from tests.teams.people import person

SECRET = "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: '%s'}}"


@pytest.mark.parametrize(
    ("add_ons", "says"),
    [
        ([shop.entry("latest")], "exact version"),
        ([shop.entry("^1.2.0")], "exact version"),
        ([shop.entry("1.0.0", repository="https://user:hunter2@charts.example")], "without a login"),
        ([shop.entry("1.0.0", name="--debug")], "no valid `name`"),
        ([shop.entry("1.0.0", value={})], "unknown field 'value'"),
        ([shop.entry("1.0.0"), shop.entry("2.0.0")], "two add-ons named shop"),
        ([{"name": "shop"}], "needs either `manifests`"),
        ([shop.entry("1.0.0", manifests=SECRET % "${secret:a}")], "Split it"),
        ([shop.entry("1.0.0", values={"db": [{"rootPassword": "hunter2"}]})], "values.db.0.rootPassword"),
        ([{"name": "key", "manifests": SECRET % "hunter2"}], "in plain text"),
        ([{"name": "key", "manifests": "kind: Secret"}], "invalid manifests"),
        ({"name": "shop"}, "Provide a list"),
    ],
)
def test_a_bad_list_is_refused_without_repeating_a_secret(fleet, add_ons, says):
    problem = fleet.refused(400, "PATCH", "clusters/east/", {"add_ons": add_ons})
    assert (says in problem["detail"], problem["field"], "hunter2" in str(problem)) == (
        True,
        "add_ons",
        False,
    )
    assert fleet.get("clusters/east/")["add_ons"] == []


def test_a_secret_is_never_shown_and_stays_while_it_is_used(fleet):
    fleet.add("secrets", name="key", cluster="east", value="hunter2")
    fleet.change("clusters", "east", add_ons=[{"name": "key", "manifests": SECRET % "${secret:key}"}])
    assert "uses the secret" in fleet.refused(409, "DELETE", "secrets/key/")["detail"]
    fleet.refused(409, "PATCH", "secrets/key/", {"name": "other"})
    for path in ("secrets/", "secrets/key/", "audit/", "exports/inventory/"):
        assert "hunter2" not in fleet.request("GET", path).text
    assert Secret.objects.get().value == "hunter2"


def test_an_operator_applies_the_list_and_only_an_admin_goes_beyond_it(fleet):
    fleet.change("clusters", "east", add_ons=[shop.entry("1.0.0")])
    olga, request = person("olga", east="operator"), {"workflow": "add-ons", "cluster": "east"}
    olga.refused(403, "PATCH", "clusters/east/", {"add_ons": []})
    olga.refused(403, "POST", "secrets/", {"name": "key", "cluster": "east", "value": "hunter2"})
    for params in ({"openyurt": True}, {"take_ownership": True}):
        olga.refused(403, "POST", "runs/", request | {"params": params})
    end(olga.start("add-ons", cluster="east"))
    assert (
        "Use one of: shop"
        in olga.refused(400, "POST", "runs/", request | {"params": {"only": ["x"]}})["remedy"]
    )


def test_openyurt_is_upgraded_in_the_cluster_first_and_never_downgraded(prod):
    run = Run.objects.get(pk=prod.start("upgrade-openyurt", cluster="prod", params={"version": "1.7.1"}))
    assert [one.node and one.node.name for one in run.members()] == [None, "w2"]
    request = {"workflow": "upgrade-openyurt", "cluster": "prod", "params": {"version": "v1.6.1"}}
    assert "does not downgrade" in prod.refused(400, "POST", "runs/", request)["detail"]


def test_a_secret_cannot_change_a_documents_structure():
    text = 'a"\nkind: Other {{ x }} \\1'
    (filled,) = with_secrets([{"kind": "A", "metadata": {"name": "a"}, "key": "<${secret:a}>"}], {"a": text})
    assert helm.objects_in(helm.values_for([filled])["manifests"])[0]["key"] == f"<{text}>"


def test_a_diff_shows_that_a_secret_changes_and_not_how():
    old, new = (
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "a"},
            "data": {"same": "c2FtZQ==", "key": one},
        }
        for one in ("b2xk", "bmV3")
    )
    said = str(diffs.change(old, new, []))
    assert "+  key: '[hidden] (new)'" in said
    assert not any(one in said for one in ("b2xk", "bmV3", "c2FtZQ"))


def test_the_pod_networks_get_the_clusters_ranges():
    ranges = ["10.9.0.0/16", "fd00:9::/56"]
    cilium, calico = (add_on_presets.pod_network(name, ranges)["values"] for name in ("cilium", "calico"))
    assert list(cilium["ipam"]["operator"].values()) == [[one] for one in ranges]
    assert [one["cidr"] for one in calico["installation"]["calicoNetwork"]["ipPools"]] == ranges


def test_the_clusters_page_shows_what_is_not_applied_and_what_is_no_longer_listed(fleet, client):
    fleet.change("clusters", "east", add_ons=[shop.entry("1.0.0")])
    Cluster.objects.get().installed_add_ons.create(name="old", namespace="old")
    client.force_login(User.objects.get())
    page = client.get("/clusters/east/").text
    assert all(
        words in page for words in ("not applied", "no longer listed", "Remove old", "Apply the add-ons")
    )
    assert "Make the plan" in client.get("/runs/new/?workflow=add-ons&cluster=east&remove=old").text


def test_an_export_keeps_the_lines_of_manifests(fleet):
    manifests = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
    fleet.change("clusters", "east", add_ons=[{"name": "a", "manifests": manifests}])
    exported = fleet.request("GET", "exports/inventory/").text
    assert "manifests: |\n" in exported
    assert yaml.safe_load(exported)["clusters"][0]["add_ons"][0]["manifests"] == manifests
