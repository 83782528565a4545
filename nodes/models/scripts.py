"""A site's own shell scripts, which run as root at fixed points of a node's life or on request."""

import hashlib
import json
import re

from django.core.exceptions import ValidationError
from django.core.validators import MaxLengthValidator, MaxValueValidator, MinValueValidator
from django.db import models

from controlplane.errors import Refusal
from nodes import selectors, validators
from nodes.models.clusters import BelongsToCluster, Cluster
from nodes.named import Manageable, Named

MAX_SCRIPTS, MAX_CHARACTERS, MAX_SECRETS = 50, 32_000, 20
CHECK_SECONDS = 15


class Point(models.TextChoices):
    BEFORE_JOIN = "before-join", "before-join"
    AFTER_JOIN = "after-join", "after-join"
    BEFORE_DRAIN = "before-drain", "before-drain"
    AFTER_DRAIN = "after-drain", "after-drain"
    AFTER_UNCORDON = "after-uncordon", "after-uncordon"
    BEFORE_RESET = "before-reset", "before-reset"


def validate_points(value: object) -> None:
    if not isinstance(value, list) or any(one not in Point.values for one in value):
        raise ValidationError(f"Provide a list with any of these: {', '.join(Point.values)}.")


def validate_selector(value: str) -> None:
    try:
        selectors.parse(value)
    except Refusal as refusal:
        raise ValidationError(f"{refusal.cause} {refusal.remedy}") from None


def validate_text(value: str) -> None:
    if "PRIVATE KEY" in value:
        raise ValidationError("A script cannot contain a private key, since viewers read it. Use `secrets`.")
    if not value.strip() or re.match(r"#![ \t]*(?![ \t]*/)", value):
        raise ValidationError("Write a shell script, or begin with a line such as #!/bin/bash.")


def validate_secrets(value: object) -> None:
    if not isinstance(value, dict) or len(value) > MAX_SECRETS:
        raise ValidationError(f'Map up to {MAX_SECRETS} variables to secrets: {{"TOKEN": "agent-token"}}.')
    for variable, secret in value.items():
        if not re.fullmatch(r"(?!NODEYARD_|PATH$)[A-Z_][A-Z0-9_]{0,99}", variable):
            raise ValidationError(
                f"{variable!r:.80} cannot be the variable of a secret. Use capital letters, digits and "
                "underscores, but not PATH or a name that begins with NODEYARD_."
            )
        if not isinstance(secret, str):
            raise ValidationError(f"Give {variable} the name of a secret.")
        validators.validate_name(secret)


def _seconds(default: int, most: int, help_text: str) -> "models.PositiveIntegerField[int, int]":
    limits = [MinValueValidator(1), MaxValueValidator(most)]
    return models.PositiveIntegerField(default=default, validators=limits, help_text=help_text)


class Script(Named, Manageable, BelongsToCluster):
    cluster = models.ForeignKey(
        Cluster, models.CASCADE, related_name="scripts", help_text="The script runs on this cluster's nodes."
    )
    text = models.TextField(
        validators=[MaxLengthValidator(MAX_CHARACTERS), validate_text],
        help_text="Runs as root, with `sh -e` unless it begins with `#!`. "
        "Exit status 75 means not yet: the script is run again after 10 s.",
    )
    when = models.JSONField(
        default=list,
        blank=True,
        validators=[validate_points],
        help_text=f"Any of {', '.join(Point.values)}. Without any, only `run-script` runs the script.",
    )
    selector = models.CharField(
        max_length=500,
        blank=True,
        validators=[validate_selector],
        help_text="Only for nodes with these labels in the inventory, such as `rack=a1,!retired`.",
    )
    check_text = models.TextField(
        "check",
        blank=True,
        validators=[MaxLengthValidator(MAX_CHARACTERS), validate_text],
        help_text="A script that changes nothing, and exits with 0 if there is nothing to do. "
        f"Plans run it too. It has {CHECK_SECONDS} s.",
    )
    secrets = models.JSONField(
        default=dict,
        blank=True,
        validators=[validate_secrets],
        help_text="Environment variables, each with the name of one of the cluster's secrets.",
    )
    timeout = _seconds(300, 4 * 3600, "How long the script may run, in seconds.")
    wait_timeout = _seconds(3600, 7 * 24 * 3600, "How long the script may keep saying not yet, in seconds.")

    @property
    def digest(self) -> str:
        """Identifies everything that decides what the script does, and where."""
        fields = [self.text, self.when, self.selector, self.check_text, self.secrets]
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()

    @property
    def is_desired_state(self) -> bool:
        """Whether its check must hold for as long as a node is joined, and not only around a drain."""
        is_for_joins = not self.when or Point.BEFORE_JOIN in self.when or Point.AFTER_JOIN in self.when
        return bool(self.check_text) and is_for_joins

    def selects(self, labels: dict[str, str]) -> bool:
        return not self.selector or selectors.all_hold(selectors.parse(self.selector), labels)


def as_typed(text: str) -> str:
    """Undo what an editor on Windows or a browser adds, which a shell would take as part of a command."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")
