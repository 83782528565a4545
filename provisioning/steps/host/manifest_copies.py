"""Finding static pods that two files define. The kubelet loads every file whose name starts with no dot."""

from collections import defaultdict
from collections.abc import Iterator

from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.documents import dig
from provisioning.state.kubelets import config_file
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import files_with

USUAL = {*paths.CONTROL_PLANE_MANIFESTS, paths.ETCD_MANIFEST, *paths.HUB_MANIFESTS}


def problems(ctx: Context) -> Iterator[Failure]:
    present = [path for path in ctx.facts.changed_at if path.startswith(f"{paths.MANIFESTS}/")]
    if USUAL.issuperset(present):
        return
    files, by_pod = files_with(ctx, present), defaultdict(list)
    for path in sorted(present, key=lambda path: (path not in USUAL, len(path), path)):
        metadata = dig(config_file.parse(files.get(path, "")), "metadata")
        if name := dig(metadata, "name"):
            by_pod[f"{metadata.get('namespace', 'default')}/{name}"].append(path)
    for pod, (original, *copies) in by_pod.items():
        for copy in copies:
            yield Failure(
                f"{copy} on {ctx.node} defines the same static pod as {original}, {pod}. "
                "The kubelet loads both files, and may run the copy after the original has changed.",
                f"Move the copy out of {paths.MANIFESTS}.",
                about=copy,
            )
