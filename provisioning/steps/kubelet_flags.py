"""The two flags that send the kubelet through YurtHub, in kubeadm-flags.env."""

import re

from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.steps.membership import HUB_FLAG

# Exactly what upstream's node-servant appends, spaces included, so either tool can undo the other's work.
FRAGMENT = f"  {HUB_FLAG} --bootstrap-kubeconfig= "
ARGUMENTS = re.compile(r'(?m)^KUBELET_KUBEADM_ARGS="(?:[^"\\]|\\[\s\S])*(?=")')


def with_redirect(text: str) -> str:
    if HUB_FLAG in text:
        return text
    assignments = list(ARGUMENTS.finditer(text))
    if not assignments:
        raise Failure(
            f'{paths.KUBELET_FLAGS} has no KUBELET_KUBEADM_ARGS="..." line.',
            "Write it again with `kubeadm upgrade node phase kubelet-config`, or by hand.",
        )
    end = assignments[-1].end()
    return text[:end] + FRAGMENT + text[end:]


def without_redirect(text: str) -> str:
    """The file as it is now, less our two flags, however they have been moved about."""
    if HUB_FLAG not in text:
        return text
    # A flag that was added right after ours leans on the fragment's last space.
    text = re.sub(rf'{re.escape(FRAGMENT)}(?=["\s])', "", text)
    if HUB_FLAG not in text:
        return text
    return re.sub(rf' *(?:{re.escape(HUB_FLAG)}|--bootstrap-kubeconfig=)(?=["\s])', "", text)
