import pytest

from provisioning.remote.tinkerbell_objects import OWNER_NAME, Action, Progress, other_owner
from provisioning.steps.hardware.installation import partition

OURS = "nodeyard_1"


@pytest.mark.parametrize(
    ("metadata", "owner"),
    [
        ({}, ""),
        ({"labels": {OWNER_NAME: OURS}}, ""),
        ({"labels": {OWNER_NAME: "nodeyard_2"}}, "nodeyard_2"),
        ({"labels": {OWNER_NAME: ""}}, "an owner without a name"),
        ({"finalizers": ["infrastructure.cluster.x-k8s.io/tinkerbellmachine"]}, "Cluster API"),
        ({"finalizers": ["tinkerbellmachine.infrastructure.cluster.x-k8s.io"]}, "Cluster API"),
        ({"annotations": {"v1alpha1.tinkerbell.org/provisioned": "true"}}, "Cluster API"),
        ({"deletionTimestamp": "2026-01-01T00:00:00Z"}, "a deletion that is under way"),
        ({"annotations": {"tinkerbell.org/disabled": ""}}, "the annotation tinkerbell.org/disabled"),
    ],
)
def test_whose_hardware_is(metadata, owner):
    assert other_owner({"metadata": metadata}, OURS) == owner


def test_both_dialects_say_the_same():
    def workflow(prefix, key):
        actions = [{"name": "a", key: f"{prefix}SUCCESS"}, {"name": "b", key: f"{prefix}TIMEOUT"}]
        return {"status": {"state": f"{prefix}TIMEOUT", "tasks": [{"actions": actions}]}}

    expected = Progress("TIMEOUT", (Action("a", "SUCCESS"), Action("b", "TIMEOUT")))
    assert Progress.of(workflow("", "state")) == Progress.of(workflow("STATE_", "status")) == expected
    assert expected.may_have_rebooted


@pytest.mark.parametrize("flag", ["templateRendering", "templateRending"])
def test_a_rendering_error_is_not_quoted(flag):
    message = "yaml: line 7: did not find expected key, in: PASSWORD: hunter2"
    status = {
        flag: "failed",
        "conditions": [{"type": "TemplateRenderedSuccess", "status": "False", "message": message}],
    }
    assert Progress.of({"status": status}).rendering_problem == "line 7"
    assert Progress.of({"status": {flag: "failed"}}).rendering_problem


def test_partitions():
    disks = ("/dev/sda", "/dev/nvme0n1", "/dev/mmcblk0", "/dev/disk/by-id/wwn-0x5")
    assert [partition(disk, 3) for disk in disks] == [
        "/dev/sda3",
        "/dev/nvme0n1p3",
        "/dev/mmcblk0p3",
        "/dev/disk/by-id/wwn-0x5-part3",
    ]
