"""A client that keeps writing while a cluster is changed, and knows what it was promised."""

import base64
import http.client
import json
import secrets
import socket
import threading
import time

import yaml

from provisioning.remote.tunnel import client_tls
from tests.lab import wait_until

CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
INTERVAL = 0.2
REQUEST_SECONDS = 5


class Writer:
    def __init__(self, endpoint, ca, certificate, key):
        """`endpoint` is host:port, and the rest is PEM text."""
        host, _, port = endpoint.rpartition(":")
        self._address, self._tls = (host, int(port)), client_tls(ca, f"{certificate}\n{key}")
        self._id = secrets.token_hex(4)
        self.acknowledged = []
        self.last_problem = ""
        self._longest = (0.0, None)  # seconds, and the wall-clock time at which they began
        self._pending = None  # when the first attempt at the current name began, by both clocks
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._write, name="writer", daemon=True)

    @classmethod
    def of(cls, host, endpoint):
        """With the credentials in that host's admin.conf."""
        admin = yaml.safe_load(host.read("/etc/kubernetes/admin.conf"))
        fields = admin["clusters"][0]["cluster"] | admin["users"][0]["user"]
        names = ("certificate-authority", "client-certificate", "client-key")
        return cls(endpoint, *(base64.b64decode(fields[f"{name}-data"]).decode() for name in names))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stop.set()
        self._thread.join()
        self._end_wait()

    def __repr__(self):
        seconds, began = self._longest_so_far()
        since = f" from {time.strftime('%H:%M:%S', time.localtime(began))}" if began else ""
        return (
            f"<Writer: {len(self.acknowledged)} acknowledged, longest wait {seconds:.1f} s{since}, "
            f"last problem: {self.last_problem or 'none'}>"
        )

    @property
    def longest_wait(self):
        """Seconds from a name's first attempt to its acknowledgement, or to now if that is still to come."""
        return self._longest_so_far()[0]

    @property
    def longest_wait_at(self):
        """When that wait began, as `time.time()`."""
        return self._longest_so_far()[1]

    def client(self):
        return _Client(self._address, self._tls)

    def lost(self):
        """The acknowledged names that the API does not list. Waits for the API to answer."""
        promised = list(self.acknowledged)  # first, or a name could be newer than the list
        client = self.client()

        def listing():
            status, body = client.ask("GET", f"{CONFIG_MAPS}?labelSelector=writer%3D{self._id}")
            return json.loads(body) if status == 200 else None

        try:
            listed = {item["metadata"]["name"] for item in wait_until(listing, "the writer's list")["items"]}
        finally:
            client.close()
        return [name for name in promised if name not in listed]

    def _longest_so_far(self):
        with self._lock:
            waits = [self._longest]
            if self._pending:
                waits.append((time.monotonic() - self._pending[0], self._pending[1]))
            return max(waits, key=lambda wait: wait[0])

    def _end_wait(self):
        self._longest = self._longest_so_far()
        with self._lock:
            self._pending = None

    def _write(self):
        client = self.client()
        while not self._stop.is_set():
            name, began = f"writer-{self._id}-{len(self.acknowledged):06}", time.monotonic()
            self._pending = (began, time.time())
            if self._create(client, name):
                self._end_wait()
                self.acknowledged.append(name)
                self._stop.wait(began + INTERVAL - time.monotonic())
        client.close()

    def _create(self, client, name):
        """False if the writer was stopped first."""
        body = json.dumps({"metadata": {"name": name, "labels": {"writer": self._id}}})
        may_exist = False
        while True:
            status, answer = client.ask("POST", CONFIG_MAPS, body)
            if status == 201 or (status == 409 and may_exist):
                return True
            may_exist |= status is None or status >= 500  # etcd may commit a write that timed out
            self.last_problem = f"{status or 'no answer'}: {answer[:200]}"
            if self._stop.wait(INTERVAL):
                return False


class _Client(http.client.HTTPConnection):
    """One connection, made anew after any failure so that a balancer can choose another server."""

    def __init__(self, address, tls):
        super().__init__(*address)
        self._tls = tls

    def ask(self, method, path, body=None, seconds=REQUEST_SECONDS):
        """The status and the body; without an answer, None and the reason."""
        deadline = time.monotonic() + seconds

        def left():
            return max(deadline - time.monotonic(), 0.001)

        try:
            if self.sock is None:
                self.sock = socket.create_connection((self.host, self.port), left())
                self.sock.settimeout(left())
                self.sock = self._tls.wrap_socket(self.sock, server_hostname="kubernetes")
            self.sock.settimeout(left())
            self.request(method, path, body, {"Content-Type": "application/json"})
            response = self.getresponse()
            status, answer = response.status, response.read().decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            status, answer = None, repr(error)
        if status not in (200, 201):
            self.close()
        return status, answer
