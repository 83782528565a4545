import signal
import subprocess

import pytest

from tests.faults.site import Site
from tests.lab import wait_until
from tests.lab.machine import SSH_OPTIONS
from tests.lab.settings import KEY_PATH
from tests.support.yard import Yard

pytestmark = pytest.mark.timeout(1200)
KEYS = "/home/ops/.ssh/authorized_keys"
COLLEAGUE = "ssh-rsa AAAA colleague\n"


def accepts_old_key(host):
    login = [
        "ssh",
        "-F",
        "none",
        "-i",
        KEY_PATH,
        "-oBatchMode=yes",
        "-oIdentitiesOnly=yes",
        *SSH_OPTIONS,
        f"ops@{host.address}",
        "true",
    ]
    return subprocess.run(login, capture_output=True, check=False).returncode == 0


def failed_logins(host):
    """After three of these, sshd blocks the client's address."""
    return host.sh("journalctl --unit ssh").count("authenticating user")


@pytest.fixture
def site(tmp_path, lab):
    with Site(tmp_path, LEASE_SECONDS=3) as site:
        site.start()
        with Yard(site.api(), lab) as site.yard:
            yield site
            site.revive()


def test_no_kill_and_no_offline_host_locks_nodeyard_out(site):
    yard, api = site.yard, site.yard.api
    jump = yard.boot(kubernetes=None)
    api.add("jump-hosts", name="jump", address=jump.address, credential="lab")
    behind, offline = yard.host({"via": "jump"}, kubernetes=None), yard.host(kubernetes=None)
    jump.sh("rm /etc/sudoers.d/ops")
    old = behind.read(KEYS).decode()
    behind.write("/etc/ssh/keys/ops", f'{COLLEAGUE}from="{jump.address}" {old}')
    behind.write("/etc/ssh/sshd_config.d/keys.conf", "AuthorizedKeysFile /etc/ssh/keys/%u\n")
    behind.sh("systemctl reload ssh")
    offline.power_off()

    plan = api.run("rotate-ssh-key", params={"credential": "lab"}, plan=True)
    assert (len(plan["summary"]["destructive"]), plan["summary"]["deferred"]) == (2, [offline.name])
    points = (
        "generate-key.after",
        "authorize-key.after",
        "switch-key.before",
        "switch-key.after",
        "remove-old-key.after",
    )
    for point in points:
        site.arm(f"rotate-ssh-key.{point}", signal.SIGKILL)
    run, kills = site.see_through(api, api.start("rotate-ssh-key", from_plan=plan["id"]))

    assert [failed_logins(host) for host in (jump, behind)] == [0, 0]
    credential = api.get("credentials/lab/")
    new = f"{credential['public_key']} nodeyard-lab\n"
    assert (kills, f"offline: {offline.name}" in run["warnings"][0]) == (len(points), True)
    assert behind.read("/etc/ssh/keys/ops").decode() == f'{COLLEAGUE}from="{jump.address}" {new}'
    assert (jump.read(KEYS).decode(), jump.sh(f"stat -c %U {KEYS}"), accepts_old_key(jump)) == (
        new,
        "ops\n",
        False,
    )
    wait_until(lambda: failed_logins(jump) == 1, "sshd to log this test's own failed login")
    offline.power_on()
    api.run("probe", behind.name, offline.name)

    offline.write("/etc/ssh/more", old)
    command = "AuthorizedKeysCommand /bin/cat /etc/ssh/more\nAuthorizedKeysCommandUser root\n"
    offline.write("/etc/ssh/sshd_config.d/keys.conf", command)
    offline.sh("systemctl reload ssh")
    failed = api.run("rotate-ssh-key", params={"credential": "lab"}, state="failed")
    assert (failed["node"], "in no authorized_keys file" in failed["error"]) == (offline.name, True)
    offline.write("/etc/ssh/more", "")
    api.finish(api.steer(failed["id"], "resume"))
    assert (offline.read(KEYS).decode(), accepts_old_key(offline)) == (new, False)
    assert api.get("credentials/lab/") == credential | {"retiring_public_key": ""}

    offline.sh(f"chmod 666 {KEYS}")  # sshd then ignores the file, for either key
    assert "refused the credential" in api.run("rotate-ssh-key", offline.name, state="failed")["error"]
    assert api.get("credentials/lab/")["retiring_public_key"] == ""
    assert "PRIVATE KEY" not in "".join([*api.answers, site.output])
