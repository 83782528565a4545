"""The entry point for tests: hosts and clusters that last as long as a `with` block."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from . import claims, network
from .bare_metal import Drive, Server
from .cluster import Cluster
from .host import Host
from .images import control_plane_archive, pause_archive
from .machine import Machine
from .releases import binaries
from .rootfs import client_key, rootfs
from .settings import DEFAULT_KUBERNETES, KEY_PATH, USERNAME, why_unavailable
from .system import LabError


def _require_lab() -> None:
    if reason := why_unavailable():
        raise LabError(reason)


def build(*versions: str) -> None:
    """Build whatever hosts and clusters of these Kubernetes versions still lack."""
    _require_lab()
    client_key()
    rootfs()
    pause_archive()
    for version in versions or (DEFAULT_KUBERNETES,):
        binaries(version)
        control_plane_archive(version)


class Lab:
    username = USERNAME
    key_path = KEY_PATH
    gateway = network.GATEWAY

    def __enter__(self) -> "Lab":
        _require_lab()
        client_key()
        claims.reap()
        self._hosts: list[Host] = []
        self._bridge = claims.hold_bridge()
        return self

    def __exit__(self, *exception: object) -> None:
        with ExitStack() as stack:  # one failure must not leave the other hosts running
            stack.callback(claims.release_bridge, self._bridge)
            for host in self._hosts:
                stack.callback(host.remove)

    @property
    def private_key(self) -> str:
        return self.key_path.read_text()

    def host(self, kubernetes: str | None = DEFAULT_KUBERNETES, minimal: bool = False) -> Host:
        """Boot a new host. With `kubernetes=None` it is bare; `minimal` is bare without Python or curl."""
        host = claims.claim()
        self._hosts.append(host)
        host.install(None if minimal else kubernetes, minimal)
        host.power_on()
        return host

    def hosts(
        self, count: int, kubernetes: str | None = DEFAULT_KUBERNETES, minimal: bool = False
    ) -> list[Host]:
        with ThreadPoolExecutor(max_workers=8) as pool:
            hosts = pool.map(lambda _: self.host(kubernetes, minimal), range(count))
            return sorted(hosts, key=lambda host: host.number)

    def machine(self, selinux: bool = False) -> Machine:
        """Boot a virtual machine. Call this from the main thread, since QEMU ends with its parent thread."""
        machine = claims.claim(Machine)
        assert isinstance(machine, Machine)
        self._hosts.append(machine)
        machine.selinux = selinux
        machine.install_disks()
        machine.power_on()
        return machine

    def server(self, disks: Sequence[Drive], *, uefi: bool, cabled: tuple[bool, bool]) -> Server:
        """Add a virtual machine with empty disks, two network ports and a BMC. It is powered off."""
        server = claims.claim(Server)
        assert isinstance(server, Server)
        self._hosts.append(server)
        server.assemble(disks, uefi, cabled)
        return server

    def cluster(self, version: str = DEFAULT_KUBERNETES, cloud_provider: str | None = None) -> Cluster:
        """Run `kubeadm init` on a new host."""
        return Cluster.create(self.host(version), version, cloud_provider)

    def spare_address(self) -> str:
        """An address for a virtual IP, which nobody else gets until the block ends."""
        never_booted = claims.claim()
        self._hosts.insert(0, never_booted)  # freed last, after any host that holds the address
        network.forget(never_booted.number)
        return never_booted.address

    def keep(self) -> None:
        """Let the hosts made so far outlive the block and the process, until the `down` command."""
        for host in self._hosts:
            claims.keep(host)
        self._hosts.clear()
