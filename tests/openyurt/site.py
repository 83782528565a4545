"""A cluster of one OpenYurt release, and a Nodeyard that has adopted it."""

from functools import cached_property

from tests.lab import STAND_IN, binaries, wait_until
from tests.lab.images import archive_of
from tests.lab.openyurt import hub_image
from tests.support import witness
from tests.support.api import changed_steps, step

KUBELET_FOR_V1_6 = "1.30.3"


class Site:
    def __init__(self, yard, tag, program):
        self.yard, self.api, self.cluster = yard, yard.api, yard.cluster
        self.tag, self.program, self.is_real = tag, program, program != STAND_IN
        self.usual_form = "service" if tag == "v1.7.0" else "static-pod"
        self.image = f"docker.io/openyurt/yurthub:{tag}"

    @cached_property
    def _archive(self):
        return archive_of([hub_image(self.tag, self.program)])

    def joined(self, **params):
        """A node that has the hub's image, since it could not pull it."""
        host = self.yard.host()
        host.load_images(self._archive)
        if self.tag == "v1.6.1":
            host.write("/usr/bin/kubelet", (binaries(KUBELET_FOR_V1_6) / "kubelet").read_bytes(), 0o755)
            self.api.run("probe", host.name)
        self.api.run("join", host.name, cluster="lab", params=params)
        return host

    def carry_out(self, workflow, host, **params):
        """By way of a plan that names every change, and so that a repeat finds nothing to do."""
        plan = self.api.run(workflow, host.name, params=params, plan=True)
        run = self.api.run(workflow, from_plan=plan["id"])
        assert {step(plan, name)["verdict"] for name in changed_steps(run)} == {"needed"}
        assert changed_steps(self.api.run(workflow, host.name, params=params)) == []
        self.assert_no_drift(host)
        return plan, run

    def assert_no_drift(self, host):
        run = self.api.run("check", host.name)
        assert not run["changed"], self.api.story(run)

    def assert_hub(self, host, form=None, *, mode="edge", token=False, redirected=True):
        (hub,) = witness.hubs(host)
        form = form or self.usual_form
        manifests = host.sh("ls /etc/kubernetes/manifests || true").split()
        assert ("yurthub.service" in hub.cgroup, manifests) == (
            form == "service",
            ["yurthub.yaml"] * (form == "static-pod"),
        )
        assert f"--working-mode={mode}" in hub.arguments
        assert host.exists("/var/lib/yurthub/pki/yurthub-current.pem") or not token
        assert ("--bootstrap-mode=kubeletcertificate" in hub.arguments) != token
        assert host.sh("curl -s http://127.0.0.1:10267/v1/readyz") == "OK"
        assert witness.goes_through_hub(host) == redirected
        assert witness.is_ready(self.cluster.get("node", host.name))
        assert witness.labels(self.cluster, host)[witness.EDGE_LABEL] == str(mode == "edge").lower()
        assert not host.exists("/var/lib/yurthub/bootstrap-hub.conf")
        self.assert_left_alone_by_yurt_manager(host)

    def assert_plain(self, host):
        """yurt-manager v1.6 never lets go of the pool's label."""
        assert witness.hubs(host) == []
        assert host.sh("ls /etc/kubernetes/manifests || true") == ""
        witness.assert_plain_node(self.cluster, host, keeps_pool=self.keeps_pools)
        self.assert_left_alone_by_yurt_manager(host)

    @property
    def keeps_pools(self):
        return self.is_real and self.tag == "v1.6.1"

    def assert_left_alone_by_yurt_manager(self, host):
        node = self.cluster.get("node", host.name)
        assert not node["spec"].get("unschedulable")
        assert self.cluster.get("job", f"node-servant-conversion-{host.name}", "-n", "kube-system") is None

    def approve_until(self, condition, what):
        """As yurt-manager does, where there is none."""

        def probe():
            for request in [] if self.is_real else self.cluster.get("csr")["items"]:
                if not request["status"] and request["metadata"]["name"].startswith("csr-"):
                    self.cluster.kubectl("certificate", "approve", request["metadata"]["name"])
            return condition()

        wait_until(probe, what, interval=1)
