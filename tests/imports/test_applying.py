"""Applying an import: atomicity, passwords, and merging with what `adopt` finds."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.db import connection, transaction
from django.db.models import QuerySet
from django.test.utils import CaptureQueriesContext

from nodes import actions
from nodes.adoption import FoundNode, match_nodes, node_changes
from nodes.imports import actions as import_actions
from nodes.imports.limits import MAX_BYTES
from nodes.models import Cluster, Credential, JumpHost, Node
from provisioning.engine.models import Run
from tests.browser.samples import SHELL
from tests.imports.helpers import errors, upload
from tests.imports.test_reading import HARDWARE, KUBESPRAY


def everything():
    return [list(model.objects.order_by("pk").values()) for model in (Cluster, Credential, JumpHost, Node)]


def test_one_bad_line_stops_the_whole_import_and_every_problem_is_reported(fleet):
    before = everything()
    text = "name,address,cluster\nx,192.0.2.1,new\ny y,192.0.2.2\nz,192.0.2.1\nx,192.0.2.4\na,192.0.2.5\n"
    assert [line for line, _ in errors(upload(fleet, text, 400))] == [3, 4, 5, 6]
    assert everything() == before


def test_a_refusal_half_way_rolls_back_what_was_written(fleet):
    fleet.change("nodes", "c", address="192.0.2.3")
    fleet.start("probe", "c")
    before = everything()
    assert "busy" in upload(fleet, "name,address,labels\nx,192.0.2.1\nc,192.0.2.3,new=1", 409)["detail"]
    assert everything() == before


def test_what_was_previewed_is_what_is_imported(api):
    digest = upload(api, "x ansible_host=192.0.2.1", plan=True)["digest"]
    upload(api, "x ansible_host=192.0.2.2", 409, digest=digest)
    assert upload(api, "x ansible_host=192.0.2.1", digest=digest)["changed"]


@pytest.mark.django_db(transaction=True)
def test_concurrent_imports_merge(api, monkeypatch):
    """Each import names the same machines differently. Without the lock, each would write a stale plan."""
    write, count = import_actions.write, 4
    started, planned = threading.Barrier(count), threading.Barrier(count)

    def write_once_all_have_planned(*arguments):
        with suppress(threading.BrokenBarrierError):
            planned.wait(timeout=1)
        write(*arguments)

    def send(number):
        rows = (f"host{number}-{n},192.0.2.{n},by{number}=yes,new,deploy,hush" for n in range(1, 21))
        started.wait()
        try:
            return upload(api, "\n".join(["name,address,labels,cluster,user,password", *rows]))
        finally:
            connection.close()

    monkeypatch.setattr(import_actions, "write", write_once_all_have_planned)
    with ThreadPoolExecutor(count) as pool:
        reports = list(pool.map(send, range(count)))
    assert sorted(one["nodes"][0]["action"] for one in reports) == ["create", "update", "update", "update"]
    assert [one.labels for one in Node.objects.all()] == [{f"by{n}": "yes" for n in range(count)}] * 20
    assert (Cluster.objects.count(), Credential.objects.count()) == (1, 2)


@pytest.mark.parametrize("meanwhile", [lambda nodes: nodes.update(labels={"b": "2"}), QuerySet.delete])
def test_an_edit_between_the_plan_and_its_writing_is_not_overwritten(api, monkeypatch, meanwhile):
    api.add_node("a")
    write = import_actions.write
    monkeypatch.setattr(import_actions, "write", lambda *all_: (meanwhile(Node.objects.all()), write(*all_)))
    assert "has changed" in upload(api, "name,labels\na,a=1", 409)["detail"]
    assert not Node.objects.filter(labels__has_key="a").exists()


def test_passwords_become_encrypted_credentials(api):
    upload(api, KUBESPRAY, cluster="shops")
    assert not upload(api, KUBESPRAY, cluster="shops")["changed"]
    worker = Node.objects.get(name="w1")
    assert (worker.credential.password, worker.via.name, worker.cluster.name) == (
        "two words #1",
        "bastion",
        "shops",
    )
    assert Node.objects.get(name="cp01").credential.name == "ops"
    with connection.cursor() as cursor:
        cursor.execute("SELECT password FROM nodes_credential")
        stored = str(cursor.fetchall())
    api.get("audit/")
    assert "two words" not in stored + "".join(api.answers)
    assert not Run.objects.exists()


def test_a_credential_is_never_guessed_or_used_beyond_its_limits(api):
    api.add("credentials", name="other", username="ops", password="hush", networks=["192.0.2.0/24"])
    assert "ops and other" in errors(upload(api, "x ansible_host=192.0.2.1", plan=True))[0][1]
    assert (
        "limited" in errors(upload(api, "x ansible_host=198.51.100.1", plan=True, credential="other"))[0][1]
    )
    upload(api, "x ansible_host=192.0.2.1", credential="other")
    assert Node.objects.get().credential.name == "other"


def test_a_sudo_password_alone_does_not_replace_a_working_credential(api):
    api.add_node("a", address="192.0.2.1")
    report = upload(api, "192.0.2.[1:2] ansible_user=ops ansible_become_password=hush")
    assert set(Node.objects.values_list("credential__name", flat=True)) == {"ops"}
    assert "sudo password" in report["problems"][0]["cause"]


def test_hardware_keeps_what_was_added_since(racks):
    text = f"{HARDWARE}x,52:54:00:00:00:01,192.0.2.1,255.255.255.0,,,a=1,/dev/sda\n"
    upload(racks, text)
    interfaces = [*racks.get("hardware/x/")["interfaces"], {"mac": "52:54:00:00:00:02"}]
    racks.change(
        "hardware", "x", labels={"a": "1", "b": "2"}, interfaces=interfaces, disks=["/dev/sda", "/dev/sdb"]
    )
    assert not upload(racks, text)["changed"]


def test_two_clusters_may_each_have_a_node1(api):
    upload(api, "node1 ansible_host=192.0.2.1", cluster="one")
    assert "already has a node named node1" in upload(api, "node1 ansible_host=192.0.2.2", 400)["detail"]
    for _ in range(2):
        upload(api, "node1 ansible_host=192.0.2.2", cluster="two")
    assert sorted(Node.objects.values_list("name", "kubernetes_name")) == [
        ("node1", "node1"),
        ("two-node1", "node1"),
    ]


def test_hardware_needs_a_stack_and_unique_addresses(api, request):
    text = f"{HARDWARE}x,52:54:00:ab:00:01,192.0.2.1,255.255.255.0\n"
    report = upload(api, text, plan=True)
    assert (report["hardware"][0]["name"], "no Tinkerbell stack" in errors(report)[0][1]) == ("x", True)
    request.getfixturevalue("racks")
    assert errors(upload(api, text, plan=True)) == [(2, "m1 also has 52:54:00:ab:00:01.")]


def test_a_file_that_is_too_large_is_refused(api):
    assert "20 MiB" in upload(api, b"a" * (MAX_BYTES + 100_000), 413)["detail"]


def test_the_queries_do_not_grow_with_each_host(api):
    with CaptureQueriesContext(connection) as queries:
        upload(api, "n[1:1000]")
    assert (Node.objects.count(), len(queries) < 100) == (1000, True)
    with CaptureQueriesContext(connection) as queries:
        upload(api, "n[1:1000] node_labels=\"{'rack': 'a1'}\"")
    assert (Node.objects.filter(labels={"rack": "a1"}).count(), len(queries) < 100) == (1000, True)


def test_an_edit_by_import_is_audited_and_awaits_a_check_on_a_joined_node(api):
    upload(api, "name,address,cluster\nx,192.0.2.1,prod\ny,192.0.2.2,prod")
    Node.objects.filter(name="x").update(state="plain", ready=True)
    upload(api, "name,address,labels,port\nx,192.0.2.1,rack=a1,22\ny,192.0.2.2,rack=b2,22")
    assert list(Node.objects.order_by("name").values_list("labels", "unchecked_edits", "state")) == [
        ({"rack": "a1"}, "labels", "plain"),
        ({"rack": "b2"}, "", "unknown"),
    ]
    events = api.get("audit/?action=node.update&target=y")["results"]
    assert [(one["before"], one["after"]) for one in events] == [({"labels": {}}, {"labels": {"rack": "b2"}})]


@transaction.atomic
def adopt(api):
    """Run only the inventory part of `adopt`, for a cluster with the nodes cp and w1."""
    cluster, entry = Cluster.objects.get_or_create(name="shops")[0], Node.objects.get(name="cp")
    found = [
        FoundNode(
            name, [address], "", True, "v1.33.4", {"role": role, "labels": {"seen": "yes"}, "taints": []}
        )
        for name, address, role in (("cp", "10.0.0.1", "control-plane"), ("w1", "10.0.0.2", "worker"))
    ]
    for change in list(node_changes(cluster, entry, found, match_nodes(cluster, entry, "cp", found))):
        actions.write(change.item, change.fields, actor=SHELL)
    cluster.nodes.update(state="plain", ready=True)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("w1 ansible_host=10.0.0.2", {}),
        ("10.0.0.2", {}),
        ("worker-1 ansible_host=192.0.2.2 ip=10.0.0.2", {}),
        ("w1 ansible_host=w1.invalid", {}),
        ("w1 ansible_host=192.0.2.2", {"cluster": "shops"}),
    ],
)
def test_import_and_adopt_merge_in_either_order(api, line, options):
    text = f"[masters]\ncp ansible_host=10.0.0.1\n[workers]\n{line} node_labels=\"{{'rack': 1}}\"\n"
    outcomes = []
    for steps in ((upload, adopt), (adopt, upload)):
        Node.objects.all().delete()
        api.add_node("cp", address="10.0.0.1")
        for step in steps:
            step(api) if step is adopt else step(api, text, **options)
        fields = ("kubernetes_name", "address", "cluster__name", "role", "labels", "node_ip")
        outcomes.append(list(Node.objects.order_by("kubernetes_name").values_list(*fields)))
        assert not upload(api, text, **options)["changed"]
    assert outcomes[0] == outcomes[1]
    assert [(one[0], one[4]) for one in outcomes[0]] == [
        ("cp", {"seen": "yes"}),
        ("w1", {"seen": "yes", "rack": "1"}),
    ]
