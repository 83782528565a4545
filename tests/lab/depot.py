"""A host with a real image registry under a private CA, a real proxy that wants a login, and packages."""

from .host import Host
from .releases import NODE_PROGRAMS, binaries
from .settings import FILES
from .system import wait_until

PROXY_LOGIN = "site:pass-w0rd"
NAME = "depot.lab.invalid"  # only the depot itself resolves it
_NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
_REGISTRY = """\
version: 0.1
storage: {filesystem: {rootdirectory: /var/srv/images}}
http: {addr: ":443", tls: {certificate: /var/srv/tls.crt, key: /var/srv/tls.key}}
"""


class Depot:
    def __init__(self, host: Host) -> None:
        self.host, self.proxy = host, f"http://{host.address}:3128"
        host.write("/var/srv/registry.yaml", _REGISTRY)
        host.write("/var/srv/proxy.conf", f"Port 3128\nBasicAuth {PROXY_LOGIN.replace(':', ' ')}\n")
        names = f"subjectAltName=DNS:{NAME},IP:{host.address}"
        host.sh(
            f"cd /var/srv; echo 127.0.0.1 {NAME} >>/etc/hosts; "
            f"openssl req -x509 {_NEW_KEY} -subj /CN=depot-ca -addext keyUsage=keyCertSign "
            "-keyout ca.key -out ca.crt; "
            f"openssl req -x509 {_NEW_KEY} -subj /CN=depot -CA ca.crt -CAkey ca.key -addext {names} "
            "-addext basicConstraints=CA:FALSE -keyout tls.key -out tls.crt; "
            "systemd-run --unit=registry docker-registry serve /var/srv/registry.yaml; "
            "systemd-run --unit=proxy tinyproxy -d -c /var/srv/proxy.conf"
        )
        self.ca = host.sh("cat /var/srv/ca.crt")
        wait_until(lambda: host.sh(f"curl -sk https://{NAME}/v2/ || true"), "the registry")

    def push(self, image: str, repository_and_tag: str) -> None:
        """`image` is one that the depot's containerd has."""
        self.host.sh(
            f"ctr -n k8s.io images push --tlscacert /var/srv/ca.crt {NAME}/{repository_and_tag} {image}"
        )

    def offer(self, *packages: str) -> str:
        """Gives the line for a sources.list."""
        self.host.sh(f"packages='{' '.join(packages)}'\n{(FILES / 'repack.sh').read_text()}")
        self.host.sh("systemd-run --unit=packages python3 -m http.server --directory /var/srv/apt 80")
        return f"deb [trusted=yes] http://{NAME}/ ./\n"


def install_as_packages(host: Host, old: str, new: str) -> None:
    for name in NODE_PROGRAMS:
        host.write(f"/var/srv/new/{name}", (binaries(new) / name).read_bytes(), 0o755)
    host.sh(f"old={old} new={new}\n{(FILES / 'kubernetes-packages.sh').read_text()}")
