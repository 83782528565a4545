"""One lab host. Nothing here uses SSH, so a test can inspect a host whose SSH it has broken."""

import os
import shlex
import socket
import subprocess
from pathlib import PurePath, PurePosixPath

from . import container, disk, network
from .add_ons import services_archive
from .images import control_plane_archive
from .settings import DEFAULT_KUBERNETES, HOSTS_DIR
from .system import LabError, locked, run, wait_until


class Host:
    def __init__(self, number: int, claim: int | None = None) -> None:
        """`claim` is the descriptor whose lock on the host's folder shows that its owner is alive."""
        self.number = number
        self.name = f"node{number}"
        self.address = network.address(number)
        self.mac = network.mac(number)
        self.home = HOSTS_DIR / self.name
        self._claim = claim
        self._removed = False

    def __repr__(self) -> str:
        return f"<Host {self.name} at {self.address}>"

    @property
    def host_key(self) -> str:
        """The public key that sshd is set up with, as `ssh-ed25519 AAAA...`."""
        return " ".join((self.home / "upper" / f"{disk.HOST_KEY}.pub").read_text().split()[:2])

    def sh(
        self, script: str, check: bool = True, input: str | bytes | None = None, timeout: float = 300
    ) -> str:
        """Run a script as root under `sh -e` and return its standard output, unstripped."""
        return self._run(script, check, input, timeout).stdout.decode(errors="replace")

    def read(self, path: str | PurePath) -> bytes:
        return self._run(f"cat {shlex.quote(str(path))}").stdout

    def write(self, path: str | PurePath, content: str | bytes, mode: int = 0o644) -> None:
        """Write a file, and make its folder if need be."""
        file, folder = shlex.quote(str(path)), shlex.quote(str(PurePosixPath(path).parent))
        self._run(f"mkdir -p {folder}; cat >{file}; chmod {mode:o} {file}", input=content)

    def exists(self, path: str | PurePath) -> bool:
        """A dangling link counts, since tests ask this to find what was left behind."""
        file = shlex.quote(str(path))
        return bool(self.sh(f"if [ -e {file} ] || [ -L {file} ]; then echo yes; fi"))

    def load_control_plane_images(self, version: str = DEFAULT_KUBERNETES) -> None:
        """Give containerd what kubeadm would pull for a control plane, etcd included."""
        self.load_images(control_plane_archive(version.removeprefix("v")).read_bytes())

    def load_service_images(self, version: str = DEFAULT_KUBERNETES) -> None:
        """Give containerd kube-proxy, CoreDNS and PYTHON_IMAGE."""
        self.load_images(services_archive(version.removeprefix("v")).read_bytes())

    def route_pods_to(self, *hosts: "Host") -> None:
        """Add routes to those hosts' pods, until this host's next boot."""
        routes = (f"{network.pod_range(one.number)} via {one.address}" for one in hosts if one is not self)
        self.sh("\n".join(f"ip route replace {route}" for route in routes))

    def load_images(self, archive: bytes) -> None:
        self.sh("ctr -n k8s.io images import -", input=archive)

    def _run(
        self, script: str, check: bool = True, input: str | bytes | None = None, timeout: float = 300
    ) -> subprocess.CompletedProcess[bytes]:
        self._refuse_if_removed()
        command = (*container.RUNC, "exec", container.name(self.number), "sh", "-ec", script)
        return run(*command, check=check, input=input, timeout=timeout, label=f"on {self.name}: {script}")

    def install(self, kubernetes: str | None, minimal: bool) -> None:
        disk.create(self.home, self.number, self.address, kubernetes, minimal)
        container.configure(self.number, self.home)

    def reinstall(self, kubernetes: str | None = DEFAULT_KUBERNETES) -> None:
        """Give it a new disk, and with that a new identity. It is left powered off."""
        self.power_off()
        disk.erase(self.home)
        self.install(kubernetes, minimal=False)

    def power_on(self) -> None:
        """Boot the host and wait until sshd answers. A running host is left alone."""
        self._refuse_if_removed()
        with locked(self.home / "power.lock"):
            if container.is_running(self.number):
                return
            self._cut_power()  # a host that shut itself down or was killed leaves its network behind
            disk.mount(self.home)
            network.plug(self.number)
            container.start(self.number, self.home)
        self.wait_for_ssh()

    def wait_for_ssh(self) -> None:
        wait_until(self._ssh_answers, f"sshd on {self.name} (see {self.home}/console.log)", interval=0.1)

    def _ssh_answers(self) -> bool:
        try:
            with socket.create_connection((self.address, 22), timeout=2) as connection:
                return connection.recv(4) == b"SSH-"
        except OSError:
            return False

    def power_off(self) -> None:
        """Cut the power: nothing shuts down, peers get no goodbye, and the disk stays."""
        self._refuse_if_removed()
        with locked(self.home / "power.lock"):
            self._cut_power()

    def _cut_power(self) -> None:
        network.unplug(self.number)  # first, or the kernel would close the host's connections politely
        container.stop(self.number, self.home)

    def remove(self) -> None:
        """Destroy the host and free its number. A second call does nothing."""
        if self._removed:
            return
        if self.home.exists():
            with locked(self.home / "power.lock"):
                self._cut_power()
                disk.destroy(self.home)
        self._removed = True
        if self._claim is not None:
            os.close(self._claim)

    def _refuse_if_removed(self) -> None:
        if self._removed:  # its number may be another host's by now
            raise LabError(f"{self.name} has been removed.")
