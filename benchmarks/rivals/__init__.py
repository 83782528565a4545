"""The same join by other means. Each function gives the commands that do it, to be started at once."""

import shlex
import subprocess
import sys
import venv
from pathlib import Path

from benchmarks.stage import Stage
from provisioning.remote import paths
from provisioning.scripts import unit_file
from tests.lab import Host
from tests.lab.releases import binaries
from tests.lab.settings import DEFAULT_KUBERNETES, LAB_DIR
from tests.lab.system import build_once

HERE = Path(__file__).parent
PYINFRA = "pyinfra>=3.5,<4"  # in an environment of its own, since it wants another paramiko

Commands = list[list[str]]


def _known_hosts(stage: Stage, hosts: list[Host]) -> Path:
    path = stage.folder / "known_hosts"
    path.write_text(
        "".join(f"{one.address} {one.host_key}\n" for one in (stage.cluster.control_plane, *hosts))
    )
    return path


def _join_command(stage: Stage) -> str:
    return stage.cluster.control_plane.sh("kubeadm token create --ttl 15m --print-join-command").strip()


def bare_ssh(stage: Stage, hosts: list[Host]) -> Commands:
    """The floor: the hosts are made fit, and the token is made and signed, before the clock starts."""
    join = _join_command(stage)
    for host in hosts:
        host.sh("sysctl -qw net.ipv4.ip_forward=1")
    ssh = _ssh(stage, hosts)
    return [[*ssh, host.address, f"sudo {join}"] for host in hosts]


def _ssh(stage: Stage, hosts: list[Host]) -> list[str]:
    login = ["-l", stage.lab.username, "-i", str(stage.lab.key_path)]
    return ["ssh", "-F", "none", *login, "-o", f"UserKnownHostsFile={_known_hosts(stage, hosts)}"]


def tar_and_ssh(stage: Stage, host: Host, port: int) -> Commands:
    """Through a link on a loopback port. The kubelet's unit is on the host before the clock starts."""
    host.sh("sysctl -qw net.ipv4.ip_forward=1")
    for path, name in ((paths.KUBELET_UNIT, "kubelet.service"), (paths.KUBELET_DROP_IN, "10-kubeadm.conf")):
        host.write(path, unit_file(name, kubelet="/usr/bin/kubelet"))
    host.sh("systemctl daemon-reload")
    tar = ["tar", "czhf", "-", "-C", str(binaries(DEFAULT_KUBERNETES)), "kubeadm", "kubelet"]
    ssh = [*_ssh(stage, [host]), "-o", f"HostKeyAlias={host.address}", "-p", str(port), "127.0.0.1"]
    on_host = f"sudo tar xzf - -C /usr/bin && sudo {_join_command(stage)}"
    return [["sh", "-c", f"{shlex.join(tar)} | {shlex.join([*ssh, on_host])}"]]


def ansible(stage: Stage, hosts: list[Host]) -> Commands:
    inventory = stage.folder / "hosts.ini"
    lines = [f"control_plane ansible_host={stage.cluster.control_plane.address}", "[workers]"]
    inventory.write_text("\n".join([*lines, *(f"{one.name} ansible_host={one.address}" for one in hosts)]))
    settings = {
        "PIPELINING": "true",
        "FORKS": "25",
        "SSH_RETRIES": "5",  # the control plane's sshd turns some away when 25 tasks are delegated to it
        "HOME": stage.folder / "ansible",
        "PYTHON_INTERPRETER": "/usr/bin/python3",
        "SSH_ARGS": "-F none -o ControlMaster=auto -o ControlPersist=5s "
        f"-o UserKnownHostsFile={_known_hosts(stage, hosts)}",
    }
    playbook = [
        str(Path(sys.executable).with_name("ansible-playbook")),
        str(HERE / "join.yaml"),
        "-i",
        str(inventory),
    ]
    login = ["--user", stage.lab.username, "--private-key", str(stage.lab.key_path)]
    return [["env", *(f"ANSIBLE_{name}={value}" for name, value in settings.items()), *playbook, *login]]


def pyinfra(stage: Stage, hosts: list[Host]) -> Commands:
    def install(folder: Path) -> None:
        venv.create(folder / "venv", with_pip=True)
        subprocess.run([folder / "venv/bin/python", "-m", "pip", "install", "--quiet", PYINFRA], check=True)

    python = build_once(LAB_DIR / "pyinfra", install) / "venv/bin/python"
    (deploy := stage.folder / "deploy.py").write_text((HERE / "join.pyinfra").read_text())
    login = ["--user", stage.lab.username, "--key", str(stage.lab.key_path), "--sudo"]
    login += ["--data", f"ssh_known_hosts_file={_known_hosts(stage, hosts)}"]
    inventory = ",".join(host.address for host in hosts)
    run = [str(python), "-m", "pyinfra", "--yes", *login, inventory, str(deploy)]
    return [["env", f"JOIN_COMMAND={_join_command(stage)}", *run]]


def start(commands: Commands) -> list["subprocess.Popen[bytes]"]:
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return [subprocess.Popen(command, **streams) for command in commands]  # type: ignore[call-overload]


def finish(processes: list["subprocess.Popen[bytes]"]) -> None:
    for process in processes:
        output, _ = process.communicate()
        if process.returncode:
            raise RuntimeError(output.decode(errors="replace")[-3000:])
