"""The real Tinkerbell, with a registry and a web server, on a lab host's network.

NODEYARD_TEST_TINKERBELL_PROGRAMS names a folder with tinkerbell, tink-agent, image2disk and writefile.
"""

import hashlib
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

from provisioning.tinkerbell import templates
from tests.lab import PAUSE_IMAGE, bare_metal, netboot, network, wait_until
from tests.lab.images import archive_of

PROGRAMS = os.environ.get("NODEYARD_TEST_TINKERBELL_PROGRAMS")
REGISTRY = "version: 0.1\nstorage: {filesystem: {rootdirectory: /var/srv/images}}\nhttp: {addr: ':5000'}\n"


class RealStack(ExitStack):
    def __init__(self, lab, stack, folder):
        super().__init__()
        self.lab, self.stack, self.folder = lab, stack, folder
        self.host = lab.host(kubernetes=None)
        self.callback(self.host.remove)
        self.namespace, address = network.namespace(self.host.number), self.host.address
        self.registry, self.web = f"{address}:5000", f"http://{address}:7173"
        self.metadata_url = f"http://{address}:7080"

    def start(self, *, discovers=False):
        """Tinkerbell discovers machines only where another DHCP server gives out the addresses."""
        self._fill_registry()
        self._serve_files()
        (kubeconfig := self.folder / "tinkerbell.kubeconfig").write_text(self.stack.admin_kubeconfig)
        flags = {
            "backend-kube-config": kubeconfig,
            "backend-kube-namespace": self.stack.namespace,
            "bind-address": self.host.address,
            "public-ipv4": self.host.address,
            "dhcp-bind-interface": "eth0",
            "dhcp-mode": "auto-proxy" if discovers else "reservation",
            "tink-server-auto-discovery-enabled": discovers,
            "tink-server-auto-discovery-namespace": self.stack.namespace,
            "ipxe-http-script-osie-url": self.web,
            "ipxe-http-script-extra-kernel-args": (
                f"quiet mitigations=off insecure_registries={self.registry}"
            ),
            "rufio-enable-inventory-collection": False,
            **{f"enable-{part}": False for part in ("secondstar", "ui", "crd-migrations")},
        }
        self._run(self.namespace, Path(PROGRAMS, "tinkerbell"), *(f"--{k}={v}" for k, v in flags.items()))
        wait_until(
            lambda: self.host.sh(f"curl -s {self.metadata_url}/healthcheck", check=False), "Tinkerbell"
        )
        if discovers:
            self._serve_dhcp()

    @property
    def settings(self):
        """For the stack in Nodeyard."""
        checksum = hashlib.sha512(netboot.disk_image().read_bytes()).hexdigest()
        image = {"image_url": f"{self.web}/debian.raw.zst", "image_checksum": checksum}
        return image | {"action_registry": f"{self.registry}/actions", "credential": "lab"}

    def bmc_of(self, server):
        login = {"bmc_username": bare_metal.BMC_USER, "bmc_password": bare_metal.BMC_PASSWORD}
        return login | {"bmc_address": "127.0.0.1", "bmc_port": server.start_bmc(self.namespace)}

    def _fill_registry(self):
        self.host.write("/var/srv/registry.yaml", REGISTRY)
        self.host.sh("systemd-run --unit=registry docker-registry serve /var/srv/registry.yaml")
        images = [netboot.python_image(templates.PYTHON)]
        for tag, name in ((templates.IMAGE2DISK, "image2disk"), (templates.WRITEFILE, "writefile")):
            images.append(([tag], f"/usr/bin/{name}", {f"usr/bin/{name}": Path(PROGRAMS, name).read_bytes()}))
        self.host.load_images(archive_of(images))
        copies = {f"actions/{tag.rpartition('/')[2]}": tag for (tag,), _, _ in images}
        copies |= {f"pause:{version}": PAUSE_IMAGE for version in ("3.8", "3.10")}
        for copy, tag in copies.items():
            self.host.sh(f"ctr -n k8s.io images push --plain-http {self.registry}/{copy} {tag}")

    def _serve_files(self):
        (served := self.folder / "served").mkdir()
        netboot.installer_system(Path(PROGRAMS, "tink-agent"), served)
        (served / "debian.raw.zst").symlink_to(netboot.disk_image())
        self._run(self.namespace, "python3", "-m", "http.server", "--directory", served, "7173")

    def _serve_dhcp(self):
        server, lease = self.lab.host(kubernetes=None), self.lab.spare_address()
        self.callback(server.remove)
        options = ("--no-daemon", "--conf-file=/dev/null", "--port=0", "--leasefile-ro", "--no-ping")
        leases = (f"--dhcp-range={lease},{lease}", f"--dhcp-option=option:router,{network.NO_ROUTER}")
        self._run(network.namespace(server.number), "dnsmasq", *options, *leases, "--dhcp-ignore-clid")

    def _run(self, namespace, *command):
        log = self.enter_context((self.folder / f"{Path(command[0]).name}.txt").open("w"))
        process = subprocess.Popen(
            [*bare_metal.DIES_WITH_US, "ip", "netns", "exec", namespace, *command],
            stdout=log,
            stderr=log,
            env={"HOME": str(self.folder), "PATH": os.environ["PATH"]},
        )
        self.callback(process.wait)
        self.callback(process.kill)
