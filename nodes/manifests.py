"""Reading the Kubernetes objects that a user gives as YAML."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml
from django.core.exceptions import ValidationError

Object = dict[str, Any]

MAX_OBJECTS = 500
MAX_VALUES, MAX_CHARACTERS, MAX_DEPTH = 500_000, 20_000_000, 100  # after aliases are expanded

# These become parts of a REST path. The names of RBAC roles may contain colons and capitals.
API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]{0,252}/)?[a-z][a-z0-9-]{0,62}")
KIND = re.compile(r"[A-Za-z][A-Za-z0-9-]{0,62}")
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:@-]{0,252}")
# The output of `kubectl get` includes these fields, but an object that has them cannot be created.
SERVER_FIELDS = ("uid", "resourceVersion", "managedFields", "creationTimestamp", "generation", "selfLink")


def describe(item: Object) -> str:
    namespace, name = item["metadata"].get("namespace"), item["metadata"]["name"]
    return f"{item['kind']} {namespace}/{name}" if namespace else f"{item['kind']} {name}"


def parse_manifests(text: str, *, with_secrets: bool = False) -> list[Object]:
    objects: dict[tuple[str, ...], Object] = {}
    for number, document in enumerate(_documents(text), 1):
        for entry in _flattened(document) if document is not None else ():
            item = _checked(entry, f"Document {number}", with_secrets=with_secrets)
            group, metadata = item["apiVersion"].rpartition("/")[0], item["metadata"]
            key = (group, item["kind"], metadata.get("namespace") or "default", metadata["name"])
            if objects.setdefault(key, item) != item:
                raise ValidationError(
                    f"{describe(item)} is defined twice, with different contents. Remove one of the two."
                )
            if len(objects) > MAX_OBJECTS:
                raise ValidationError(
                    f"The manifests contain more than {MAX_OBJECTS} objects. Split them into several add-ons."
                )
    return list(objects.values())


class _Loader(yaml.SafeLoader):
    """Reads dates and a lone `=` as strings, as Kubernetes does."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: str(node.value))


def _documents(text: str) -> list[Any]:
    try:
        nodes = list(yaml.compose_all(text, _Loader))
        _refuse_if_huge(nodes)
        # A round trip through JSON turns keys into strings, and gives each alias its own copy.
        return json.loads(json.dumps([_Loader("").construct_document(one) for one in nodes], allow_nan=False))
    except yaml.MarkedYAMLError as error:  # its message quotes the line, which may contain a secret
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValidationError(
            f"The manifests are not valid YAML{line}: {error.problem}. Fix the syntax."
        ) from None
    except RecursionError:
        raise _too_big() from None
    except (yaml.YAMLError, ValueError, TypeError, LookupError):
        raise ValidationError(
            "The manifests contain a control character, or a value that JSON cannot express. "
            "Use only strings, finite numbers, booleans, lists and mappings."
        ) from None


def _refuse_if_huge(documents: list[yaml.Node]) -> None:
    """Check the size before constructing any object, since merge keys multiply during construction."""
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
        "The manifests are too large or too deeply nested once their aliases are expanded. "
        "Remove aliases that refer to themselves or to other aliases."
    )


def _flattened(document: Any) -> Iterator[Any]:
    if isinstance(document, dict) and str(document.get("kind")).endswith("List") and "items" in document:
        items = document["items"] or []
        for item in items if isinstance(items, list) else [items]:
            yield from _flattened(item)
    else:
        yield document


def _checked(item: Any, where: str, *, with_secrets: bool) -> Object:
    if not isinstance(item, dict):
        raise ValidationError(
            f"{where} is not a Kubernetes object. Provide the contents of the manifests, not a path or URL."
        )
    if item.get("kind") == "Secret" and not with_secrets:
        raise ValidationError(
            f"{where} contains a Secret, but a run's parameters are stored and shown in plain text. "
            "Remove the Secret, and install it as an add-on once the cluster exists."
        )
    metadata = item["metadata"] if isinstance(item.get("metadata"), dict) else {}
    for field, value, pattern, example in (
        ("apiVersion", item.get("apiVersion"), API_VERSION, "apps/v1"),
        ("kind", item.get("kind"), KIND, "DaemonSet"),
        ("metadata.name", metadata.get("name"), NAME, "my-network"),
        ("metadata.namespace", metadata.get("namespace") or "default", NAME, "kube-system"),
    ):
        if not isinstance(value, str) or not pattern.fullmatch(value):
            problem = f"no {field}" if value is None else f"the invalid {field} {value!r:.80}"
            raise ValidationError(
                f"{where} has an object with {problem}. Set {field} to a value such as {example}."
            )
    if not isinstance(metadata.get("annotations") or {}, dict):
        raise ValidationError(f"{where} has annotations that are not a mapping. Write them as `key: value`.")
    return item | {"metadata": {key: value for key, value in metadata.items() if key not in SERVER_FIELDS}}
