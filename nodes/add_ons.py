"""A cluster's add-ons as the inventory has them: Helm charts with values, or manifests."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import pydantic
from django.core.exceptions import ValidationError
from pydantic import Field

from nodes.manifests import describe, parse_manifests
from nodes.validators import DNS_LABEL

MAX_ADD_ONS, MAX_CHARACTERS = 50, 900_000
OF_OPENYURT, POD_NETWORKS = ("yurt-manager", "yurthub"), ("cilium", "calico")
SECRET_REFERENCE = re.compile(r"\$\{secret:([A-Za-z0-9][A-Za-z0-9._-]*)\}")
SECRET_KEY = re.compile(r"(?i)(password|passphrase|token|(secret|access|api|private)_?key|client_?secret)$")
NAMES_ANOTHER_OBJECT = re.compile(r"(?i)^(existing|use|automount)")
USE_A_SECRET = "Store the value as a secret of the cluster, and write ${secret:NAME} in its place."
EXAMPLE = '[{"name": "web", "repository": "https://charts.example", "chart": "web", "version": "1.2.3"}]'


class AddOn(pydantic.BaseModel, frozen=True, extra="forbid", strict=True):
    name: str = Field(pattern=f"^{DNS_LABEL}$", max_length=53, description="The name of the Helm release.")
    namespace: str = Field(
        "kube-system", pattern=f"^{DNS_LABEL}$", description="The release's namespace. It is created."
    )
    repository: str = Field(
        "",
        pattern=r"^((https|oci)://[A-Za-z0-9][A-Za-z0-9.:/_~-]*)?$",
        max_length=300,
        description="The chart's repository, as https://host/path or oci://host/path, without a login.",
    )
    chart: str = Field(
        "", pattern=r"^([a-z0-9][a-z0-9._-]*)?$", max_length=100, description="The chart's name."
    )
    version: str = Field(
        "",
        pattern=r"^(v?[0-9]+\.[0-9]+\.[0-9]+([-+][A-Za-z0-9.+-]+)?)?$",
        max_length=100,
        description="The chart's exact version, such as 1.2.3.",
    )
    digest: str = Field(
        "",
        pattern=r"^((sha256:)?[0-9a-f]{64})?$",
        description="The SHA-256 of the chart's archive. By default, the first installation pins it.",
    )
    values: dict[str, Any] = Field({}, description="The chart's values. Write a secret as ${secret:NAME}.")
    manifests: str = Field("", description="Kubernetes objects as YAML, instead of a chart.")
    once: bool = Field(False, description="Install the add-on once, and then leave it to another tool.")

    def __str__(self) -> str:
        return self.name

    @property
    def source(self) -> str:
        return f"{self.repository.rstrip('/')}/{self.chart} {self.version}" if self.chart else "manifests"

    @property
    def entry_digest(self) -> str:
        fields = self.model_dump(exclude={"once"}, exclude_defaults=True)
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()

    @property
    def secret_names(self) -> set[str]:
        return set(SECRET_REFERENCE.findall(json.dumps(self.values) + self.manifests))


def with_secrets(value: Any, secrets: Mapping[str, str]) -> Any:
    """Fill in the secrets of a parsed document, so that a secret's text cannot change its structure."""
    if isinstance(value, dict):
        return {key: with_secrets(inner, secrets) for key, inner in value.items()}
    if isinstance(value, list):
        return [with_secrets(inner, secrets) for inner in value]
    return SECRET_REFERENCE.sub(lambda used: secrets[used[1]], value) if isinstance(value, str) else value


def validate_add_ons(entries: object) -> None:
    if not isinstance(entries, list) or len(entries) > MAX_ADD_ONS:
        raise ValidationError(f"Provide a list of up to {MAX_ADD_ONS} add-ons, such as {EXAMPLE}.")
    if len(json.dumps(entries)) > MAX_CHARACTERS:
        raise ValidationError(f"The add-ons are longer than {MAX_CHARACTERS} characters. Use charts instead.")
    names: set[str] = set()
    for number, entry in enumerate(entries, 1):
        add_on = _parsed(entry, number)
        if add_on.name in names:
            raise ValidationError(f"There are two add-ons named {add_on}. Remove or rename one of them.")
        names.add(add_on.name)
        for problem in _problems(add_on):
            raise ValidationError(f"The add-on {add_on} {problem}")


def _parsed(entry: object, number: int) -> AddOn:
    try:
        return AddOn.model_validate(entry)
    except pydantic.ValidationError as error:
        field = str(next(iter(error.errors()[0]["loc"]), "name"))
    name = entry.get("name") if isinstance(entry, dict) and field != "name" else None
    which = f"The add-on {name!s:.60}" if name else f"Add-on {number}"
    if field not in AddOn.model_fields:
        known = ", ".join(AddOn.model_fields)
        raise ValidationError(f"{which} has the unknown field {field!r:.80}. Use only: {known}.")
    rule = " Use lower-case letters, digits and hyphens." * field.startswith("name")
    raise ValidationError(f"{which} has no valid `{field}`: {AddOn.model_fields[field].description}{rule}")


def _problems(add_on: AddOn) -> Iterator[str]:
    of_chart = (add_on.repository, add_on.chart, add_on.version)
    if add_on.manifests and (any(of_chart) or add_on.values or add_on.digest):
        yield "has both `manifests` and the fields of a chart. Split it into two add-ons."
    if not (add_on.manifests or all(of_chart) or add_on.name in (*OF_OPENYURT, *POD_NETWORKS)):
        yield "needs either `manifests`, or all of `repository`, `chart` and `version`."
    for path in _literal_secrets(add_on.values):
        yield f"has a secret in plain text at values{path:.200}. {USE_A_SECRET}"
    try:
        objects = parse_manifests(add_on.manifests, with_secrets=True)
    except ValidationError as error:
        raise ValidationError(f"The add-on {add_on} has invalid manifests. {error.messages[0]}") from None
    for item in (one for one in objects if one["kind"] == "Secret"):
        texts = item.get("stringData") or {}
        is_referred = isinstance(texts, dict) and all(
            SECRET_REFERENCE.search(str(one)) for one in texts.values()
        )
        if item.get("data") or not is_referred:
            yield f"has the contents of {describe(item)} in plain text. Use `stringData`. {USE_A_SECRET}"


def _literal_secrets(value: Any, path: str = "") -> Iterator[str]:
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, one in inner:
        is_secret = SECRET_KEY.search(str(key)) and not NAMES_ANOTHER_OBJECT.search(str(key))
        is_literal = type(one) in (str, int) and one != "" and not SECRET_REFERENCE.search(str(one))
        yield from [f"{path}.{key}"] if is_secret and is_literal else _literal_secrets(one, f"{path}.{key}")
