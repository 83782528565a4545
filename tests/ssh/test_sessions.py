"""Many scripts through one root shell on a real sshd."""

import random

import paramiko
import pytest

from provisioning.engine.interruptions import Cancelled
from provisioning.errors import Unreachable
from provisioning.remote import facts, transfers
from provisioning.remote.shell import Result, Script, Shell
from provisioning.remote.spool import Spool, upload_path
from provisioning.remote.ssh import Connection, Login, Target
from tests.lab import wait_until
from tests.support.slow import cancelled_after, hurry


@pytest.fixture
def host(hosts_only):
    host = hosts_only.boot(kubernetes=None)
    host.write("/etc/ssh/sshd_config.d/test.conf", "MaxSessions 2\n")
    host.sh("systemctl restart ssh")
    return host


@pytest.fixture
def shell(hosts_only, host):
    login = Login("lab", hosts_only.lab.username, hosts_only.lab.private_key)
    connection = Connection(Target(host.name, host.address, 22, login, "", lambda _: None))
    yield Shell(connection)
    connection.close()


def run(shell, text, **options):
    return shell.run(Script("test", text), **options)


def test_scripts_share_a_session_and_nothing_else(shell, host):
    session = run(shell, "echo $$").output
    assert run(shell, "left=1; cd /etc; printf a; printf b >&2; exit 7") == Result(7, b"a", b"b")
    assert run(shell, "if").status == 2
    assert run(shell, 'cat; echo "${left:-gone} $PWD"').output == b"gone /home/ops\n"
    assert run(shell, "cat /proc/$$/cmdline; echo end").output.endswith(b"end\n")
    assert run(shell, "echo $$").output == session

    host.sh(f"kill {int(session)}")
    wait_until(lambda: shell._idle[0].has_ended, "the session to end")
    assert run(shell, "echo again").output == b"again\n"
    with pytest.raises(Unreachable):
        run(shell, "kill $$")


def test_input_that_a_script_leaves_is_never_run(shell, host):
    assert run(shell, "wc -c", data=[b"x" * 70_000] * 3).output == b"210000\n"
    for _ in range(4):
        assert run(shell, "exit 3", data=[b"15 \ntouch /run/ran\n"]).status == 3
    assert run(shell, "test -e /run/ran").status == 1


def test_a_silent_script_and_a_stalled_upload_can_be_ended(shell, monkeypatch):
    hurry(monkeypatch)
    with pytest.raises(Cancelled), cancelled_after(0):
        run(shell, "sleep 60")
    assert run(shell, "echo again").output == b"again\n"

    blocks = [b"x" * (1 << 20)] * 64
    with pytest.raises(Cancelled), cancelled_after(1) as supervisor:
        run(shell, "sleep 60", data=blocks)
    assert "The upload to" in supervisor.lines[0]

    shell = Shell(Connection(shell.connection.target))
    with pytest.raises(transfers.TooSlow, match=r"upload to .* was slower than 8 KiB/s"):
        run(shell, "sleep 60", data=blocks)
    assert not shell.connection.is_open


def test_an_upload_is_compressed_and_continues_where_it_was_cut(shell, host, monkeypatch):
    dice, sent, send = random.Random(0), [], paramiko.Channel.sendall
    blocks = [dice.randbytes(50_000).hex().encode() for _ in range(40)]
    content, spool = b"".join(blocks), Spool(shell, "run", 1)
    monkeypatch.setattr(
        paramiko.Channel, "sendall", lambda self, data: (sent.append(len(data)), send(self, data))
    )

    def cut_short():
        yield from blocks[:25]
        raise Cancelled

    with pytest.raises(Cancelled):
        spool.send(cut_short(), len(content), "file", 0, lambda: None)
    wait_until(lambda: not host.sh("pgrep -x gzip || true"), "the host to unpack what it got")
    offset = spool.uploaded("file")
    assert 0 < offset < len(content)
    spool.send(blocks, len(content), "file", offset, lambda: None)
    assert host.read(upload_path("file")) == content
    assert sum(sent) < 0.7 * len(content)


def test_a_program_is_asked_for_its_version_again_only_once_it_has_changed(shell, host):
    def install(version):
        host.write("/usr/bin/kubeadm", f"#!/bin/sh\necho >>/run/asked\necho {version}\nexit\n", 0o755)
        host.sh("truncate --size 20M /usr/bin/kubeadm")

    def look(earlier):
        known = earlier.versions_by_stamp if earlier else {}
        return facts.parse(shell.read(facts.script(known)), known)

    install("v1.32.3")
    seen = look(look(None))
    assert (seen.versions, host.read("/run/asked")) == ({"kubeadm": "v1.32.3"}, b"\n")
    install("v1.33.4")
    assert (seen := look(seen)).versions == {"kubeadm": "v1.33.4"}
    host.sh("rm /usr/bin/kubeadm")
    assert look(seen).versions == {}

    host.write("/usr/bin/kubeadm", "#!/bin/sh\ncat /run/wrapped\n", 0o755)
    for version in ("v1.32.3", "v1.33.4"):
        host.write("/run/wrapped", version)
        assert (seen := look(seen)).versions == {"kubeadm": version}
    host.sh("rm /usr/bin/kubeadm")


def read_facts(shell):
    return facts.parse(shell.read(facts.script({})), {})


def test_facts_have_each_file_byte_for_byte(shell, host):
    files = {
        "/etc/containers/registries.conf.d/empty.conf": b"",
        "/etc/containers/registries.conf.d/line\nbreak.conf": b"no line end",
        "/etc/containers/registries.conf.d/zeros.conf": b"\xff\r\n\0\0",
    }
    for path, content in files.items():
        host.write(path, content)
    found = read_facts(shell).files
    host.sh("rm -r /etc/containers")
    assert {path: found[path].encode(errors="surrogateescape") for path in files} == files
    assert found["/etc/machine-id"].encode() == host.read("/etc/machine-id")


def test_facts_show_a_unit_wherever_systemd_has_it(shell, host):
    unit = "[Service]\nExecStart=/bin/sleep infinity\n"
    host.write("/usr/local/lib/systemd/system/k3s.service", unit)
    host.write("/etc/systemd/system/cri-o.service", unit)
    host.write("/etc/systemd/system/yurthub.service", unit)
    host.write("/etc/systemd/system/etcd-member.service", "[Service]\nType=oneshot\nExecStart=/bin/false\n")
    host.sh("""cd /etc/systemd/system; ln -s cri-o.service crio.service; systemctl mask ufw
        systemctl start cri-o yurthub; systemctl start etcd-member || true
        rm yurthub.service etcd-member.service; systemctl daemon-reload""")
    units = read_facts(shell).units
    host.sh("systemctl stop cri-o yurthub; systemctl reset-failed")
    assert units["k3s"].exists
    assert units["crio"].active
    assert units["ufw"].is_masked
    assert (units["yurthub"].exists, units["yurthub"].active) == (False, True)
    assert (units["etcd-member"].exists, units["etcd-member"].failed) == (False, True)
    assert units["k3s-agent"] == facts.Unit()
