#!/usr/libexec/lab-interpreter
"""A stand-in for YurtHub v1.7.0 or v1.6.1 on a lab host, in one file because a release holds one program.

It starts, fails and proxies as the real hub does, but caches nothing. docs/lab.md lists the differences.
"""

import argparse
import base64
import http.client
import json
import re
import signal
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

VERSION = "v1.7.0"  # whoever serves this file puts its own here
IS_OLDER = VERSION < "v1.7"
KUBELET_CONF = Path("/etc/kubernetes/kubelet.conf")
CA = Path("/etc/kubernetes/pki/ca.crt")
KUBELET_PEM = Path("/var/lib/kubelet/pki/kubelet-client-current.pem")
SERVING_PEM = Path("/var/lib/yurthub/pki/yurthub-server-current.pem")
OWN_CA, OWN_PEM = SERVING_PEM.with_name("ca.crt"), SERVING_PEM.with_name("yurthub-current.pem")
CACHE = Path("/etc/kubernetes/cache")
BREAK_PROXY = Path("/run/yurthub-stand-in/break-proxy")
DUMMY_NAME, DUMMY_IP = "hub-dummy0", "169.254.2.1"
PROXY_PORT, HEALTH_PORT, POD_PORT = 10261, 10267, 10268
DNS_NAMES = ("kubernetes", *(f"kubernetes.default{end}" for end in ("", ".svc", ".svc.cluster.local")))
CSRS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
HOP_HEADERS = {"connection", "content-length", "host", "keep-alive", "transfer-encoding"}
NETWORK_ERRORS = (OSError, http.client.HTTPException)

Object = dict[str, Any]


def fatal(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(255)


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="yurthub", allow_abbrev=False)
    parser.set_defaults(node_ip="")
    for name in ("node-name", "nodepool-name", "server-addr", *["node-ip"] * (not IS_OLDER)):
        parser.add_argument(f"--{name}", default="")
    for name in ("bootstrap-mode", "bootstrap-file", "discovery-token-ca-cert-hash"):
        parser.add_argument(f"--{name}", default="")
    parser.add_argument("--bind-address", default="127.0.0.1")
    parser.add_argument("--working-mode", default="edge")
    parser.add_argument("--namespace", default="kube-system")
    parser.add_argument("--v", "-v", type=int)
    parser.add_argument(
        "--enable-dummy-if", nargs="?", choices=("true", "false"), const="true", default="true"
    )
    parser.add_argument("--version", action="store_true")
    flags, unknown = parser.parse_known_args()
    if unknown:
        print(f"Error: unknown flag: {unknown[0].partition('=')[0]}", file=sys.stderr)
        sys.exit(2)
    if flags.version:
        print(f'yurthub: projectinfo.Info{{GitVersion:"{VERSION}", GitCommit:"stand-in"}}')
        sys.exit(0)
    requirements = {
        "node name is empty": flags.node_name,
        "server-address is empty": flags.server_addr,
        f"working mode {flags.working_mode} is not supported": flags.working_mode in ("edge", "cloud"),
        "bootstrap token and bootstrap file are empty, one of them must be set": (
            flags.bootstrap_mode == "kubeletcertificate" or flags.bootstrap_file
        ),
        "node-pool-name is empty": flags.nodepool_name or IS_OLDER,
        "only https scheme is supported for server address": flags.server_addr.startswith("https://"),
    }
    for complaint, is_met in requirements.items():
        if not is_met:
            fatal(f"validate options: {complaint}")
    return flags


def require(*paths: Path) -> None:
    for path in paths:
        if not path.exists():
            fatal(f"complete yurthub configuration error, {path} doesn't exist")


def output(*argv: str, input: bytes | None = None) -> bytes:
    return subprocess.run(argv, input=input, capture_output=True, check=True).stdout


class Hub:
    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags = flags
        self.server = urlsplit(flags.server_addr.split(",")[0]).netloc
        self.is_edge = flags.working_mode == "edge"
        self.uses_dummy = flags.enable_dummy_if == "true"
        self.pod_address = DUMMY_IP if self.uses_dummy else "127.0.0.1"
        self.not_ready = "yurt-hub-cfg configmap is not synced"
        self.deadline = time.monotonic() + 240
        self.headers = {"Content-Type": "application/json"}

    def sign_in(self) -> None:
        SERVING_PEM.parent.mkdir(parents=True, exist_ok=True)
        if self.flags.bootstrap_mode == "kubeletcertificate":
            require(KUBELET_CONF, CA, KUBELET_PEM)
            self.trust(CA)
            self.tls.load_cert_chain(KUBELET_PEM)
            return
        if not OWN_PEM.exists():
            self.bootstrap(Path(self.flags.bootstrap_file))
        self.trust(OWN_CA)
        self.tls.load_cert_chain(OWN_PEM)

    def trust(self, ca: Path) -> None:
        self.tls = ssl.create_default_context(cafile=ca)
        self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go does not ask this much either

    def bootstrap(self, kubeconfig: Path) -> None:
        require(kubeconfig)
        given = dict(re.findall(r"([\w-]+): (\S+)", kubeconfig.read_text()))
        OWN_CA.write_bytes(base64.b64decode(given["certificate-authority-data"]))
        self.trust(OWN_CA)
        self.headers["Authorization"] = f"Bearer {given['token']}"
        self.obtain(OWN_PEM, "kube-apiserver-client", "client auth", "/O=openyurt:yurthub")
        del self.headers["Authorization"]

    def connect(self, timeout: float | None = None) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self.server, context=self.tls, timeout=timeout)

    def api(self, path: str, method: str = "GET", body: Object | None = None) -> Object | None:
        """A request of the hub's own; None, with the reason logged, if it fails."""
        try:
            with closing(self.connect(timeout=10)) as connection:
                connection.request(method, path, json.dumps(body) if body else None, self.headers)
                response = connection.getresponse()
                if response.status < 300:
                    return dict(json.load(response))
                print(f"{path}: {response.read().decode().strip()}", file=sys.stderr)
        except NETWORK_ERRORS as error:
            print(f"{path}: {error}", file=sys.stderr)
        return None

    def patiently(self, attempt: Callable[[], Any]) -> Any:
        while not (result := attempt()):
            if time.monotonic() > self.deadline:
                fatal("hub certificates preparation failed")
            time.sleep(0.5)
        return result

    def obtain_serving_certificate(self) -> None:
        service = self.patiently(lambda: self.api("/api/v1/namespaces/default/services/kubernetes"))
        own = (
            self.flags.bind_address,
            "127.0.0.1",
            *([] if IS_OLDER else [self.flags.node_ip or default_ip()]),
        )
        # The dummy address is asked for even when the interface is switched off.
        ips = dict.fromkeys((service["spec"]["clusterIP"], DUMMY_IP, *own))
        names = ",".join([*(f"DNS:{name}" for name in DNS_NAMES), *(f"IP:{ip}" for ip in ips)])
        self.obtain(SERVING_PEM, "kubelet-serving", "server auth", "", "-addext", f"subjectAltName={names}")

    def obtain(self, pem: Path, signer: str, usage: str, more_groups: str, *options: str) -> None:
        key = output("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout")
        subject = f"{more_groups}/O=system:nodes/CN=system:node:{self.flags.node_name}"
        asked = output("openssl", "req", "-new", "-key", "/dev/stdin", "-subj", subject, *options, input=key)
        spec = {
            "request": base64.b64encode(asked).decode(),
            "signerName": f"kubernetes.io/{signer}",
            "usages": ["key encipherment", "digital signature", usage],
        }
        request = {"metadata": {"generateName": "csr-"}, "spec": spec}
        path = f"{CSRS}/{self.patiently(lambda: self.api(CSRS, 'POST', request))['metadata']['name']}"
        issued = self.patiently(lambda: (self.api(path) or {}).get("status", {}).get("certificate"))
        dated = pem.with_name(pem.name.replace("current", time.strftime("%Y-%m-%d-%H-%M-%S")))
        dated.touch(0o600)
        dated.write_bytes(base64.b64decode(issued) + key)
        pem.unlink(missing_ok=True)
        pem.symlink_to(dated)

    def become_ready(self) -> None:
        """Like the real hub's informers: once they have synced, the hub stays ready whatever happens."""
        while not self.can_list(f"/api/v1/namespaces/{self.flags.namespace}/configmaps"):
            time.sleep(1)
        self.not_ready = "resources needed by filters are not synced"
        while not self.can_list(f"/apis/apps.openyurt.io/v1beta{1 if IS_OLDER else 2}/nodepools"):
            time.sleep(1)
        self.not_ready = ""

    def can_list(self, path: str) -> bool:
        return self.api(f"{path}?limit=1") is not None

    def heartbeat(self) -> None:
        """An edge hub renews the node's Lease itself, even while the kubelet is stopped."""
        path = f"{LEASES}/{self.flags.node_name}"
        while True:
            if lease := self.api(path):
                lease["spec"]["renewTime"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
                self.api(path, "PUT", lease)
            time.sleep(10)

    def filter_for(self, path: str) -> Callable[[Object], None] | None:
        """What to change in the objects that the kubelet lists or watches at this path."""
        edge_filters = {"/api/v1/pods": self.rewrite_pod} if self.is_edge else {}
        return {"/api/v1/services": self.rewrite_service, **edge_filters}.get(urlsplit(path).path)

    def rewrite_service(self, service: Object) -> None:
        """The kubelet takes KUBERNETES_SERVICE_HOST and _PORT from this Service."""
        if (service["metadata"].get("namespace"), service["metadata"].get("name")) == (
            "default",
            "kubernetes",
        ):
            service["spec"].update(clusterIP=self.pod_address, clusterIPs=[self.pod_address])
            for port in service["spec"]["ports"]:
                if port.get("name") == "https":
                    port["port"] = POD_PORT

    def rewrite_pod(self, pod: Object) -> None:
        """Override the two variables where a container sets them itself."""
        values = {"KUBERNETES_SERVICE_HOST": self.pod_address, "KUBERNETES_SERVICE_PORT": str(POD_PORT)}
        for container in pod.get("spec", {}).get("containers") or []:
            for variable in container.get("env", []):
                if variable["name"] in values:
                    variable["value"] = values[variable["name"]]


def default_ip() -> str:
    device = json.loads(output("ip", "-json", "route", "show", "default"))[0]["dev"]
    return str(json.loads(output("ip", "-json", "-4", "address", "show", device))[0]["addr_info"][0]["local"])


def add_dummy_interface() -> None:
    try:
        if not Path("/sys/class/net", DUMMY_NAME).exists():
            output("ip", "link", "add", DUMMY_NAME, "type", "dummy")
        output("ip", "address", "replace", f"{DUMMY_IP}/32", "dev", DUMMY_NAME)
    except subprocess.CalledProcessError:
        fatal(
            "complete yurthub configuration error, could not create network manager, operation not supported"
        )


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    hub: Hub

    def answer(self, status: int, content: str | bytes, content_type: str = "text/plain") -> None:
        body = content.encode() if isinstance(content, str) else content
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Health(Handler):
    def do_GET(self) -> None:
        if self.path not in ("/v1/healthz", "/v1/readyz"):
            self.answer(404, "404 page not found\n")
        elif self.path == "/v1/readyz" and self.hub.not_ready:
            self.answer(500, f"{self.hub.not_ready}\n")
        else:
            self.answer(200, "OK")


class Proxy(Handler):
    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.hub.not_ready or BREAK_PROXY.exists():
            self.answer(503, f"{self.hub.not_ready or 'the proxy is broken on purpose'}\n")
            return
        headers = {
            name.lower(): value for name, value in self.headers.items() if name.lower() not in HOP_HEADERS
        }
        is_kubelet = headers.get("user-agent", "").startswith("kubelet/")
        if is_kubelet and self.hub.is_edge and self.command == "PUT" and self.path.startswith(LEASES):
            self.answer(200, body, headers["content-type"])  # the hub's own heartbeat stands for it
            return
        rewrite = self.hub.filter_for(self.path) if is_kubelet and self.command == "GET" else None
        if rewrite:  # the kubelet prefers protobuf, but decodes whatever comes
            headers.update({"accept": "application/json", "accept-encoding": "identity"})
        with closing(self.hub.connect()) as upstream:
            try:
                upstream.request(self.command, self.path, body or None, headers)
                response = upstream.getresponse()
            except NETWORK_ERRORS as error:
                self.answer(502, f"{error}\n")
                return
            if rewrite and response.status == 200:
                self.relay(response, (rewritten(line, rewrite) for line in response))
            else:
                self.relay(response, iter(response.read1, b""))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    def relay(self, response: http.client.HTTPResponse, chunks: Iterator[bytes]) -> None:
        """Pass each piece on as it comes, so that watches stream."""
        try:
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in HOP_HEADERS:
                    self.send_header(name, value)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for chunk in chunks:
                if BREAK_PROXY.exists():
                    raise ConnectionAbortedError
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
        except (*NETWORK_ERRORS, json.JSONDecodeError):
            self.close_connection = True


def rewritten(line: bytes, rewrite: Callable[[Object], None]) -> bytes:
    """A line of the API server's JSON is a whole list, or one event of a watch."""
    document = json.loads(line)
    for item in [document["object"]] if "object" in document else document.get("items") or []:
        rewrite(item)
    return json.dumps(document).encode() + b"\n"


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # a starting kubelet opens many connections at once


def main() -> None:
    hub = Handler.hub = Hub(parse_flags())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # a pod's first process has no default for it
    hub.sign_in()
    CACHE.mkdir(exist_ok=True)  # the real hub makes it in cloud mode too
    if not SERVING_PEM.exists():
        hub.obtain_serving_certificate()
    if hub.uses_dummy:
        add_dummy_interface()
    proxy, health = (
        Server(("127.0.0.1", PROXY_PORT), Proxy),
        Server((hub.flags.bind_address, HEALTH_PORT), Health),
    )
    for task in (hub.become_ready, proxy.serve_forever, *([hub.heartbeat] if hub.is_edge else [])):
        threading.Thread(target=task, daemon=True).start()
    health.serve_forever()


if __name__ == "__main__":
    main()
