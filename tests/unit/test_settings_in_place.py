"""Editing a kubelet's flags and a control plane's manifests, and following those edits."""

import pytest
import yaml

from nodes import desired
from nodes.models import Cluster, Node
from provisioning.drift import edits
from provisioning.state import manifest_flags
from provisioning.state.kubelets import config_file, flags_file, k3s_join_file
from provisioning.state.kubelets import desired as kubelet
from provisioning.state.kubelets.redirect_flags import FRAGMENT, with_redirect
from provisioning.steps.upgrade.cluster import edits_in
from tests.hosts.test_configure import EDITS

FLAGS = '# mine\nKUBELET_KUBEADM_ARGS="--max-pods=7 --max-pods-x=1 --v 2 --fail-swap-on"\nOTHER="--v=9"\n'
MANIFEST = """\
spec:
  containers:
  - command:
    - kube-apiserver
    - --allow-privileged=true
    - "--issuer=a"
    - --issuer=b
    - --tls-cert-file=/a
    image: x
"""
# The fields that are no settings of a joined host, with what uses them instead.
OTHER_FIELDS = {
    "how Nodeyard names and reaches it": "name address port credential via host_key direct_api managed_by",
    "refused while the node is joined": "cluster kubernetes_name role",
    "rules of runs": "requires_approval snapshots_kept drain_policies maintenance",
    "schedules": "check_schedule snapshot_schedule defrag_schedule patch_schedule",
    "the workflow add-ons, and its aspect of drift": "add_ons",
    "installed by a join, and upgraded by patch": "containerd_version runc_version",
    "used only while a host joins": "cni_plugins_version k3s_token",
}


@pytest.mark.parametrize(("model", "settings"), [(Node, desired.OF_NODE), (Cluster, desired.OF_CLUSTER)])
def test_every_editable_field_is_compared_and_applied(model, settings):
    """`EDITS` has a value for each, with which a test on lab hosts finds the drift and plans its fix."""
    editable = {one.name for one in model._meta.fields if one.editable and not one.primary_key}
    assert editable - set(" ".join(OTHER_FIELDS.values()).split()) == settings.keys() == EDITS[model].keys()


def test_a_flag_is_edited_and_the_rest_stays():
    edited = flags_file.edited(FLAGS, {"max-pods": "50", "v": None, "new": "a=b"})
    assert edited == FLAGS.replace(
        "--max-pods=7 --max-pods-x=1 --v 2 --fail-swap-on",
        "--max-pods-x=1 --fail-swap-on --max-pods=50 --new=a=b",
    )
    assert flags_file.read(FLAGS) == {"max-pods": "7", "max-pods-x": "1", "v": "2", "fail-swap-on": ""}


def test_the_flags_for_yurthub_stay_last():
    edited = flags_file.edited(with_redirect(FLAGS), {"v": "3"})
    assert f'--v=3{FRAGMENT}"' in edited
    assert "kubeconfig" not in flags_file.read(edited)


def test_a_k3s_agents_file_keeps_its_other_settings():
    text = k3s_join_file.as_text(
        {"server": "https://a", "node-label+": ["a=1", "b=2"], "kubelet-arg+": ["v=2"]}
    )
    edited = k3s_join_file.edited(text, {"node-labels": "b=2", "v": None, "max-pods": "5", "node-ip": "::1"})
    assert yaml.safe_load(edited) == {
        **{"server": "https://a", "node-ip": "::1"},
        **{"node-label+": ["b=2"], "kubelet-arg+": ["max-pods=5"]},
    }


def test_a_manifests_flag_is_replaced_and_restored():
    edited = manifest_flags.edited(MANIFEST, {"issuer": ["c"], "event-ttl": ["2h"], "z": ["a:"]})
    command = yaml.safe_load(edited)["spec"]["containers"][0]["command"]
    assert command[1:] == [
        "--allow-privileged=true",
        "--event-ttl=2h",
        "--issuer=c",
        "--tls-cert-file=/a",
        "--z=a:",
    ]
    back = {"issuer": manifest_flags.values_of(MANIFEST, "issuer"), "event-ttl": [], "z": []}
    assert yaml.safe_load(manifest_flags.edited(edited, back)) == yaml.safe_load(MANIFEST)


def test_a_flag_that_kubeadm_would_only_move_is_no_edit():
    assert edits_in("--- /a.yaml\n-    - --event-ttl=2h\n+    - --event-ttl=2h\n") == ""
    assert edits_in("--- /a.yaml\n-    - --event-ttl=2h\n+    - --event-ttl=1h\n")


def test_a_nodes_settings_override_its_pools_which_override_its_clusters():
    pool = {"kubelet_args": {"b": "2", "c": "2"}, "kubelet_config": {"systemReserved": {"cpu": "2"}}}
    config = {"maxPods": 9, "systemReserved": {"cpu": "1", "memory": "1Gi"}}
    cluster = Cluster(kubelet_args={"a": "1", "b": "1"}, kubelet_config=config, pool_settings={"shop": pool})
    node = Node(mode="edge", pool="shop", kubelet_args={"c": "3"}, kubelet_config={"maxPods": 5})
    assert kubelet.arguments(cluster, node).items() > {"a": "1", "b": "2", "c": "3"}.items()
    assert kubelet.configuration(cluster, node) == {
        "maxPods": 5,
        "systemReserved": {"cpu": "2", "memory": "1Gi"},
    }
    assert kubelet.arguments(cluster, Node(pool="shop"))["b"] == "1"


def test_the_running_configuration_is_compared_by_meaning():
    running = {"maxPods": 110, "syncFrequency": "1m0s", "logging": {"verbosity": 2}}
    same = {"syncFrequency": "60s", "logging": {"verbosity": 2}, "readOnlyPort": 0, "imageMaximumGCAge": "0s"}
    assert list(config_file.not_in_effect(same, running)) == []
    assert list(config_file.not_in_effect({"maxPods": 5, "maxPod": 5}, running)) == [
        "It runs with maxPods set to 110 instead of 5.",
        "It does not know the field maxPod.",
    ]


@pytest.mark.parametrize(("on_host", "baseline"), [("new", "new"), ("old", "old"), ("by hand", "old")])
def test_a_baseline_follows_an_edit_that_was_put_back_and_made_again(on_host, baseline):
    steps = [({"f": "old"}, {"f": "new"}), ({"f": "new"}, {"f": "old"})]
    assert edits.followed({"f": "old"}, steps, {"f": on_host}) == {"f": baseline}
