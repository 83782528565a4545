"""With NODEYARD_TEST_TINKERBELL=PATH: the real controller, BMC controller and metadata service.

The agent is the stand-in's. test_real_servers.py, which takes much longer, has the real one.
"""

import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.hardware.stand_in import StandIn
from tests.support import witness
from tests.support.installation import free_port

BINARY = os.environ.get("NODEYARD_TEST_TINKERBELL")
OFF = ("smee", "tink-server", "secondstar", "ui", "crd-migrations")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not BINARY, reason="NODEYARD_TEST_TINKERBELL names no Tinkerbell"),
]


@contextmanager
def tinkerbell(stack, folder, address):
    """It listens on the lab's bridge alone, and serves neither DHCP nor TFTP."""
    (kubeconfig := folder / "tinkerbell.kubeconfig").write_text(stack.admin_kubeconfig)
    port = free_port()
    flags = {"backend-kube-config": kubeconfig, "backend-kube-namespace": stack.namespace, "http-port": port}
    flags |= {"bind-address": address, "public-ipv4": address, "rufio-enable-inventory-collection": "false"}
    flags |= {f"enable-{part}": "false" for part in OFF}
    with (folder / "tinkerbell.txt").open("w") as log:
        arguments = [BINARY, *(f"--{name}={value}" for name, value in flags.items())]
        process = subprocess.Popen(arguments, stdout=log, stderr=log, env={"HOME": str(folder)})
    try:
        yield f"http://{address}:{port}"
    finally:
        process.kill()
        process.wait()


@contextmanager
def bmc(stand_in, machine):
    """What Rufio's RPC provider talks to."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if asked["method"] == "setPowerState":
                stand_in.switch(machine, {"powerAction": asked["params"]["state"]})
            elif asked["method"] == "setBootDevice":
                stand_in.switch(machine, {"oneTimeBootDeviceAction": {"device": [asked["params"]["device"]]}})
            power = "off" if machine.state == "off" else "on"
            answer = json.dumps({"id": asked["id"], "host": asked["host"], "result": power}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"rpc": {"consumerURL": f"http://127.0.0.1:{server.server_port}"}}
        server.shutdown()


def test_the_real_tinkerbell_renders_our_template_and_drives_our_workflow(
    bare_rack, stack, lab, cluster, tmp_path
):
    rack = bare_rack
    with StandIn(stack, plays=()) as agent:
        rack.use(stack, agent)
        machine = rack.machine()
        with bmc(agent, machine) as options:
            stack.patch("machines", f"bmc-{machine.name}", spec={"connection": {"providerOptions": options}})
            stack.create("templates", "broken", {"data": "planted-7f3a9c: {{ .missing | quote }}"})
            with tinkerbell(stack, tmp_path, lab.gateway) as metadata_url:
                rack.api.change("stacks", stack.namespace, metadata_url=metadata_url)
                rack.sync()
                failed = rack.run("provision", machine, state="failed", template="broken")
                assert 'map has no entry for key "missing"' in failed["error"]
                assert machine.events == []

                run = rack.start("provision", machine)
                rack.api.finish(run, seconds=300)
                assert witness.is_ready(cluster.get("node", machine.name))
                assert machine.events == ["off", "on", "erase /dev/nvme0n1"]
                *_, workflow = agent.workflows_seen.values()
                (task,) = workflow["status"]["tasks"]
                assert (workflow["status"]["state"], task["agentID"]) == ("RUNNING", machine.agent_id)
                stack.assert_is_disarmed(machine.name)

                rack.run("deprovision", machine)
                assert (machine.state, stack.owner(machine.name)) == ("off", None)
    assert "planted-7f3a9c" not in rack.everything_shown()
