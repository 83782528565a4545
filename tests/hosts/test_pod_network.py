"""The pod network step against a real API server."""

import socket
from types import SimpleNamespace

import pytest

from nodes.manifests import parse_manifests
from provisioning.engine.step import Done, Wait
from provisioning.errors import Failure
from provisioning.remote.kube import Kube
from provisioning.remote.pki import Kubeconfig
from provisioning.remote.tunnel import client_tls
from provisioning.steps.cluster.pod_network import PodNetwork, flannel
from tests.lab import wait_until

# Each object comes before the one that it needs.
BACKWARDS = """
{apiVersion: net.test/v1, kind: Octopus, metadata: {name: "one", namespace: own-network}, spec: {mtu: 1400}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: own-network}, data: {note: "né 🐙"}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "own:net", namespace: stray}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: octopodes.net.test}
spec:
  group: net.test
  scope: Namespaced
  names: {kind: Octopus, plural: octopodes}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: own-network}}
"""


@pytest.fixture
def ctx(cluster):
    admin = Kubeconfig.parse(cluster.control_plane.read("/etc/kubernetes/admin.conf").decode())
    writes = []
    kube = Kube(
        lambda: socket.create_connection((cluster.control_plane.address, 6443)),
        client_tls(admin.ca, admin.certificate_and_key),
        before_write=lambda: writes.append(1),
    )
    yield SimpleNamespace(kube=kube, writes=writes, timeout=60, log=print, will_change=lambda step: False)
    kube.close()


def parked_flannel(*ranges):
    """On no node: its pods could not pull their images, and would replace the lab's network if they could."""
    objects = flannel(list(ranges))
    objects[-1]["spec"]["template"]["spec"]["nodeSelector"] = {"no-such": "node"}
    return objects


def test_flannel_is_applied_once_and_only_what_is_missing_again(cluster, ctx):
    step = PodNetwork(parked_flannel("10.244.0.0/16"))
    try:
        planned = step.check(SimpleNamespace(will_change=lambda step: True))
        assert step.check(ctx) == planned
        assert not ctx.writes
        step.apply(ctx)
        assert step.check(ctx) == Done()

        cluster.kubectl("delete", "clusterrolebinding", "flannel")
        assert step.check(ctx).diff == "Apply ClusterRoleBinding flannel\n"
        ctx.writes.clear()
        step.apply(ctx)
        assert len(ctx.writes) == 1

        dual = PodNetwork(parked_flannel("10.244.0.0/16", "fd00::/56"))
        assert "Apply ConfigMap kube-flannel/kube-flannel-cfg\n" in dual.check(ctx).diff
        dual.apply(ctx)
        assert dual.check(ctx) == Done()
    finally:
        cluster.delete(*step.objects)


def test_a_custom_kind_waits_for_its_definition(cluster, ctx):
    objects = parse_manifests(BACKWARDS)
    step = PodNetwork(objects)
    try:
        with pytest.raises(Wait) as raised:
            PodNetwork(objects[:2]).apply(ctx)
        assert "Octopus of net.test/v1" in raised.value.what
        assert cluster.get("configmap", "own-network")["data"] == {"note": "né 🐙"}

        def applied():
            try:
                step.apply(ctx)
            except Wait:
                return False
            return True

        wait_until(applied, "the custom kind")
        assert step.check(ctx) == Done()
        assert cluster.get("octopodes", "one", "--namespace=own-network")["spec"] == {"mtu": 1400}
    finally:
        cluster.delete(*objects[1:])


def test_a_misspelt_field_fails_with_its_name(ctx):
    step = PodNetwork(parse_manifests("{apiVersion: v1, kind: ConfigMap, metadata: {name: typo}, dta: {}}"))
    with pytest.raises(Failure, match="dta") as raised:
        step.apply(ctx)
    assert type(raised.value) is Failure  # trying again would not help
