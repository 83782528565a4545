"""The network configuration and the boot entry of an installed machine, and mistakes in a Template."""

import struct
from pathlib import PurePosixPath

import pytest

from nodes.hardware.models import Hardware
from provisioning.errors import Failure
from provisioning.installer import boot_entries, partitions
from provisioning.tinkerbell import network, templates
from tests.hardware.disk_images import image

A, B, C = (f"52:54:00:12:34:0{n}" for n in (1, 2, 3))
ADDRESS = {
    "ip": "192.0.2.7",
    "netmask": "255.255.255.0",
    "gateway": "192.0.2.1",
    "name_servers": ["192.0.2.2"],
}
STATIC = {
    "optional": True,
    "addresses": ["192.0.2.7/24"],
    "ignore-carrier": True,
    "routes": [{"to": "0.0.0.0/0", "via": "192.0.2.1"}],
    "nameservers": {"addresses": ["192.0.2.2"]},
}


def test_the_address_goes_to_the_interface_that_has_it():
    machine = Hardware(interfaces=[{"mac": A}, {"mac": B, **ADDRESS}])
    assert network.configuration(machine, "") == {
        "version": 2,
        "ethernets": {"port1": {"match": {"macaddress": B}, **STATIC}},
    }


def test_without_a_netmask_that_interface_uses_dhcp():
    (port,) = network.configuration(Hardware(interfaces=[{"mac": A}, {"mac": B, "ip": "192.0.2.7"}]), "")[
        "ethernets"
    ].values()
    assert (port["match"], port["dhcp4"]) == ({"macaddress": B}, True)


def test_a_vlan_goes_on_the_bond_and_only_the_boot_interface_has_a_default_route():
    storage = {"mac": C, "ip": "198.51.100.7", "netmask": "255.255.255.0", "gateway": "198.51.100.1"}
    machine = Hardware(interfaces=[{"mac": A}, {"mac": B, "vlan_id": "40", **ADDRESS}, storage])
    found = network.configuration(machine, "802.3ad")
    assert found["vlans"] == {"vlan40": {"id": 40, "link": "bond0", **STATIC}}
    assert (found["bonds"]["bond0"]["interfaces"], found["bonds"]["bond0"]["macaddress"]) == (
        ["port1", "port0"],
        B,
    )
    assert [sorted(one.keys() & {"addresses", "routes"}) for one in found["ethernets"].values()] == [
        [],
        [],
        ["addresses"],
    ]


@pytest.mark.parametrize(
    ("interface", "bond", "cause"),
    [
        ({}, "802.3ad", "no second interface"),
        ({"vlan_id": "4,5"}, "", "single number"),
        ({"netmask": "255.0.255.0"}, "", "netmask"),
    ],
)
def test_a_network_that_cannot_be_configured_is_refused(interface, bond, cause):
    with pytest.raises(Failure, match=cause):
        network.configuration(Hardware(interfaces=[{"mac": A} | ADDRESS | interface]), bond)


def test_a_bond_takes_no_interface_by_chance():
    machine = Hardware(interfaces=[{"mac": A, **ADDRESS}, {"mac": B}, {"mac": C}])
    with pytest.raises(Failure, match="2 interfaces that could be bonded"):
        network.configuration(machine, "active-backup")
    machine.bond_interfaces = [C.upper()]
    bond = network.configuration(machine, "active-backup")["bonds"]["bond0"]
    assert (bond["interfaces"], bond["parameters"]["primary"]) == (["port0", "port2"], "port0")


def test_a_missing_or_distant_gateway_is_doubted():
    doubts = [
        network.doubt(Hardware(interfaces=[{"mac": A} | ADDRESS | {"gateway": one}]))
        for one in ("192.0.2.1", "", "192.0.3.1")
    ]
    assert ["no gateway" in one or "outside" in one for one in doubts] == [False, True, True]


def test_a_boot_entry_comes_first_once_and_goes_with_its_partition(tmp_path):
    def variable(name):
        return tmp_path / f"{name}-{boot_entries.GLOBAL}"

    variable("Boot0000").write_bytes(b"\7\0\0\0network")
    variable("BootOrder").write_bytes(b"\7\0\0\0\0\0")
    entries, table = boot_entries.BootEntries(tmp_path), partitions.read(image())
    for _ in range(2):
        entries.add_first(table[1], PurePosixPath("/EFI/debian/shimx64.efi"))
    assert variable("BootOrder").read_bytes()[4:] == struct.pack("<HH", 1, 0)
    assert "\\EFI\\debian\\shimx64.efi".encode("utf-16-le") in variable("Boot0001").read_bytes()

    entries.remove(table)
    assert (variable("BootOrder").read_bytes()[4:], variable("Boot0001").exists()) == (b"\0\0", False)
    assert variable("Boot0000").exists()


@pytest.mark.parametrize(
    ("text", "mistake"),
    [
        ('worker: "{{ .device_1 }}"\nmac: {{.Hardware}}', ""),
        ("{{ if .device_1 }}a: [{{ else }}{{ .missing }}{{ end }}", ""),
        ('a: b\nworker: "{{ .device_1 }"', "the {{ on line 2 is not closed"),
        ("a: {{ .missing }}", "it uses the variable missing, which has no value"),
        ("a: b\n\tpassword: {{ .device_1 }}", "line 2 is not valid YAML"),
    ],
)
def test_only_a_certain_mistake_in_a_template_is_one(text, mistake):
    assert templates.mistake_in(text, ["device_1"]) == mistake
