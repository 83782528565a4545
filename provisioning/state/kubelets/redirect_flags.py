"""The two flags that send the kubelet through YurtHub, in kubeadm-flags.env."""

import re

from provisioning.errors import Failure
from provisioning.remote import paths

HUB_FLAG = f"--kubeconfig={paths.HUB_KUBECONFIG}"
# Exactly what OpenYurt's node-servant appends, including spaces, so either tool can undo the other's edit.
FRAGMENT = f"  {HUB_FLAG} --bootstrap-kubeconfig= "
SETTING = re.compile(r"(?m)^(?![ \t]*[#;]).+\n?")  # any line but a comment
ARGUMENTS = re.compile(r'(?m)^KUBELET_KUBEADM_ARGS="(?:[^"\\]|\\[\s\S])*(?=")')


def has_redirect(text: str) -> bool:
    return any(HUB_FLAG in line for line in SETTING.findall(text))


def with_redirect(text: str) -> str:
    if has_redirect(text):
        return text
    assignments = list(ARGUMENTS.finditer(text))
    if not assignments:
        raise Failure(
            f'{paths.KUBELET_FLAGS} has no KUBELET_KUBEADM_ARGS="..." line.',
            "Write it again with `kubeadm upgrade node phase kubelet-config`, or by hand.",
            about=text,
        )
    end = assignments[-1].end()
    return text[:end] + FRAGMENT + text[end:]


def without_redirect(text: str) -> str:
    """Return the file without the two YurtHub flags, even if they have been moved."""
    if not has_redirect(text):
        return text
    # A flag that was added directly after the fragment needs the fragment's trailing space.
    text = _remove(re.escape(FRAGMENT), text)
    return (
        _remove(f" *(?:{re.escape(HUB_FLAG)}|--bootstrap-kubeconfig=)", text) if has_redirect(text) else text
    )


def _remove(pattern: str, text: str) -> str:
    return SETTING.sub(lambda line: re.sub(rf'{pattern}(?=["\s])', "", line[0]), text)
