"""The fields that keep a kubelet's settings once kubeadm writes its configuration file."""

import pytest

from provisioning.state.kubelets import kept_settings


@pytest.mark.parametrize(
    ("own", "shared", "running", "kept"),
    [
        ({"maxPods": 50}, {}, {"maxPods": 50}, {"maxPods": 50}),
        ({"maxPods": 50}, {"maxPods": 50}, {"maxPods": 50}, {}),
        ({"syncFrequency": "60s"}, {"syncFrequency": "1m0s"}, {"syncFrequency": "1m0s"}, {}),
        ({"maxPods": 50}, {}, {"maxPods": 30}, {}),  # a flag overrides it
        (
            {"maxParallelImagePulls": 5},
            {},
            {"maxParallelImagePulls": 5, "serializeImagePulls": False},
            {"maxParallelImagePulls": 5, "serializeImagePulls": False},
        ),
        (
            {"evictionHard": {"memory.available": "1Gi"}},
            {"evictionHard": {"nodefs.available": "10%"}},
            {"evictionHard": {"memory.available": "1Gi"}},
            {"evictionHard": {"memory.available": "1Gi", "nodefs.available": "0%"}},
        ),
        ({"misspelled": 1}, {}, {}, {}),
        ({"staticPodPath": "/a", "kind": "KubeletConfiguration"}, {}, {"staticPodPath": "/a"}, {}),
        ({"failSwapOn": False}, {}, {"failSwapOn": False}, {"failSwapOn": False}),
        ({}, {"syncFrequency": "0s"}, {"syncFrequency": "1m0s"}, {}),
        ({}, {"maxPods": 200}, {"maxPods": 110}, {"maxPods": 110}),
        ({}, {"failSwapOn": False}, {"failSwapOn": True}, {"failSwapOn": True}),
        (
            {},
            {"rotateCertificates": True, "clusterDNS": ["a"]},
            {},
            {"rotateCertificates": False, "clusterDNS": []},
        ),
        (
            {"authentication": {"webhook": {"enabled": False}, "anonymous": {"enabled": False}}},
            {
                "authentication": {
                    "webhook": {"enabled": True, "cacheTTL": "0s"},
                    "anonymous": {"enabled": False},
                }
            },
            {
                "authentication": {
                    "webhook": {"enabled": False, "cacheTTL": "2m"},
                    "anonymous": {"enabled": False},
                }
            },
            {"authentication": {"webhook": {"enabled": False}}},
        ),
        (
            {"kubeReserved": {"cpu": "1", "memory": "1Gi"}},
            {"kubeReserved": {"cpu": "1"}},
            {"kubeReserved": {"cpu": "1", "memory": "1Gi"}},
            {"kubeReserved": {"cpu": "1", "memory": "1Gi"}},
        ),
    ],
)
def test_only_what_would_change_is_kept(own, shared, running, kept):
    assert kept_settings.fields(own, shared, running) == kept


def test_what_the_inventory_states_is_left_out():
    kept = {"maxPods": 50, "kubeReserved": {"cpu": "1", "memory": "1Gi"}, "logging": {"format": "json"}}
    stated = {"maxPods": 60, "kubeReserved": {"cpu": "2"}, "logging": {"format": "text"}}
    assert kept_settings.without(kept, stated) == {"kubeReserved": {"memory": "1Gi"}}
