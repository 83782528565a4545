import json
from dataclasses import replace

import pytest

from nodes import selectors
from nodes.disks import Disk, DiskSelector, without_second_paths
from nodes.hardware import facts

BOOT = Disk("sdb", 480_103_981_056, type="ssd", serial="S3Z9NB0K", wwn="5002538e40a1b2c3")
DATA = [
    Disk(f"nvme0n{n}", 1_920_383_410_176, type="nvme", serial="SAME", wwn=f"002538b{n:09}") for n in (1, 2)
]
VIRTUAL_MEDIA = Disk("sda", 480 * 10**9, serial="AAAABBBB", spared_as="removable")
DISKS = [VIRTUAL_MEDIA, BOOT, *DATA]


@pytest.mark.parametrize(
    "text",
    [
        *("serial=S3Z9NB0K", " Serial = s3z9nb0k ", "wwn=0x5002538E40A1B2C3", "wwn=naa.5002538e40a1b2c3"),
        *(
            "size=480GB",
            "size=447 GiB",
            "size=0.48tb",
            "size<1TB",
            "size>=400GB,size<=480GB",
            "type=SSD",
            "/dev/sdb",
        ),
    ],
)
def test_a_disk_is_chosen_however_it_is_written(text):
    assert DiskSelector.parse(text).choose(DISKS) == BOOT


@pytest.mark.parametrize(
    ("text", "error"),
    [
        *(
            (bad, "does not select a disk")
            for bad in ("", "sda", "size=480", "size<0GB", "wwn=12", "serial=", "type=tape")
        ),
        ("serial=unknown", "does not select a disk"),
        ("serial=a,serial=b", "twice"),
        ("size=1.92TB", "2 disks match size=1.92TB: wwn=002538b000000001"),
        ("size>1.92TB", "No disk matches"),
        ("/dev/sda", "must be named by its serial number"),
    ],
)
def test_anything_but_one_disk_is_refused(text, error):
    with pytest.raises(ValueError, match=error):
        DiskSelector.parse(text).choose(DISKS)


def test_a_removable_disk_is_chosen_by_its_identity_or_if_there_is_no_other():
    assert DiskSelector.parse("serial=AAAABBBB").choose(DISKS) == VIRTUAL_MEDIA
    assert DiskSelector.parse("/dev/sda").choose([VIRTUAL_MEDIA]) == VIRTUAL_MEDIA


def test_the_machine_checks_a_size_that_the_agent_has_rounded():
    attributes = {"blockDevices": [{"name": "sda", "size": "2TB", "serialNumber": "X1", "wwn": "unknown"}]}
    (claimed,) = facts.of_agent(json.dumps(attributes)).known_disks
    wanted = DiskSelector.parse("size=1.92TB")
    bound = wanted.bound_to(wanted.choose([claimed]), [claimed])
    real = Disk("sdf", 1_920_383_410_176, serial="X1")
    assert bound.matches(real)
    assert not bound.matches(replace(real, size=1_200 * 10**9))
    assert not bound.matches(replace(real, serial="X2"))


def test_selectors_use_facts_and_an_unknown_fact_matches_no_comparison():
    attributes = {
        "cpu": {"totalThreads": 32},
        "memory": {"total": "64GB"},
        "blockDevices": [
            {"name": "nvme0n1", "controllerType": "NVMe", "size": "448GB"},
            {"name": "sr0", "driveType": "ODD", "size": "1024MB"},
        ],
        "product": {"vendor": "Dell Inc.", "serialNumber": "To Be Filled By O.E.M."},
    }
    labels = facts.of_agent(json.dumps(attributes)).as_labels()
    rules = selectors.parse(
        "facts/memory-gb>=64,facts/cpus>16,facts/disks=1,facts/maker=Dell-Inc,!facts/serial"
    )
    assert selectors.all_hold(rules, labels)
    assert labels.keys() <= {facts.PREFIX + key for key in facts.KEYS}
    assert not selectors.all_hold(selectors.parse("facts/memory-gb<64"), labels)
    assert not selectors.all_hold(selectors.parse("facts/memory-gb<64"), facts.Facts().as_labels())


@pytest.mark.parametrize(
    "text", ["", "[]", "{", '{"blockDevices": [{"name": "../x", "size": "1GB"}]}', '{"cpu": 3}']
)
def test_attributes_that_are_not_the_agents_give_no_facts(text):
    assert facts.of_agent(text) is None


def test_a_disk_with_two_paths_is_one_shared_disk_that_can_be_named():
    paths = [
        Disk(f"sd{letter}", 10**12, serial=f"LUN{n % 2}", wwn=f"600a0980{n % 2:08}")
        for n, letter in enumerate("abcd")
    ]
    disks = without_second_paths(paths)
    assert [(disk.identity(disks), disk.spared_as) for disk in disks] == [
        ("serial=LUN0", "shared"),
        ("serial=LUN1", "shared"),
    ]
    assert without_second_paths([BOOT, twin := replace(BOOT, name="sdc", serial="OTHER")]) == [BOOT, twin]
