"""Removing what older OpenYurt tools wrote into a kubelet's files. Everything else in the files is kept."""

import re
from collections.abc import Mapping

from nodes.validators import OPENYURT_LABELS
from provisioning.remote import paths
from provisioning.state.kubelets.redirect_flags import HUB_FLAG, SETTING, has_redirect

KUBECONFIG_FLAG = f"--kubeconfig={paths.KUBELET_KUBECONFIG}"
BOOTSTRAP_FLAG = f"--bootstrap-kubeconfig={paths.BOOTSTRAP_KUBECONFIG}"


def drop_ins(files: Mapping[str, str]) -> dict[str, str]:
    return {path: text for path, text in files.items() if re.search(r"/kubelet\.service\.d/.*\.conf$", path)}


def restored_drop_ins(files: Mapping[str, str]) -> dict[str, str | None]:
    """Return the drop-ins with kubeadm's two kubeconfig flags restored.

    The .bk copy is not used, because the drop-in may have been edited since the copy was made.
    """
    found = drop_ins(files)
    bootstraps = any(BOOTSTRAP_FLAG in line for text in found.values() for line in SETTING.findall(text))
    flags = KUBECONFIG_FLAG if bootstraps else f"{BOOTSTRAP_FLAG} {KUBECONFIG_FLAG}"
    fixed: dict[str, str | None] = {}
    for path, text in sorted(found.items()):
        if has_redirect(text):  # yurtctl left a space where it removed the first flag
            fixed |= {path: _replace(rf"(?:(?<==) )?{re.escape(HUB_FLAG)}", flags, text), f"{path}.bk": None}
        elif not bootstraps and KUBECONFIG_FLAG in text:
            fixed[path] = _replace(re.escape(KUBECONFIG_FLAG), flags, text)
    return fixed


def with_rotation(flags: str) -> str:
    """Enable certificate rotation, which `yurtadm join` disabled because the kubelet had no certificate."""
    return _without(r"--rotate-certificates=false", flags)


def without_openyurt_labels(flags: str) -> str:
    """Remove OpenYurt's labels from --node-labels, or the kubelet would set them if it registered again."""

    def others(flag: re.Match[str]) -> str:
        kept = [one for one in flag[1].split(",") if one.partition("=")[0] not in OPENYURT_LABELS]
        return flag[0] if kept == flag[1].split(",") else f"--node-labels={','.join(kept) or _NO_LABELS}"

    labelled = SETTING.sub(lambda line: re.sub(r'--node-labels=([^\s"]+)', others, line[0]), flags)
    return _without(f"--node-labels={_NO_LABELS}", labelled)


_NO_LABELS = "\0"


def _without(flag: str, text: str) -> str:
    return _replace(rf' {flag}(?=["\s])|{flag}(?: |(?="))', "", text)


def _replace(pattern: str, replacement: str, text: str) -> str:
    return SETTING.sub(lambda line: re.sub(pattern, replacement, line[0]), text)
