"""Common account and sshd configurations. With each, Nodeyard must be able to run a command as root."""

import ipaddress
import shutil
import subprocess
from itertools import count
from pathlib import Path

import pytest

from tests.lab import network
from tests.support.requirements import require

numbers = count()


def configure_sshd(host, *lines):
    host.write("/etc/ssh/sshd_config.d/test.conf", "\n".join(lines) + "\n")
    host.sh("systemctl restart ssh")


def log_in(yard, host, state="succeeded", node=None, **credential):
    name = f"login-{next(numbers)}"
    yard.api.add("credentials", name=name, **{"username": "ops"} | credential)
    yard.enter(host, name=name, credential=name, **node or {})
    params = {"script": f"id -u >/run/{name}; echo hello", "done_when": f"/run/{name}"}
    run = yard.api.run("shell", name, params=params, state=state)
    if state == "succeeded":
        assert host.read(f"/run/{name}") == b"0\n"
        assert yard.api.log(run["id"]) == "hello\nDone, and checked.\n"
        assert yard.api.get(f"nodes/{name}/")["facts"]["hostname"] == host.name
    yard.api.expect(204, "DELETE", f"nodes/{name}/")
    return run


@pytest.fixture
def host(hosts_only):
    return hosts_only.boot(kubernetes=None)


@pytest.mark.slow
def test_every_kind_of_key_with_a_passphrase_and_with_a_certificate(hosts_only, host, keygen):
    folder = keygen("-t", "ed25519", "-N", "", "-f", "ca")
    host.write("/etc/ssh/ca.pub", (folder / "ca.pub").read_text())
    configure_sshd(host, "TrustedUserCAKeys /etc/ssh/ca.pub")
    for kind, options in (("ed25519", ()), ("ecdsa", ("-b", "384")), ("rsa", ("-b", "2048", "-m", "PEM"))):
        keygen("-t", kind, *options, "-N", "open sesame", "-f", kind)
        keygen("-s", "ca", "-I", "test", "-n", "ops", f"{kind}.pub")
        key = {"private_key": (folder / kind).read_text(), "passphrase": "open sesame"}

        host.write("/home/ops/.ssh/authorized_keys", "")
        log_in(hosts_only, host, certificate=(folder / f"{kind}-cert.pub").read_text(), **key)
        host.write("/home/ops/.ssh/authorized_keys", (folder / f"{kind}.pub").read_text())
        log_in(hosts_only, host, **key)


def test_a_host_key_of_any_type_can_be_given(hosts_only, host):
    host.sh("ssh-keygen -A; systemctl restart ssh")
    for kind in ("rsa", "ecdsa", "ed25519"):
        node = {"host_key": host.read(f"/etc/ssh/ssh_host_{kind}_key.pub").decode()}
        log_in(hosts_only, host, node=node, private_key=hosts_only.lab.private_key)


@pytest.mark.slow
def test_passwords_for_the_login_and_for_sudo(hosts_only, host):
    password, key = " it's $(a) pass;word ", hosts_only.lab.private_key
    host.sh("chpasswd", input=f"ops:{password}\n")
    log_in(hosts_only, host, password=password)  # sudo does not ask

    host.write("/etc/sudoers.d/ops", "ops ALL=(ALL) ALL\n", 0o440)
    log_in(hosts_only, host, private_key=key, sudo_password=password)
    configure_sshd(host, "PasswordAuthentication no", "KbdInteractiveAuthentication yes")
    log_in(hosts_only, host, password=password)

    assert "a password is required" in log_in(hosts_only, host, "failed", private_key=key)["error"]
    wrong = log_in(hosts_only, host, "failed", private_key=key, sudo_password="not this one")
    assert ("the sudo password is wrong" in wrong["error"], len(wrong["steps"][0]["attempts"])) == (True, 1)
    assert "refused the credential" in log_in(hosts_only, host, "failed", password="not this one")["error"]
    assert password.strip() not in host.sh("journalctl --no-pager") + "".join(hosts_only.api.answers)


def test_root_without_sudo(hosts_only, host):
    host.sh("rm /usr/bin/sudo; mkdir -p /root/.ssh; cp /home/ops/.ssh/authorized_keys /root/.ssh/")
    log_in(hosts_only, host, username="root", private_key=hosts_only.lab.private_key)


def test_sudo_that_wants_a_terminal_gets_its_remedy(hosts_only, host):
    host.write("/etc/sudoers.d/tty", "Defaults requiretty\n", 0o440)
    run = log_in(hosts_only, host, "failed", private_key=hosts_only.lab.private_key)
    assert "Defaults:ops !requiretty" in run["error"]


def test_a_banner_and_a_noisy_profile(hosts_only, host):
    host.write("/etc/banner", "Authorized use only\n")
    host.write(
        "/home/ops/.bashrc", "seq 5000; printf 'no newline \\377'; echo running >&2; printf 'exited 0' >&2\n"
    )
    configure_sshd(host, "Banner /etc/banner")
    log_in(hosts_only, host, private_key=hosts_only.lab.private_key)


@pytest.mark.parametrize("shell", ["dash", "tcsh"])
def test_a_login_shell_that_is_not_bash(hosts_only, host, shell):
    require(not shutil.which(shell) and f"{shell} is not installed")
    host.write(f"/usr/local/bin/{shell}", Path(shutil.which(shell)).read_bytes(), 0o755)
    host.sh(f"usermod --shell /usr/local/bin/{shell} ops")
    log_in(hosts_only, host, private_key=hosts_only.lab.private_key)


def test_another_port_over_ipv6(hosts_only, host):
    number = int(host.address.rpartition(".")[2])
    local, remote = (str(ipaddress.ip_address(f"fd00:9:{number}::{end}")) for end in (1, 2))
    on_bridge = [f"{local}/64", "dev", network.BRIDGE]
    subprocess.run(["ip", "address", "add", *on_bridge, "nodad"], check=True)
    try:
        host.sh(f"ip address add {remote}/64 dev eth0 nodad")
        configure_sshd(host, f"ListenAddress [{remote}]:2222")
        log_in(
            hosts_only, host, node={"address": remote, "port": 2222}, private_key=hosts_only.lab.private_key
        )
    finally:
        subprocess.run(["ip", "address", "del", *on_bridge], check=True)
