import pytest

from provisioning.state.objects import CORDON_REASON, cordon_reason
from provisioning.steps.patching import updates
from provisioning.steps.ssh_keys import authorized_keys

OLD, NEW = "ssh-ed25519 AAAAold+/=", "ssh-ed25519 AAAAnew"
OTHERS = f"# {OLD} commented out\nssh-ed25519 AAAAold+/=longer x\nssh-rsa BBBB replaces {OLD}\n"
DNF = """
kernel-core.x86_64                      5.14.0-503.el9        baseos
a-package-with-a-name-that-is-long.noarch
                                        2:1.0-2.el9           appstream
Obsoleting Packages
grub2-tools.x86_64                      1:2.06-92.el9         baseos
    grub2-tools.x86_64                  1:2.06-80.el9         @baseos
"""


@pytest.mark.parametrize("options", ["", 'from="192.0.2.1",command="echo \\"a b\\" #" ', "restrict,pty\t"])
@pytest.mark.parametrize("ending", ["", "\n", " a comment\r\n"])
def test_the_new_key_gets_the_old_keys_restrictions_and_other_lines_stay(options, ending):
    added = authorized_keys.with_key(f"{OTHERS}{options}{OLD}{ending}", NEW, like=OLD, comment="c")
    assert authorized_keys.has(added, OLD)
    assert authorized_keys.without_key(added, OLD) == f"{OTHERS}{options}{NEW} c\n"
    assert not authorized_keys.has(OTHERS, OLD)


def test_the_updates_that_dnf_lists():
    found = {"repositories": "baseos", "installed": "kernel-core.x86_64 5.14.0-427.el9\n", "dnf": DNF}
    assert updates.parse(found, None).updates == [
        ("kernel-core.x86_64", "5.14.0-427.el9", "5.14.0-503.el9"),
        ("a-package-with-a-name-that-is-long.noarch", "", "2:1.0-2.el9"),
    ]
    assert updates.parse(found, {"kernel-core.x86_64": "5.14.0-500.el9"}).updates == []


@pytest.mark.parametrize(("cordoned_at", "expected"), [("10:00", "disk"), ("09:00", "disk"), ("11:00", "")])
def test_a_reason_does_not_outlive_its_cordon(cordoned_at, expected):
    managers = [
        {"time": "10:00", "fieldsV1": {"f:metadata": {"f:annotations": {f"f:{CORDON_REASON}": {}}}}},
        {"time": cordoned_at, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}},
    ]
    metadata = {"annotations": {CORDON_REASON: "disk"}, "managedFields": managers}
    assert cordon_reason({"metadata": metadata, "spec": {"unschedulable": True}}) == expected
    assert cordon_reason({"metadata": metadata, "spec": {}}) == ""
