"""The preview asks about ambiguous parts of a file, and a mapping answers those questions."""

import json
import re

import pytest

from nodes.models import Node
from tests.imports.helpers import errors, hosts, meaning, open_questions, read, upload, warnings

NETBOX = """\
Name,Status,Site,Role,IP Address
k1,Active,Oslo,Kubernetes,192.0.2.1/24
k2,Active,Oslo,Server,2001:db8::2/64
sw 1,Active,Oslo,Access Switch,
"""


def roles():
    return dict(Node.objects.values_list("name", "role"))


def test_hosts_that_get_no_role_from_a_file_with_roles_are_listed_as_skipped(api):
    report = upload(api, "[kube_node]\nw1\n[loadbalancers]\nlb1 ansible_host={{vip}}\n[nfs]\nfiler\n")
    assert [(one["name"], one["action"], one["roles"], one["reason"]) for one in report["nodes"]] == [
        ("w1", "create", ["worker"], None),
        ("lb1", "skip", [], "None of its groups has a role."),
        ("filer", "skip", [], "None of its groups has a role."),
    ]
    assert roles() == {"w1": "worker"}


def test_an_empty_role_skips_a_new_host_and_leaves_a_known_one_its_role(api):
    api.add_node("cp", role="control-plane")
    upload(api, "name,role,labels\nw1,worker\nfiler,\ncp,,a=1\n")
    assert (roles(), Node.objects.get(name="cp").labels) == (
        {"w1": "worker", "cp": "control-plane"},
        {"a": "1"},
    )


@pytest.mark.parametrize(
    ("planes", "workers"),
    [("k8s_masters", "k8s_workers"), ("rke2_servers", "rke2_agents"), ("server", "agent"), ("CP", "Nodes")],
)
def test_the_usual_names_of_groups(api, planes, workers):
    upload(api, f"[{planes}]\ncp1\n[{workers}]\nw1\n")
    assert roles() == {"cp1": "control-plane", "w1": "worker"}


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("[first]\ncp1\n[rest]\nw1", {"first": None, "rest": None}),
        ("[prod_masters]\ncp1\n[workers]\nw1", {"prod_masters": "control-plane"}),
        ("[nodes]\ncp1\nw1\n[ctrl:children]\neast\n[east]\ncp1", {"ctrl": "control-plane"}),
        ("[servers]\ncp1\n[workers]\nw1", {"servers": "control-plane"}),
        ("[masters]\ncp1\n[workers]\nw1\n[gpu_nodes]\nw1\n[tcp_proxies]\nlb", {}),
        ("cp1\nw1", {}),
    ],
)
def test_a_group_is_asked_about_where_the_answer_could_change_a_role(api, text, asked):
    assert open_questions(upload(api, text, 400 if asked else 200)) == asked
    assert Node.objects.exists() != bool(asked)


def test_answering_for_some_groups_leaves_the_others_open(api):
    text, mapping = "[brains]\ncp1\n[shops]\nw1\n[gpu]\nw1", {"groups": {"shops": "worker"}}
    assert open_questions(upload(api, text, 400, mapping=mapping)) == {"brains": None}


def test_a_row_that_is_skipped_need_not_be_readable(api):
    upload(api, "name,role,labels\nw1,worker,a=1\nsw,switch,a2\n", mapping={"roles": {"switch": "skip"}})
    assert roles() == {"w1": "worker"}


def test_a_refusal_says_which_mapping_to_send(api):
    text = "[prod_masters]\ncp1\n[workers]\nw1"
    refusal = upload(api, text, 400)
    assert (refusal["field"], "'prod_masters'" in refusal["detail"]) == ("mapping", True)
    upload(api, text, mapping=json.loads(re.search("`({.*})`", refusal["remedy"])[1]))
    assert roles() == {"cp1": "control-plane", "w1": "worker"}


def test_a_mapping_assigns_and_removes_roles_and_names_the_jump_host(api):
    text = "loose\n[first]\ncp1\nold\n[master]\ndb\n[retired]\nold\n[dmz]\ngate\n"
    groups = {"first": "control-plane", "master": "none", "retired": "skip", "dmz": "bastion"}
    report = upload(api, text, mapping={"groups": groups | {"ungrouped": "worker", "frist": "etcd"}})
    assert roles() == {"cp1": "control-plane", "loose": "worker"}
    assert Node.objects.get(name="cp1").via.name == "gate"
    assert "the group 'frist', which is not in the file" in warnings(report)


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("title", ["", "Servers of site A\nExported: today\n\n"])
def test_unknown_headings_are_asked_about(api, delimiter, title):
    text = title + "Server Name,Management IP,Pwd\nweb1,192.0.2.1,hush\n".replace(",", delimiter)
    report = upload(api, text, plan=True)
    assert open_questions(report) == {"Server Name": "name", "Management IP": "address", "Pwd": None}
    assert (report["format"], report["changed"], "hush" in api.answers[-1]) == ("csv", False, False)
    report = upload(api, text, mapping={"columns": {"Server Name": "name", "Management IP": "address"}})
    assert hosts(report) == [("web1", "192.0.2.1", "worker")]
    assert "columns are not imported: Pwd." in warnings(report)


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("name,Adresse\na,192.0.2.1", {"Adresse": "address"}),
        ("name,address,Type\na,192.0.2.1,master", {"Type": "role"}),
        ("name,,role\na,192.0.2.1,master", {"(column 2)": "address"}),
        ("name,ip,address\na,192.0.2.1,192.0.2.2", {"ip": "address", "address": "address"}),
        ("name,ip,ip\na,192.0.2.1,192.0.2.2", {"ip": "address", "ip (column 3)": "address"}),
        ("Rechner;Ziel\nnode-1;host-1.invalid", {"Rechner": None, "Ziel": None}),
        ("name,address,BMC IP,Notes\na,192.0.2.1,192.0.2.2,new", {}),
    ],
)
def test_a_column_is_asked_about_where_a_default_would_take_its_place(api, text, asked):
    assert open_questions(upload(api, text, plan=True)) == asked


def test_a_mapped_column_wins_over_a_heading_that_means_the_same():
    ((_, fields, *_),) = meaning("name,ip,address\na,192.0.2.1,Main St 1", columns={"ip": "address"})
    assert fields == {"address": "192.0.2.1"}


def test_netboxs_export_of_devices(api):
    asked = {"Kubernetes": None, "Server": "control-plane", "Access Switch": None}
    assert open_questions(upload(api, NETBOX, 400)) == asked
    words = {"kubernetes": "control-plane", "Server": "worker", "Access Switch": "skip"}
    report = upload(api, NETBOX, mapping={"roles": words})
    assert hosts(report) == [
        ("k1", "192.0.2.1", "control-plane"),
        ("k2", "2001:db8::2", "worker"),
        ("sw 1", None),
    ]
    assert warnings(report) == "These columns are not imported: Status, Site."


def test_a_network_address_is_not_accepted_as_a_host_address(api):
    assert errors(upload(api, "name,address\na,192.0.2.0/24", 400)) == [
        (2, "'a' has an invalid value for `address`.")
    ]


@pytest.mark.parametrize("cell", ["Control Plane, etcd", "master etcd", "etcd+CP", "Kubernetes Master|etcd"])
def test_several_roles_in_a_cell(cell):
    assert read(f'name,role\na,"{cell}"').nodes[0].roles == ("control-plane", "etcd")


@pytest.mark.parametrize(
    ("mapping", "said"),
    [
        ("a=b", "JSON object"),
        ("[]", "JSON object"),
        ({"group": {}}, "no such field"),
        ({"groups": ["a"]}, "dictionary"),
        ({"groups": {"a": "boss"}}, "Use one of: control-plane"),
        ({"columns": {"a": []}}, "Use one of: name"),
        ({"roles": dict.fromkeys(range(501), "worker")}, "up to 500"),
    ],
)
def test_a_wrong_mapping_is_refused(api, mapping, said):
    refusal = upload(api, "a", 400, mapping=mapping)
    assert (refusal["field"].startswith("mapping"), said in refusal["detail"]) == (True, True)
