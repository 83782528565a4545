import base64
import subprocess

import pytest

from provisioning.remote import issuing, pki, sections
from provisioning.scripts import script
from provisioning.state import placement
from provisioning.steps.certificates import reading
from provisioning.steps.drift import unrepairable
from provisioning.steps.node import drain
from provisioning.steps.upgrade import etcd, programs

NODE = {
    "metadata": {"name": "n1", "labels": {"zone": "a", "cores": "8"}},
    "spec": {"taints": [{"key": "soft", "effect": "PreferNoSchedule"}]},
}
GPU = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}


def term(key, operator, *values, kind="matchExpressions"):
    return {kind: [{"key": key, "operator": operator, "values": list(values)}]}


def requires(*terms):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}
    return {"affinity": {"nodeAffinity": required}}


@pytest.mark.parametrize(
    ("spec", "fits"),
    [
        ({}, True),
        ({"nodeSelector": {"zone": "a"}}, True),
        ({"nodeSelector": {"zone": "b"}}, False),
        (requires(term("zone", "In", "b"), term("cores", "Gt", "4")), True),
        (requires(term("zone", "NotIn", "a"), term("cores", "Lt", "8"), term("zone", "Gt", "1"), {}), False),
        (requires(term("metadata.name", "In", "n2", kind="matchFields")), False),
    ],
)
def test_where_a_pod_may_run(spec, fits):
    assert placement.fits({"spec": spec}, NODE, []) == fits


@pytest.mark.parametrize(
    ("toleration", "fits"),
    [
        (GPU, True),
        ({"operator": "Exists"}, True),
        ({"key": "gpu"}, False),
        (GPU | {"effect": "NoExecute"}, False),
    ],
)
def test_a_taint_must_be_tolerated(toleration, fits):
    assert (
        placement.fits({"spec": {"tolerations": [toleration]}}, NODE | {"spec": {"taints": [GPU]}}, [])
        == fits
    )


def test_a_local_volume_holds_its_pod():
    local = {"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term("zone", "In", "b")]}}}}
    assert not placement.fits({"spec": {}}, NODE, [local])


def test_only_an_eviction_that_loses_something_is_destructive():
    def eviction(name, owner=None, volumes=()):
        owners = [{"name": owner, "uid": owner, "controller": True}] if owner else []
        metadata = {"namespace": "default", "name": name, "uid": name, "ownerReferences": owners}
        return drain.eviction({"metadata": metadata, "spec": {"volumes": volumes}})

    scratch = [{"emptyDir": {}}]
    evictions = eviction("web-1", "web"), eviction("bare"), eviction("cache-1", "cache", scratch)
    assert [one.destructive for one in evictions] == [False, True, True]
    # The pod that replaces it on the batch's next node is covered by the same plan.
    assert eviction("cache-2", "cache", scratch).data == evictions[2].data
    assert eviction("other").data != evictions[1].data


APT = "deb [signed-by=/k.gpg] https://mirror.example/core:/stable:/v1.{}/deb/ /\n"
RPM = "[kubernetes]\nbaseurl=https://m.example/core:/stable:/v1.{0}/rpm/\ngpgkey=https://m.example/core:/stable:/v1.{0}/k\n"
CRI_O = "deb https://mirror.example/addons:/cri-o:/stable:/v1.32/deb/ /\n"


@pytest.mark.parametrize(
    ("files", "changed"),
    [
        ({"a": APT.format(32), "b": CRI_O}, {"a": APT.format(33)}),
        ({"a": RPM.format(32)}, {"a": RPM.format(33)}),
        ({"a": f"# {APT.format(33)}{APT.format(32)}"}, {"a": f"# {APT.format(33)}{APT.format(33)}"}),
        ({"a": APT.format(32), "b": APT.format(33)}, {}),
    ],
)
def test_only_kubernetes_own_repository_moves_to_the_new_minor(files, changed):
    assert programs.switched(files, "v1.33.4") == changed


@pytest.mark.parametrize(
    ("has", "wanted", "remedy"),
    [
        ("v3.5.16", "v3.5.33", ""),
        ("v3.5.33", "v3.6.14", ""),
        ("v3.5.24", "v3.6.14", "First upgrade with etcd_version set to v3.5.32"),
        ("v3.5.33", "v3.7.1", "First upgrade with etcd_version set to v3.6.11"),
        ("v3.6.14", "v3.5.33", "v3.6.14 or later"),
        ("v3.7.1", "v3.9.0", "another"),
    ],
)
def test_etcd_moves_forward_by_its_own_rules(has, wanted, remedy):
    found = [problem.remedy for problem in etcd.version_problems(wanted, [has])]
    assert [remedy in one for one in found] == [True] * bool(remedy)


def test_certificates_are_read_without_the_keys_beside_them(tmp_path):
    own = issuing.issue(issuing.new_ca("ca"), "kubelet")
    certificate, key = (base64.b64encode(pem.encode()).decode() for pem in (own.certificate, own.key))
    files = {
        "both.pem": own.key + own.certificate.rstrip(),
        "a b.conf": f"- user:\n    client-certificate-data: {certificate}\n    client-key-data: {key}\n",
        "one-line.conf": f'{{"client-certificate-data": "{certificate}", "client-key-data": "{key}"}}',
        "flow.conf": f"user: {{client-certificate-data: {certificate}, client-key-data: {key}}}",
        "broken.pem": "-----BEGIN CERTIFICATE-----\nnonsense\n-----END CERTIFICATE-----\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    text = script("certificates", mark=sections.MARK, patterns=f"{tmp_path}/*\n/nowhere/*").text
    output = subprocess.run(["sh"], input=text.encode(), capture_output=True, check=True).stdout
    assert (b"PRIVATE" in output, key.encode() in output) == (False, False)
    assert reading.parse(output) == {
        str(tmp_path / name): pki.certificates(own.certificate)[0] for name in files if name != "broken.pem"
    }


def test_a_renewed_certificate_keeps_its_key_and_names():
    ca = issuing.new_ca("etcd-ca")
    old = issuing.issue(ca, "member", ["member", "192.0.2.1"]).certificate
    new = issuing.renew(ca, old)
    assert (new != old, pki.is_issued_by(new, ca.certificate)) == (True, True)
    assert (pki.ca_hashes(new), pki.names_in(new)) == (pki.ca_hashes(old), {"member", "192.0.2.1"})


def test_repair_gives_each_unrepairable_step_a_title_without_its_stored_name():
    steps = [unrepairable.of_kubelet(), unrepairable.of_foreign_hub(), unrepairable.of_mirrors()]
    for step, warning in zip(steps, unrepairable.for_repair(steps), strict=True):
        assert warning.name == f"warn-{step.name}"
        assert warning.title.startswith("Look for")
        assert step.name not in warning.title
