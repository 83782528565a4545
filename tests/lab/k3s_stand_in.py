#!/usr/libexec/lab-interpreter
"""A stand-in for k3s on a lab host, in one file because a release holds one program.

It has k3s's layout, settings, tokens and node passwords, around the host's containerd and a real kubelet.
docs/lab.md lists the differences.
"""

import argparse
import base64
import gzip
import hashlib
import http.client
import json
import os
import re
import secrets
import socket
import ssl
import subprocess
import sys
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

VERSION = "v1.33.4+k3s1"
KUBELET, KUBELET_SETTINGS = "/usr/libexec/lab/kubelet", "/opt/lab/kubelet.json"
SOCKET = "/run/k3s/containerd/containerd.sock"
CONFIG = Path("/etc/rancher/k3s/config.yaml")
PASSWORD = Path("/etc/rancher/node/password")
SERVER = Path("/var/lib/rancher/k3s/server")
SUPERVISOR_PORT = 9345  # k3s shares 6443 with the API server
BOOTSTRAP = r"[a-z0-9]{6}\.[a-z0-9]{16}"
SINGLE = ("server", "token", "token-file", "node-name", "node-ip", "data-dir")
LISTS = ("node-label", "node-taint", "kubelet-arg")


class TurnedAway(Exception):
    pass


def output(*argv, input=None):
    return subprocess.run([*map(str, argv)], input=input, capture_output=True, text=True, check=True).stdout


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_text(text)


def report_start():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.sendto(b"READY=1", os.environ.pop("NOTIFY_SOCKET"))


def read_settings(arguments):
    """A later key replaces an earlier one, `key+` appends, and the command line wins."""
    import yaml

    settings = {"server": os.environ.get("K3S_URL"), "token": os.environ.get("K3S_TOKEN")}
    for path in [CONFIG, *sorted(Path(f"{CONFIG}.d").glob("*.yaml"))]:
        for key, value in ((path.exists() and yaml.safe_load(path.read_text())) or {}).items():
            name = key.removesuffix("+")
            if name in LISTS:
                before = settings.get(name, []) if key.endswith("+") else []
                settings[name] = before + (value if isinstance(value, list) else [value])
            else:
                settings[name] = value
    parser = argparse.ArgumentParser()
    for name in (*SINGLE, *LISTS):
        parser.add_argument(f"--{name}", dest=name, action="append" if name in LISTS else "store")
    return settings | {name: value for name, value in vars(parser.parse_args(arguments)).items() if value}


class Agent:
    def __init__(self, settings):
        self.settings, self.name = settings, settings.get("node-name") or socket.gethostname()
        self.folder = Path(settings.get("data-dir", "/var/lib/rancher/k3s"), "agent")
        self.ca, self.key, self.certificate = (
            self.folder / name for name in ("server-ca.crt", "client-kubelet.key", "client-kubelet.crt")
        )
        token = (
            Path(settings["token-file"]).read_text().strip()
            if "token-file" in settings
            else settings["token"]
        )
        self.ca_hash, _, self.credentials = token[3:].rpartition("::")
        if not token.startswith("K10"):
            self.ca_hash, self.credentials = "", token if re.fullmatch(BOOTSTRAP, token) else f"node:{token}"

    def ask(self, tls, path, body=None, headers=()):
        server = urlsplit(self.settings["server"])
        socket.create_connection((server.hostname, server.port), 5).close()
        with closing(
            http.client.HTTPSConnection(server.hostname, SUPERVISOR_PORT, context=tls)
        ) as connection:
            connection.request("POST", path, body, dict(headers))
            response = connection.getresponse()
            text = response.read().decode()
        if response.status != 200:
            raise TurnedAway(f"{response.status} {text}")
        return text

    def fetch_certificates(self):
        """At every start, and nothing else starts until it has worked."""
        ca = self.ask(ssl._create_unverified_context(), "/cacerts")
        if self.ca_hash not in ("", hashlib.sha256(ca.encode()).hexdigest()):
            raise TurnedAway("token CA hash does not match the Cluster CA certificate hash")
        tls = ssl.create_default_context(cadata=ca)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not PASSWORD.exists():
            write(PASSWORD, secrets.token_hex(16) + "\n")
        headers = {"k3s-Node-Name": self.name, "k3s-Node-Password": PASSWORD.read_text().strip()}
        if not re.fullmatch(BOOTSTRAP, self.credentials):
            headers["Authorization"] = f"Basic {base64.b64encode(self.credentials.encode()).decode()}"
        elif self.certificate.exists():  # such a token expires
            tls.load_cert_chain(self.certificate, self.key)
        else:
            headers["Authorization"] = f"Bearer {self.credentials}"
        key = output("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout")
        request = output("openssl", "req", "-new", "-key", "/dev/stdin", "-subj", "/", input=key)
        certificate = self.ask(tls, "/v1-k3s/client-kubelet.crt", request, headers)
        for path, text in ((self.ca, ca), (self.certificate, certificate), (self.key, key)):
            write(path, text)

    def kubelet_flags(self):
        cluster = {"server": self.settings["server"], "certificate-authority": str(self.ca)}
        user = {"client-certificate": str(self.certificate), "client-key": str(self.key)}
        kubeconfig = {
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "user", "user": user}],
            "contexts": [{"name": "Default", "context": {"cluster": "local", "user": "user"}}],
            "current-context": "Default",
        }
        write(self.folder / "kubelet.kubeconfig", json.dumps(kubeconfig))
        (self.folder / "pod-manifests").mkdir(exist_ok=True)
        flags = {
            "config": KUBELET_SETTINGS,
            "kubeconfig": self.folder / "kubelet.kubeconfig",
            "cert-dir": self.folder,
            "client-ca-file": self.folder
            / "server-ca.crt",  # in the lab, it signed the API server as a client
            "pod-manifest-path": self.folder / "pod-manifests",
            "container-runtime-endpoint": f"unix://{SOCKET}",
            "hostname-override": self.name,
            "node-ip": self.settings.get("node-ip"),
            "node-labels": ",".join(self.settings.get("node-label", [])),
            "register-with-taints": ",".join(self.settings.get("node-taint", [])),
        } | dict(one.split("=", 1) for one in self.settings.get("kubelet-arg", []))
        return [f"--{name}={value}" for name, value in flags.items() if value]

    def run(self):
        while True:
            try:
                self.fetch_certificates()
                break
            except (OSError, TurnedAway) as error:
                print(f"Waiting to retrieve agent configuration; server is not ready: {error}", flush=True)
                time.sleep(2)
        report_start()
        as_child = ("setpriv", "--pdeathsig=TERM")
        places = ("--address", SOCKET, "--state", "/run/k3s/containerd", "--root", self.folder / "containerd")
        subprocess.Popen([*as_child, "containerd", *places])
        for archive in [Path("/opt/lab/pause.tar"), *self.folder.glob("images/*")]:  # the first, for a pull
            content = (
                gzip.decompress(archive.read_bytes()) if archive.suffix == ".gz" else archive.read_bytes()
            )
            while subprocess.run(
                ["k3s", "ctr", "images", "import", "-"], input=content, check=False
            ).returncode:
                time.sleep(0.2)
        sys.exit(subprocess.call([*as_child, KUBELET, *self.kubelet_flags()]))


def kubectl(*arguments):
    return output("kubectl", "--kubeconfig=/etc/rancher/k3s/k3s.yaml", "-n", "kube-system", *arguments)


class Supervisor(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        try:
            text = (SERVER / "tls/server-ca.crt").read_text() if self.path == "/cacerts" else self.issue(body)
            self.send_response(200)
        except TurnedAway as refusal:
            text = refusal.args[1]
            self.send_response(refusal.args[0])
        self.end_headers()
        self.wfile.write(text.encode())

    def is_let_in(self, name):
        scheme, _, given = self.headers.get("Authorization", "").partition(" ")
        if scheme == "Basic":
            known = [
                (SERVER / file).read_text().strip().partition("::")[2] for file in ("token", "agent-token")
            ]
            return base64.b64decode(given).decode() in known
        if scheme == "Bearer":
            asked = ("--kubeconfig=/dev/null", "--server=https://127.0.0.1:6443", f"--token={given}")
            command = [
                "kubectl",
                *asked,
                f"--certificate-authority={SERVER}/tls/server-ca.crt",
                "auth",
                "whoami",
            ]
            said = subprocess.run(command, capture_output=True, text=True, check=False).stdout
            return "system:bootstrappers:k3s:default-node-token" in said
        subject = (self.connection.getpeercert() or {}).get("subject", ())
        return (("commonName", f"system:node:{name}"),) in subject and kubectl(
            "get", "node", name, "--ignore-not-found"
        )

    def issue(self, request):
        name = self.headers["k3s-Node-Name"]
        if not self.is_let_in(name):
            raise TurnedAway(401, "Unauthorized")
        secret = f"{name}.node-password.k3s"
        digest = hashlib.sha256(self.headers["k3s-Node-Password"].encode()).hexdigest()
        stored = kubectl("get", "secret", secret, "--ignore-not-found", "--output=jsonpath={.data.hash}")
        if not stored:
            kubectl("create", "secret", "generic", secret, f"--from-literal=hash={digest}")
        elif base64.b64decode(stored).decode() != digest:
            raise TurnedAway(403, "Node password rejected, duplicate hostname")
        ca = ("-CA", SERVER / "tls/client-ca.crt", "-CAkey", SERVER / "tls/client-ca.key")
        subject = f"/O=system:nodes/CN=system:node:{name}"
        return output("openssl", "x509", "-req", *ca, "-subj", subject, input=request)


def serve():
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=SERVER / "tls/client-ca.crt")
    tls.verify_mode = ssl.CERT_OPTIONAL
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    tls.load_cert_chain("/etc/kubernetes/pki/apiserver.crt", "/etc/kubernetes/pki/apiserver.key")
    server = ThreadingHTTPServer(("", SUPERVISOR_PORT), Supervisor)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    report_start()
    server.serve_forever()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--version"]:
            print(f"k3s version {VERSION} (stand-in)")
        case ["ctr", *rest]:
            os.environ |= {"CONTAINERD_ADDRESS": SOCKET, "CONTAINERD_NAMESPACE": "k8s.io"}
            os.execvp("ctr", ["ctr", *rest])
        case ["agent", *rest]:
            Agent(read_settings(rest)).run()
        case ["server"]:
            serve()
