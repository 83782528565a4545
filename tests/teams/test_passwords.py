"""A password goes only where a global admin has allowed it."""

import pytest
from django.db import transaction

from controlplane.accounts.actor import Actor
from controlplane.errors import Forbidden
from nodes import actions
from nodes.models import Credential, Node
from tests.api.client import key_pair
from tests.teams.people import person, user

NODE = {"name": "d", "address": "127.7.0.4", "credential": "shops", "cluster": "east"}


@pytest.fixture(params=["password", "sudo_password"])
def shops(request, two):
    """A credential with either password and a jump host with a key, both lent to east. Node a uses it."""
    lent = {"username": "ops", "private_key": key_pair()[0], "clusters": ["east"]}
    two.add("credentials", name="shops", **lent, **{request.param: "hush"})
    two.add("credentials", name="key", **lent)
    two.add("jump-hosts", name="gate", address="127.0.0.9", credential="key")
    two.change("nodes", "a", credential="shops", address="127.7.0.1")
    return two


def test_without_networks_a_clusters_admin_keeps_their_nodes_and_can_aim_at_no_other_host(shops):
    ada = person("ada", east="admin")
    assert "no global admin has allowed" in ada.refused(403, "POST", "nodes/", NODE)["detail"]
    for fields in ({"address": "127.7.0.4"}, {"address": "mine.invalid"}, {"port": 2222}, {"via": "gate"}):
        ada.refused(403, "PATCH", "nodes/a/", fields)
    ada.add("nodes", **NODE | {"credential": "key"})
    ada.refused(403, "PATCH", "nodes/d/", {"credential": "shops"})
    ada.refused(403, "POST", "jump-hosts/", {"name": "mine", "address": "127.7.0.4", "credential": "shops"})
    ada.refused(403, "PATCH", "jump-hosts/gate/", {"credential": "shops"})
    trigger = {"name": "t", "format": "json", "workflow": "probe", "credential": "shops", "cluster": "east"}
    ada.refused(403, "POST", "triggers/", trigger | {"networks": ["0.0.0.0/0"]})
    ada.refused(403, "POST", "imports/")
    routes = Node.objects.filter(credential__name="shops").values_list("address", "port", "via")
    assert list(routes) == [("127.7.0.1", 22, None)]

    ada.change("nodes", "a", name="a2", labels={"rack": "9"}, address="127.7.0.1")
    ada.start("probe", "a2")


def test_with_networks_only_the_ports_and_jump_hosts_in_use_are_allowed(shops):
    shops.change("credentials", "shops", networks=["127.7.0.0/24"])
    shops.change("nodes", "a", via="gate")
    ada = person("ada", east="admin")
    assert ada.refused(403, "POST", "nodes/", NODE)["field"] == "via"
    assert ada.refused(403, "POST", "nodes/", NODE | {"via": "gate", "port": 2222})["field"] == "port"
    assert ada.refused(403, "PATCH", "nodes/a/", {"address": "127.8.0.1"})["field"] == "address"
    ada.refused(403, "PATCH", "nodes/a/", {"via": None})
    ada.add("nodes", **NODE, via="gate")


def test_the_page_refuses_too(shops, client):
    client.force_login(user("ada", east="admin"))
    node = Node.objects.get(name="a")
    form = {"name": "d", "address": "127.7.0.4", "port": 22, "role": "worker", "mode": "plain"}
    answer = client.post(
        "/nodes/-/add/", form | {"credential": node.credential_id, "cluster": node.cluster_id}
    )
    assert (answer.status_code, "no global admin has allowed" in answer.text) == (403, True)


def test_an_address_that_a_node_object_claims_is_entered_only_in_a_global_admins_run(shops):
    """As `adopt` and `accept-drift` write it."""
    user("olga", "operator")
    fields = {"name": "d", "address": "127.7.0.4", "credential": Credential.objects.get(name="shops")}
    with pytest.raises(Forbidden), transaction.atomic():
        actions.write(Node(), fields, actor=Actor.system("olga", ""), verb="adopt")
    assert actions.write(Node(), fields, actor=Actor.system("alice", ""), verb="adopt").pk


@pytest.mark.parametrize("secret", ["password", "sudo_password"])
def test_a_key_that_was_aimed_freely_gains_no_password_without_networks(two, secret):
    two.add("credentials", name="shops", username="ops", private_key=key_pair()[0], clusters=["east"])
    person("ada", east="admin").add("nodes", **NODE)
    assert two.refused(409, "PATCH", "credentials/shops/", {secret: "hush"})["field"] == "networks"
    two.change("credentials", "shops", networks=["127.9.0.0/24"], **{secret: "hush"})
