import csv
import io
from pathlib import Path

import pytest
from django.test import Client

from controlplane.accounts.models import User
from controlplane.pages.spreadsheets import cell
from nodes.hardware.models import Hardware
from nodes.models import Cluster, Credential, JumpHost, Node
from tests.api.client import key_pair
from tests.imports.helpers import errors, upload

FIXTURE = Path(__file__).with_name("format-1.yaml")


def exported(api):
    response = api.request("GET", "exports/inventory/")
    assert response.status_code == 200
    return response.text


def test_the_export_imports_back_here_and_into_an_empty_inventory(racks):
    racks.change("clusters", "east", proxy_login="me:hush", kubelet_args={"v": "010"}, requires_approval=True)
    racks.change("credentials", "deploy", clusters=["east"], networks=["127.0.0.0/8"])
    racks.add("jump-hosts", name="z", address="127.0.0.8", credential="ops", host_key=key_pair()[1])
    racks.add("jump-hosts", name="y", address="::1", port=23, credential="ops", via="z")
    labels = {"on": "no", "version": "1.10", "empty": "", "nothing": "null"}
    racks.change(
        "nodes", "a", cluster="east", via="y", credential="deploy", labels=labels, taints=["a:NoSchedule"]
    )
    racks.change("hardware", "m1", bmc_address="127.0.0.1", bmc_username="root", bmc_password="hush")
    text = exported(racks)
    assert not any(secret in text for secret in ("hush", "a password", "PRIVATE KEY"))
    assert not upload(racks, text)["changed"]

    for model in (Hardware, Node):
        model.objects.all().delete()
    JumpHost.objects.update(via=None)
    for model in (JumpHost, Credential, Cluster):
        model.objects.all().delete()
    assert errors(upload(racks, text)) == []
    assert exported(racks) == text.replace("  version: v1.33.4\n", "")  # that is observed
    assert Node.objects.get(name="a").labels == labels


def test_an_older_export_removes_no_limit_and_a_newer_one_restores_it(fleet):
    older = exported(fleet)
    fleet.change(
        "nodes", "a", address="127.0.0.2", host_key=key_pair()[1], labels={"rack": "1", "new": "yes"}
    )
    fleet.change("clusters", "east", requires_approval=True)
    fleet.change("credentials", "ops", clusters=["east"], networks=["127.0.0.0/8"])
    newer, report = exported(fleet), upload(fleet, older)
    assert (report["changed"], len(report["problems"]), exported(fleet)) == (False, 1, newer)
    assert report["nodes"][0]["refused"] == {"address": "127.0.0.1"}

    fleet.change("credentials", "ops", clusters=[])
    assert upload(fleet, newer)["credentials"][0]["changes"] == {"clusters": ["east"]}
    assert exported(fleet) == newer


def test_an_export_of_format_1_imports(racks):
    upload(racks, FIXTURE.read_bytes())
    node = racks.get("nodes/shop-1/")
    assert [node[name] for name in ("cluster", "via", "port", "mode")] == ["shops", "gate", 2222, "edge"]
    assert racks.get("credentials/deploy-shops/")["clusters"] == ["shops"]
    assert (
        "later release"
        in upload(racks, FIXTURE.read_text().replace("version: 1\n", "version: 2\n"), 400)["remedy"]
    )


@pytest.mark.parametrize(
    "text",
    [
        "=1+1",
        " =cmd|' /C calc'!A0",
        "+1",
        "-1",
        "@SUM(A1)",
        "\tx",
        "007",
        "1.10",
        "1e5",
        "1-2",
        "10:20",
        "mar1",
        "TRUE",
        "'a",
    ],
)
def test_text_that_a_spreadsheet_would_change_is_marked(text):
    assert cell(text) == f"'{text}"


def test_a_list_as_csv_imports_back(fleet):
    Node.objects.all().delete()
    fleet.add_node(
        "007", address="192.0.2.1", mode="edge", labels={"rack": "1", "row": ""}, taints=["a=b:NoSchedule"]
    )
    fleet.add_node("sep-2", address="2001:db8::2", port=2222, cluster="east", role="etcd")
    client = Client()
    client.force_login(User.objects.get())
    table, before = client.get("/nodes/?format=csv").getvalue(), exported(fleet)
    rows = list(csv.DictReader(io.StringIO(table.decode("utf-8-sig"))))
    assert [(row["name"], row["address"]) for row in rows] == [
        ("'007", "192.0.2.1"),
        ("'sep-2", "2001:db8::2"),
    ]
    Node.objects.all().delete()
    upload(fleet, table)
    assert exported(fleet) == before
