"""Runs a host's systemd under runc."""

import json
import subprocess
import sys
from glob import glob
from pathlib import Path

from . import network
from .settings import CHECKOUT, FILES, GO_ENVIRONMENT, LAB_DIR
from .system import is_locked, run, wait_until, write

RUNC_ROOT = LAB_DIR / "runc"
RUNC = ("runc", "--root", RUNC_ROOT)
# No SYS_MODULE, SYS_TIME, SYS_RAWIO or SYS_RESOURCE: they would act on this machine.
CAPABILITIES = (
    "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP NET_BIND_SERVICE NET_ADMIN "
    "NET_RAW IPC_LOCK SYS_CHROOT SYS_PTRACE SYS_ADMIN SYS_BOOT SYS_NICE MKNOD AUDIT_WRITE SETFCAP"
)


def name(number: int) -> str:
    return f"nodeyard-lab-{number}"


def configure(number: int, home: Path) -> None:
    spec = json.loads((FILES / "container.json").read_text())
    spec["hostname"] = home.name
    spec["process"]["env"] += GO_ENVIRONMENT
    capabilities = [f"CAP_{capability}" for capability in CAPABILITIES.split()]
    spec["process"]["capabilities"] = dict.fromkeys(("bounding", "effective", "permitted"), capabilities)
    spec["mounts"].append(
        {"destination": "/var", "type": "bind", "source": str(home / "var"), "options": ["bind"]}
    )
    spec["linux"]["cgroupsPath"] = name(number)  # relative: it nests under the caller's own cgroup
    spec["linux"]["namespaces"].append({"type": "network", "path": f"/run/netns/{network.namespace(number)}"})
    write(home / "config.json", json.dumps(spec))


def is_running(number: int) -> bool:
    result = run(*RUNC, "state", name(number), check=False)
    return result.returncode == 0 and json.loads(result.stdout)["status"] == "running"


def start(number: int, home: Path) -> None:
    supervise = ["sh", str(FILES / "supervise.sh"), str(RUNC_ROOT), str(home), name(number)]
    after_reboot = [sys.executable, "-m", "tests.lab", "on", str(number)]
    with (home / "console.log").open("a") as log:
        # Detached, so that Ctrl-C in a test run leaves the clean-up to the lab.
        subprocess.run(
            ["setsid", "--fork", *supervise, *after_reboot],
            cwd=CHECKOUT,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            check=True,
        )
    wait_until(lambda: is_running(number), f"{home.name} to start (see {home}/console.log)", 60, 0.05)


def stop(number: int, home: Path) -> None:
    """Kill every process of the host at once, and clear what runc leaves if it was itself killed."""

    def has_ended() -> bool:
        run(*RUNC, "kill", name(number), "KILL", check=False)
        return not is_locked(home / "running.lock")

    wait_until(has_ended, f"{home.name} to stop", 60, 0.05)
    run(*RUNC, "delete", "--force", name(number), check=False)
    for depth in range(4):
        # Unlike Path.glob, this ignores the groups that other hosts remove meanwhile.
        for group in glob("/sys/fs/cgroup/" + "*/" * depth + name(number)):  # noqa: PTH207
            run("find", group, "-depth", "-type", "d", "-delete", check=False)
