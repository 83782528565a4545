"""A new cluster's pod network: Flannel, or the user's own manifests."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import yaml
from django.core.exceptions import ValidationError

from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.remote.kube import Kube, Object, api_path
from provisioning.steps.context import Context, Step

FLANNEL = Path(__file__).with_name("flannel.yaml")
MAX_OBJECTS = 500
MAX_VALUES, MAX_CHARACTERS, MAX_DEPTH = 500_000, 20_000_000, 100  # once aliases are written out

# These become parts of a REST path. Names of roles may hold colons and capitals.
API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]{0,252}/)?[a-z][a-z0-9-]{0,62}")
KIND = re.compile(r"[A-Za-z][A-Za-z0-9-]{0,62}")
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:@-]{0,252}")
# Found in what `kubectl get` prints. With them, an object could not be created.
SERVER_FIELDS = ("uid", "resourceVersion", "managedFields", "creationTimestamp", "generation", "selfLink")

# The server fills in defaults and rewrites quantities, so an object is known by a digest, not by its fields.
APPLIED = "nodeyard/applied"
FIRST_KINDS = ("Namespace", "CustomResourceDefinition")


class PodNetwork(Step):
    name = "pod-network"
    title = "Install the pod network"

    def __init__(self, objects: Sequence[Object]) -> None:
        self.objects = sorted(objects, key=lambda item: item["kind"] not in FIRST_KINDS)

    def check(self, ctx: Context) -> Verdict:
        missing = self.objects
        if missing and not ctx.will_change("kubeadm-init"):
            missing = [item for item, _ in self._missing(ctx.kube)]
        return Needed("".join(f"Apply {_describe(item)}\n" for item in missing)) if missing else Done()

    def apply(self, ctx: Context) -> None:
        unserved = set()
        # The rest goes ahead of an unknown kind: it may hold the operator that brings the CRD.
        for item, path in self._missing(ctx.kube):
            if path:
                ctx.kube.apply(path, _stamped(item))
                ctx.log(f"Applied {_describe(item)}.")
            else:
                unserved.add("{kind} of {apiVersion}".format_map(item))
        if unserved:
            raise Wait(
                f"the API server to serve {', '.join(sorted(unserved))}",
                ctx.timeout,
                "Check the kind and its apiVersion, and that the manifests bring its CRD.",
            )

    def _missing(self, kube: Kube) -> Iterator[tuple[Object, str | None]]:
        """Each object that is absent or was applied otherwise, with its path if its kind is served."""
        resources = cache(kube.resources)
        for item in self.objects:
            resource = resources(item["apiVersion"]).get(item["kind"])
            path = _path(item, resource) if resource else None
            found = kube.get(path) if path else None
            if not found or found["metadata"].get("annotations", {}).get(APPLIED) != _digest(item):
                yield item, path


def _path(item: Object, resource: Object) -> str:
    metadata = item["metadata"]
    scope = f"/namespaces/{metadata.get('namespace') or 'default'}" if resource["namespaced"] else ""
    return f"{api_path(item['apiVersion'])}{scope}/{resource['name']}/{metadata['name']}"


def _digest(item: Object) -> str:
    return hashlib.sha256(json.dumps(item, sort_keys=True).encode()).hexdigest()


def _stamped(item: Object) -> Object:
    annotations = (item["metadata"].get("annotations") or {}) | {APPLIED: _digest(item)}
    return item | {"metadata": item["metadata"] | {"annotations": annotations}}


def _describe(item: Object) -> str:
    namespace, name = item["metadata"].get("namespace"), item["metadata"]["name"]
    return f"{item['kind']} {namespace}/{name}" if namespace else f"{item['kind']} {name}"


# The default network.


def flannel(pod_ranges: list[str]) -> list[Object]:
    """For one IPv4 range, one IPv6 range, or one of each."""
    ranges = {network.version: str(network) for network in map(ip_network, pod_ranges)}
    if not ranges or len(ranges) < len(pod_ranges):
        raise ValidationError("Flannel takes one pod range per IP family. Give one, or one of each.")
    settings: Object = {"EnableIPv4": 4 in ranges, "EnableIPv6": 6 in ranges, "Backend": {"Type": "vxlan"}}
    settings |= {"Network" if version == 4 else "IPv6Network": cidr for version, cidr in ranges.items()}

    objects = {item["kind"]: item for item in parse_manifests(FLANNEL.read_text())}
    objects["ConfigMap"]["data"]["net-conf.json"] = json.dumps(settings, sort_keys=True)
    # The default route may not be the way to the other nodes. With IPv6 the node's address
    # can be of a family by which flanneld finds no interface.
    if 6 not in ranges:
        objects["DaemonSet"]["spec"]["template"]["spec"]["containers"][0]["args"] = ["--iface=$(NODE_IP)"]
    return list(objects.values())


def flannel_images() -> list[str]:
    return re.findall(r"(?m)^ +image: (?:&\w+ )?(\w\S+)", FLANNEL.read_text())


# The user's manifests.


def parse_manifests(text: str) -> list[Object]:
    objects: dict[tuple[str, ...], Object] = {}
    for number, document in enumerate(_documents(text), 1):
        for entry in _flattened(document) if document is not None else ():
            item = _checked(entry, f"Document {number}")
            group, metadata = item["apiVersion"].rpartition("/")[0], item["metadata"]
            key = (group, item["kind"], metadata.get("namespace") or "default", metadata["name"])
            if objects.setdefault(key, item) != item:
                raise ValidationError(f"{_describe(item)} is given twice, differently. Keep one.")
            if len(objects) > MAX_OBJECTS:
                raise ValidationError(
                    f"The manifests hold more than {MAX_OBJECTS} objects. "
                    "Give only the pod network, and apply the rest with the kubeconfig afterwards."
                )
    return list(objects.values())


class _Loader(yaml.SafeLoader):
    """As in Kubernetes, a date and a lone `=` are text."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: str(node.value))


def _documents(text: str) -> list[Any]:
    try:
        nodes = list(yaml.compose_all(text, _Loader))
        _refuse_if_huge(nodes)
        # Through JSON, so that keys are text and aliases share nothing.
        return json.loads(json.dumps([_Loader("").construct_document(one) for one in nodes], allow_nan=False))
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a secret
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValidationError(f"The manifests are not YAML{line}: {error.problem}. Correct that.") from None
    except RecursionError:
        raise _too_big() from None
    except (yaml.YAMLError, ValueError, TypeError, LookupError):
        raise ValidationError(
            "The manifests hold a control character, or a value that JSON cannot express. "
            "Use only text, finite numbers, booleans, lists and mappings."
        ) from None


def _refuse_if_huge(documents: list[yaml.Node]) -> None:
    """Before anything is built from them, since merge keys multiply while that is done."""
    pending, values, characters = [(node, 0) for node in documents], 0, 0
    while pending:
        node, depth = pending.pop()
        if isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
        else:
            is_mapping = isinstance(node, yaml.MappingNode)
            children = [half for pair in node.value for half in pair] if is_mapping else node.value
            values += len(children)
            pending += [(child, depth + 1) for child in children]
        if values > MAX_VALUES or characters > MAX_CHARACTERS or depth > MAX_DEPTH:
            raise _too_big()


def _too_big() -> ValidationError:
    return ValidationError(
        "The manifests are too large or too deeply nested once their aliases are written out. "
        "Remove aliases that refer to themselves or to other aliases, and give only the pod network."
    )


def _flattened(document: Any) -> Iterator[Any]:
    if isinstance(document, dict) and str(document.get("kind")).endswith("List") and "items" in document:
        items = document["items"] or []
        for item in items if isinstance(items, list) else [items]:
            yield from _flattened(item)
    else:
        yield document


def _checked(item: Any, where: str) -> Object:
    if not isinstance(item, dict):
        raise ValidationError(
            f"{where} is no Kubernetes object. Give the manifests' text, not a path or URL."
        )
    if item.get("kind") == "Secret":
        raise ValidationError(
            f"{where} holds a Secret, and a run's parameters are stored and shown in plain. "
            "Leave it out, and apply it with the kubeconfig afterwards."
        )
    metadata = item["metadata"] if isinstance(item.get("metadata"), dict) else {}
    for field, value, pattern, example in (
        ("apiVersion", item.get("apiVersion"), API_VERSION, "apps/v1"),
        ("kind", item.get("kind"), KIND, "DaemonSet"),
        ("metadata.name", metadata.get("name"), NAME, "my-network"),
        ("metadata.namespace", metadata.get("namespace") or "default", NAME, "kube-system"),
    ):
        if not isinstance(value, str) or not pattern.fullmatch(value):
            problem = f"no {field}" if value is None else f"the unusable {field} {value!r:.80}"
            raise ValidationError(f"{where} has an object with {problem}. Give one such as {example}.")
    if not isinstance(metadata.get("annotations") or {}, dict):
        raise ValidationError(f"{where} has annotations that are no mapping. Write them as `key: value`.")
    return item | {"metadata": {key: value for key, value in metadata.items() if key not in SERVER_FIELDS}}
