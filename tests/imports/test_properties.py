"""Seeded property tests of the readers."""

import csv
import io
import json
from contextlib import suppress

import yaml
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
from ansible.vars.manager import VariableManager
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from controlplane.errors import TooLarge
from nodes.imports import report
from nodes.imports.planning import Options, Plan
from tests.imports.helpers import meaning, read
from tests.imports.test_reading import HARDWARE, KUBESPRAY

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
saved = st.tuples(
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
rows = st.lists(
    st.tuples(
        st.from_regex(r"[a-z0-9][a-z0-9.-]{0,8}x", fullmatch=True),
        st.ip_addresses().map(str),
        st.sampled_from(["worker", "control-plane|etcd", ""]),
        st.text(st.characters(categories=["L", "N", "P", "S"]), max_size=8),
    ),
    min_size=1,
    max_size=4,
)
GROUPS = ["kube_control_plane", "kube_node", "etcd", "east", "west"]
variables = st.fixed_dictionaries(
    {}, optional={"ansible_user": st.sampled_from("abcd"), "ansible_port": st.integers(1, 99)}
)
patterns = st.sampled_from(["a", "b", "n[1:3]", "n[08:11]", "n[2:8:3]-[a:b]", "192.0.2.[9:10]", "c:2222"])
inventories = (
    st.tuples(
        *(
            st.fixed_dictionaries(
                {
                    "hosts": st.dictionaries(patterns, variables, max_size=3),
                    "vars": variables,
                    "children": st.lists(st.sampled_from(GROUPS[:n]), unique=True, max_size=2)
                    if n
                    else st.just([]),
                }
            )
            for n in range(len(GROUPS))
        )
    )
    .map(lambda groups: dict(zip(GROUPS, groups, strict=True)))
    .filter(lambda found: found["etcd"]["hosts"])
)


def as_saved(text, how):
    return text.replace("\n", how[1]).encode(how[0])


def as_csv(lines, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(lines)
    return text.getvalue()


@seeded
@given(
    rows, saved, st.sampled_from(",;\t"), st.sampled_from([str.upper, str.title, " {} ".format]), st.data()
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(rows, how, delimiter, spell, data):
    header = ["name", "address", "role", "password"]
    above = data.draw(
        st.lists(
            st.sampled_from([["Hosts of site A"], [], ["", "", "", ""], ["Exported", "today"]]), max_size=3
        )
    )
    body = [
        line
        for row in rows
        for line in (row, *data.draw(st.lists(st.sampled_from([[], [""] * 4]), max_size=1)))
    ]
    quoting = data.draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    messy = as_csv([*above, map(spell, header), *body], delimiter=delimiter, quoting=quoting)
    clean = meaning(as_csv([header, *rows]))
    assert meaning(as_saved(messy, how)) == clean
    assert [(name, fields["address"], login.password) for name, fields, _, login, _ in clean] == [
        (name, address, password) for name, address, _, password in rows
    ]


def as_ini(groups):
    lines = []
    for name, group in groups.items():
        lines += [
            f"[{name}]",
            *(
                " ".join([host, *(f"{k}={v}" for k, v in its.items())])
                for host, its in group["hosts"].items()
            ),
        ]
        lines += [f"[{name}:vars]", *(f"{key}={value}" for key, value in group["vars"].items())]
        lines += [f"[{name}:children]", *group["children"]]
    return "\n".join(lines) + "\n"


def as_tree(groups):
    return {name: group | {"children": dict.fromkeys(group["children"])} for name, group in groups.items()}


def by_ansible(path):
    loader = DataLoader()
    inventory = InventoryManager(loader, [str(path)])
    manager, roles = (
        VariableManager(loader, inventory),
        dict(zip(GROUPS, ("control-plane", "worker", "etcd"), strict=False)),
    )
    return {
        host.name: (
            found.get("ansible_user", ""),
            found.get("ansible_port"),
            {roles[g.name] for g in host.groups if g.name in roles},
        )
        for host in inventory.get_hosts()
        for found in [manager.get_vars(host=host)]
    }


def test_every_syntax_reads_as_ansible_itself_reads_it(tmp_path):
    init_plugin_loader()

    @settings(seeded, max_examples=40)
    @given(inventories, saved)
    def compare(groups, how):
        (path := tmp_path / "hosts.ini").write_text(as_ini(groups))
        expected = by_ansible(path)
        for text in (
            as_ini(groups),
            yaml.safe_dump(as_tree(groups), sort_keys=False),
            json.dumps(as_tree(groups)),
        ):
            found = meaning(as_saved(text, how))
            assert {
                name: (login.username, fields.get("port"), set(roles))
                for name, fields, roles, login, _ in found
            } == {name: one if one[2] else ("", None, set()) for name, one in expected.items()}  # or skipped

    compare()


SEEDS = [
    KUBESPRAY,
    f"{HARDWARE}a,52:54:00:00:00:01,192.0.2.1,255.255.255.0,192.0.2.9,192.0.2.8,x=1,/dev/sda\n",
    "name,address,port,role,labels,taints,cluster\na,192.0.2.1,22,worker,x=1,x:NoSchedule,east\n",
    "all:\n  vars: {node_labels: {a: b}, node_taints: [a]}\n"
    "  children:\n    etcd:\n      hosts:\n        a: {ip: 1}\n",
    "kind: KubeOneCluster\nname: a\ncontrolPlane:\n"
    "  hosts:\n  - {publicAddress: a, bastion: b, taints: [{key: a}]}\n",
    "kind: Hardware\nmetadata: {name: a}\nspec:\n"
    "  interfaces: [{dhcp: {mac: 525400000001, name_servers: [a]}}]\n",
    "kind: NodeyardInventory\nversion: 1\n"
    "credentials: [{name: a, username: b, clusters: [east], networks: []}]\n"
    "jump_hosts: [{name: j, address: j, credential: a}]\n"
    "nodes: [{name: a, address: a, credential: a, role: etcd}]\n",
]
PIECES = [*"[]{}:,;=\"'#\n\t -*&!|\\\0é²", "[a]", "{a: b}", "null", "{{", "9" * 30, "\\ud800", ""]


def test_a_damaged_file_is_read_or_refused_and_never_crashes(racks):
    @settings(seeded, max_examples=600)
    @given(
        st.sampled_from(SEEDS),
        st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), st.sampled_from(PIECES)), max_size=3),
    )
    def damage(text, edits):
        for place, cut, piece in edits:
            at = int(place * len(text))
            text = text[:at] + piece + text[at + cut :]
        with suppress(TooLarge):
            answer = report.of(Plan(read(text), Options()))
            assert all(one["cause"] and one["remedy"] for one in answer["problems"])
            assert answer["problems"] or answer["format"]
            json.dumps(answer, ensure_ascii=False).encode()

    damage()
