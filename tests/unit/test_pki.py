import base64
import json

import pytest

from provisioning.remote import pki
from tests.unit.certificates import EXPIRY, certificate, new_key

KEY = new_key()
CA, OTHER_CA = certificate("kubernetes", KEY), certificate("kubernetes", new_key())
LEAF = certificate("system:node:a", new_key(), issuer="kubernetes", issuer_key=KEY)


def test_a_ca_is_known_by_its_key():
    assert pki.same_ca(CA, certificate("kubernetes", KEY))
    assert pki.same_ca(OTHER_CA + CA, CA)
    assert not pki.same_ca(CA, OTHER_CA)
    assert not pki.same_ca("", "")


def test_a_certificate_tells_its_issuer_name_and_end():
    assert pki.is_issued_by(LEAF, OTHER_CA + CA)
    assert not pki.is_issued_by(LEAF, OTHER_CA)
    assert (pki.common_name(LEAF), pki.expiry(LEAF)) == ("system:node:a", EXPIRY)
    assert (pki.common_name("\udcff"), pki.expiry(LEAF[:-100])) == ("", None)


def test_a_kubeconfig_gives_its_current_context():
    def data(text):
        return base64.b64encode(text.encode()).decode()

    document = {
        "current-context": "b",
        "contexts": [{"name": "b", "context": {"cluster": "b", "user": "b"}}],
        "clusters": [
            {"name": "a", "cluster": {"server": "https://a"}},
            {"name": "b", "cluster": {"server": "https://b", "certificate-authority-data": data(CA)}},
        ],
        "users": [
            {"name": "b", "user": {"client-certificate-data": data(LEAF), "client-key-data": data("SECRET")}}
        ],
    }
    config = pki.Kubeconfig.parse(json.dumps(document))
    assert config == pki.Kubeconfig("https://b", CA, LEAF + "SECRET")
    assert "SECRET" not in repr(config)


@pytest.mark.parametrize(
    "text", ["", "text", "{", "clusters: 1", "clusters: [{}]", "\udcff", "- " * 2000], ids=len
)
def test_a_broken_kubeconfig_gives_empty_values(text):
    assert pki.Kubeconfig.parse(text) == pki.Kubeconfig()
