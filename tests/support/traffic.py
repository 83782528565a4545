"""Requests from a pod on one host to a pod on another host, through a Service's name."""

from tests.lab import wait_until
from tests.lab.add_ons import PYTHON_IMAGE
from tests.lab.images import INTERPRETER
from tests.support import witness

SERVE = """
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(os.environ["HOST"].encode())
http.server.HTTPServer.server_bind = http.server.socketserver.TCPServer.server_bind  # looks up no name
http.server.HTTPServer(("", 8080), Handler).serve_forever()
"""
ASK = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1], timeout=3).read().decode())"


def serve(cluster, host, suffix="web"):
    """Start a pod that answers with its host's name, behind a Service of the pod's name."""
    container = {"image": PYTHON_IMAGE, "args": ["-c", SERVE], "env": [{"name": "HOST", "value": host.name}]}
    name = witness.start_pod(cluster, host, suffix, container=container, terminationGracePeriodSeconds=0)
    spec = {"selector": {"app": name}, "ports": [{"port": 80, "targetPort": 8080}]}
    cluster.apply({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
    return name


def answer(cluster, pod, service, timeout=120):
    def ask():
        command = (f"/{INTERPRETER}", "-c", ASK, f"http://{service}.default.svc.cluster.local./")
        return cluster.kubectl("exec", pod, "--", *command, check=False).strip()

    return wait_until(ask, f"{pod} to reach the Service {service}", timeout=timeout, interval=1)
