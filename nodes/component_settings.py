"""Validators for the settings of Kubernetes' components: the kubelet and the control plane."""

import json
import re

from django.core.exceptions import ValidationError

from nodes import validators

MAX_CHARACTERS = 32 * 1024
SET_BY_KUBEADM = ("containerRuntimeEndpoint", "staticPodPath", "registerWithTaints", "providerID")
# The kubelet does not start if one of these has a number where it expects text, as in `cpu: 1`.
MAPS_OF_TEXT = (
    *("evictionHard", "evictionSoft", "evictionSoftGracePeriod", "evictionMinimumReclaim"),
    *("kubeReserved", "systemReserved"),
)
RESERVED_CONTROL_PLANE_ARGUMENTS = {
    **dict.fromkeys(("etcd-servers", "etcd-cafile", "etcd-certfile", "etcd-keyfile"), "the etcd workflows"),
    **dict.fromkeys(("advertise-address", "secure-port", "kubeconfig", "client-ca-file"), "kubeadm"),
    **dict.fromkeys(("service-cluster-ip-range", "cluster-cidr"), "kubeadm, from the cluster's networks"),
}
POOL_EXAMPLE = '{"shops": {"kubelet_args": {"v": "2"}, "kubelet_config": {"maxPods": 50}}}'


def validate_kubelet_config(config: object) -> None:
    if not isinstance(config, dict):
        raise ValidationError('Provide fields of a KubeletConfiguration, such as {"maxPods": 50}.')
    if len(json.dumps(config)) > MAX_CHARACTERS:
        raise ValidationError(f"The configuration is longer than the limit of {MAX_CHARACTERS} characters.")
    for name, value in config.items():
        if not re.fullmatch(r"[a-z][A-Za-z0-9]*", name):
            raise ValidationError(
                f"{name!r:.80} is not a field of a KubeletConfiguration: write it in camel case, as maxPods."
            )
        if name in ("apiVersion", "kind", *SET_BY_KUBEADM):
            raise ValidationError(f"Remove {name}, which Nodeyard or kubeadm sets.")
        if value is None:
            raise ValidationError(f"{name} has no value. Give it one, or remove it.")
        is_map_of_text = isinstance(value, dict) and all(isinstance(one, str) for one in value.values())
        if name in MAPS_OF_TEXT and not is_map_of_text:
            raise ValidationError(f'Write {name} as a map with its values in quotes, such as {{"cpu": "1"}}.')


POOL_SETTINGS = {
    "kubelet_args": validators.validate_kubelet_arguments,
    "kubelet_config": validate_kubelet_config,
}


def validate_pool_settings(pools: object) -> None:
    if not isinstance(pools, dict) or len(pools) > validators.MAX_ENTRIES:
        raise ValidationError(
            f"Provide an object of up to {validators.MAX_ENTRIES} pools, as {POOL_EXAMPLE}."
        )
    for pool, settings in pools.items():
        validators.validate_pool(pool)
        if not isinstance(settings, dict) or settings.keys() - POOL_SETTINGS.keys():
            raise ValidationError(
                f"A pool can have only {' and '.join(POOL_SETTINGS)}, as in {POOL_EXAMPLE}."
            )
        for name, value in settings.items():
            POOL_SETTINGS[name](value)


def validate_control_plane_arguments(arguments: object) -> None:
    validators.validate_arguments(arguments, RESERVED_CONTROL_PLANE_ARGUMENTS)
