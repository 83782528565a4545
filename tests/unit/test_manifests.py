import json
from types import SimpleNamespace

import pytest
from django.core.exceptions import ValidationError

from nodes.manifests import parse_manifests
from provisioning.engine.step import Done
from provisioning.steps.cluster.creation import KubeadmInit
from provisioning.steps.cluster.pod_network import PodNetwork, flannel


def config_map(name="a", rest=""):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n{rest}\n"


def listed(*items):
    return {"apiVersion": "v1", "kind": "List", "items": items}


def doubling(template):
    return "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {template.format(n=n)}\n" for n in range(40))


def test_lists_are_flattened_and_empty_documents_and_repeats_are_dropped():
    b, c = ({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}} for name in "bc")
    text = "\n---\n".join(["# nothing", config_map(), json.dumps(listed(b, listed(c))), config_map(), ""])
    assert [item["metadata"]["name"] for item in parse_manifests(text)] == ["a", "b", "c"]


def test_values_are_read_as_kubernetes_reads_them():
    [item] = parse_manifests(config_map("'system:a', uid: x", "data: {53: &d 2024-01-01, b: *d, c: =}"))
    assert item["data"] == {"53": "2024-01-01", "b": "2024-01-01", "c": "="}
    assert item["metadata"] == {"name": "system:a"}


REFUSED = {
    "syntax": ("a: b\n c: [", "not valid YAML at line 2"),
    "python tag": ("a: !!python/name:os.getcwd", "not valid YAML"),
    "control character": ("a: \0", "control character"),
    "nan": (config_map(rest="data: .nan"), "JSON cannot"),
    "bytes": (config_map(rest="data: !!binary YQ=="), "JSON cannot"),
    "wrong tag": ("a: !!bool maybe", "JSON cannot"),
    "aliases": (doubling("[*a{n}, *a{n}]"), "aliases"),
    "merges": (doubling("{{<<: [*a{n}, *a{n}]}}"), "aliases"),
    "long aliases": (f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 500}]", "aliases"),
    "cycle": ("&a [*a]", "aliases"),
    "depth": ("- " * 5000, "nested"),
    "file name": ("calico.yaml", "not a Kubernetes object"),
    "no version": ("kind: Pod\nmetadata: {name: a}", "no apiVersion"),
    "no kind": ("apiVersion: v1\nmetadata: {name: a}", "no kind"),
    "no name": ("apiVersion: v1\nkind: Pod\nmetadata: []", "no metadata.name"),
    "version path": (config_map().replace("v1", "v1/namespaces/a"), "invalid apiVersion"),
    "namespace path": (config_map("a, namespace: ../b"), "invalid metadata.namespace"),
    "annotations": (config_map("a, annotations: [b]"), "annotations"),
    "twice": (f"{config_map()}---\n{config_map(rest='data: {a: b}')}", "twice"),
    "many": ("---\n".join(config_map(f"a{n}") for n in range(501)), "more than 500"),
    "secret": (json.dumps(listed({"kind": "Secret"})), "Secret.*add-on once the cluster exists"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_refused(text, message):
    with pytest.raises(ValidationError, match=message):
        parse_manifests(text)


@pytest.mark.parametrize("name", ["a/status", "..", "a?dryRun=All", "a#b", "a%2Fb", "a b", "a\n", "", 7])
def test_a_name_cannot_alter_the_path(name):
    with pytest.raises(ValidationError, match=r"invalid metadata\.name"):
        parse_manifests(config_map(json.dumps(name)))


def test_a_syntax_error_does_not_quote_the_text():
    with pytest.raises(ValidationError) as raised:
        parse_manifests("password: hunter2: x")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("v4", "v6"), [("10.9.0.0/16", None), (None, "fd00::/56"), ("10.9.0.0/16", "fd00::/56")]
)
def test_flannel_enables_the_families_that_have_a_range(v4, v6):
    [item] = (one for one in flannel([one for one in (v6, v4) if one]) if one["kind"] == "ConfigMap")
    settings = json.loads(item["data"]["net-conf.json"])
    assert (settings.get("Network"), settings.get("IPv6Network")) == (v4, v6)
    assert (settings["EnableIPv4"], settings["EnableIPv6"]) == (bool(v4), bool(v6))


@pytest.mark.parametrize("ranges", [[], ["10.1.0.0/16", "10.2.0.0/16"]])
def test_flannel_takes_one_range_per_family(ranges):
    with pytest.raises(ValidationError, match="one pod range"):
        flannel(ranges)


def test_no_api_is_asked_for_no_objects_or_in_the_plan_of_a_new_cluster():
    assert PodNetwork([]).check(SimpleNamespace()) == Done()
    planning = SimpleNamespace(will_change=lambda step: step is KubeadmInit)
    objects = parse_manifests(f"{config_map()}---\n{config_map('b').replace('ConfigMap', 'Namespace')}")
    assert PodNetwork(objects).check(planning).diff == "Apply Namespace b\nApply ConfigMap a\n"
