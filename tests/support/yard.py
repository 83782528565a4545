"""Lab hosts and a Nodeyard that knows them."""

from contextlib import contextmanager

from tests.support.api import FINISHED


class Yard:
    def __init__(self, api, lab):
        self.api, self.lab = api, lab
        self.cluster = None
        self._hosts = []
        api.add("credentials", name="lab", username=lab.username, private_key=lab.private_key)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for run in self.api.get("runs/")["results"]:
            if run["state"] not in FINISHED:
                self.api.request("POST", f"runs/{run['id']}/cancel/")
        while self._hosts:
            host = self._hosts.pop()
            host.remove()
            self.api.request("DELETE", f"nodes/{host.name}/")
            if self.cluster:
                self.cluster.kubectl("delete", "node", host.name, "--ignore-not-found", "--wait=false")

    def adopt(self, cluster):
        if self.cluster is None:
            self.cluster = cluster
            self.enter(cluster.control_plane)
            # The kernel that lab hosts share has no dummy interfaces.
            self.api.add("clusters", name="lab", yurthub_args={"enable-dummy-if": "false"})
            self.api.run("adopt", cluster.control_plane.name, cluster="lab")

    @contextmanager
    def cluster_setting(self, **fields):
        before = self.api.get("clusters/lab/")
        self.api.change("clusters", "lab", **fields)
        try:
            yield
        finally:
            self.api.change("clusters", "lab", **{name: before[name] for name in fields})

    @contextmanager
    def without_ssh_to(self, host):
        """Stopping sshd would not do, because that leaves the watch's connection open."""
        rule = "INPUT -p tcp --dport 22 -j REJECT --reject-with tcp-reset"
        host.sh(f"iptables -I {rule}")
        try:
            yield
        finally:
            host.sh(f"iptables -D {rule}")

    def enter(self, host, **fields):
        return self.api.add(
            "nodes", **{"name": host.name, "address": host.address, "credential": "lab"} | fields
        )

    def boot(self, **options):
        """A new host that Nodeyard does not know of."""
        host = self.lab.host(**options)
        self._hosts.append(host)
        return host

    def host(self, fields=None, **options):
        """A new host that is in the inventory."""
        host = self.boot(**options)
        self.enter(host, **fields or {})
        return host

    def machine(self, **options):
        """A new virtual machine that is in the inventory."""
        host = self.lab.machine(**options)
        self._hosts.append(host)
        self.enter(host)
        return host

    def server(self, *arguments, **options):
        """A new bare-metal server that Nodeyard does not know of."""
        self._hosts.append(self.lab.server(*arguments, **options))
        return self._hosts[-1]

    def joined(self, **params):
        host = self.host()
        self.api.run("join", host.name, cluster="lab", params=params)
        return host
