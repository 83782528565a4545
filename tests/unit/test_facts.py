import time

import pytest

from provisioning.remote import facts, sections
from provisioning.remote.declared_facts import UndeclaredFact
from provisioning.remote.facts import Mount, Unit
from tests.unit.hosts import host

RUNNING = """\
MainPID=7
NRestarts=2
ExecMainStartTimestamp=Thu 1970-01-01 00:01:40 UTC
EnvironmentFiles=/var/lib/kubelet/kubeadm-flags.env (ignore_errors=yes)
EnvironmentFiles=/etc/default/kubelet (ignore_errors=yes)
LoadState=loaded
ActiveState=active
UnitFileState=enabled
"""
MISSING = "NRestarts=0\nExecMainStartTimestamp=\nLoadState=not-found\nActiveState=inactive\nUnitFileState=\n"
FIB_TRIE = """\
Main:
  +-- 0.0.0.0/0 3 0 5
     |-- 127.0.0.1
        /32 host LOCAL
     |-- 192.0.2.0
        /24 link UNICAST
     |-- 192.0.2.7
        /32 host LOCAL
     |-- 192.0.2.255
        /32 link BROADCAST
"""
IF_INET6 = """\
00000000000000000000000000000001 01 80 10 80       lo
fe800000000000000000000000000007 02 40 20 80     eth0
20010db8000000000000000000000007 02 40 00 80     eth0
"""


def output(found):
    text = "".join(f"\n{sections.MARK} {title}\n{body}" for title, body in found.items())
    return text.encode(errors="surrogateescape")


def test_units():
    files = ("/var/lib/kubelet/kubeadm-flags.env", "/etc/default/kubelet")
    assert facts.parse_unit(RUNNING) == Unit(
        exists=True,
        active=True,
        stopped=False,
        enabled=True,
        started_at=100,
        restarts=2,
        main_pid=7,
        environment_files=files,
    )
    assert facts.parse_unit(MISSING) == facts.parse_unit("") == Unit()
    crashing = facts.parse_unit("LoadState=loaded\nActiveState=activating\nUnitFileState=enabled-runtime\n")
    assert crashing == Unit(exists=True, stopped=False)


def test_flags_in_both_spellings_and_the_last_wins():
    words = (
        "kubelet --kubeconfig=/a --node-ip 192.0.2.7 --labels=a=b --empty= --switch --kubeconfig=/b --last"
    )
    expected = {
        "kubeconfig": "/b",
        "node-ip": "192.0.2.7",
        "labels": "a=b",
        "empty": "",
        "switch": "",
        "last": "",
    }
    assert facts.parse_flags(words.split()) == expected
    assert facts.parse_flags([]) == {}


def test_addresses_are_the_hosts_own_and_each_is_there_once():
    assert facts.parse_addresses(FIB_TRIE * 2, IF_INET6) == ["192.0.2.7", "2001:db8::7"]


def test_mounts():
    mountinfo = "36 35 8:1 /a\\040b /mnt/c\\040d rw shared:1 master:2 - ext4 /dev/sda1 rw\n"
    mountinfo += "37 35 0:5 / /run rw - tmpfs  rw\n"
    expected = [Mount("/mnt/c d", "/a b", "ext4", "/dev/sda1"), Mount("/run", "/", "tmpfs", "")]
    assert facts.parse_mounts(mountinfo) == expected


def test_a_file_survives_byte_for_byte():
    files = {"file /a": "no line end", "file /b": "\udcff\r\n\n", "file /c d": ""}
    assert sections.split(b"a banner" + output(files)) == files


def test_a_whole_answer():
    files = {
        "/etc/os-release": 'NAME=x\nPRETTY_NAME="Debian \udcff"\n',
        "/etc/machine-id": "1234\n",
        "/proc/meminfo": "MemTotal:  2097152 kB\n",
        "/proc/swaps": "Filename Type Size Used Priority\n",
    }
    answer = {
        "system": f"edge-1 6.1.0 aarch64\n{int(time.time()) + 600}\n4\n",
        "files": "".join(f"{path}\0" for path in files),
        "contents": "".join(f"next={sections.MARK}\0{text}" for text in files.values()),
        "changed": "12.5 /usr/bin/kubelet\n",
        "programs": "/usr/bin/kubelet\n",
        "version kubeadm": "",
        "version kubelet": "Kubernetes v1.33.4\n",
        "units": f"Names=kubelet.service\n{RUNNING}\nNames=crio.service\n{MISSING}",
        "kubelet": "/usr/bin/kubelet\n--v=2\n",
        "addresses": FIB_TRIE,
        "sockets": " 0: 00000000:280A 00000000:0000 0A 0\n 1: 0100007F:0016 0100007F:9C40 01 0\n",
    }
    found = facts.parse(output(answer), {})
    assert found.summary() == {
        "hostname": "edge-1",
        "os": "Debian ?",
        "kernel": "6.1.0",
        "architecture": "arm64",
        "cpus": 4,
        "memory_mib": 2048,
        "machine_id": "1234",
        "boot_id": "",
        "addresses": ["192.0.2.7"],
        "kubeadm": "",
        "kubelet": "v1.33.4",
        "active_units": ["kubelet"],
    }
    assert 590 < found.clock_offset <= 600
    assert (found.listening, found.kubelet_flags, found.swap_is_on) == ({10250}, {"v": "2"}, False)
    assert (found.programs, found.changed_at) == ({"kubelet": "/usr/bin/kubelet"}, {"/usr/bin/kubelet": 12.5})
    assert [found.owns(address) for address in ("192.0.2.7", "192.0.2.8", "edge-1")] == [True, False, False]


def test_asking_about_a_fact_that_no_topic_declares_raises():
    found = host()
    assert (found.has("/usr/bin/kubeadm"), found.files.get("/etc/fstab"), "kubeadm" in found.programs) == (
        False,
        None,
        False,
    )
    with pytest.raises(UndeclaredFact, match="paths="):
        found.has("/etc/motd")
    with pytest.raises(UndeclaredFact, match="files="):
        found.files.get("/usr/bin/kubeadm")  # only its existence is read
    with pytest.raises(UndeclaredFact, match="programs="):
        found.programs.get("helm")
