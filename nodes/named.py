"""The base model of everything that is looked up by name, and helpers that find an unused name."""

from collections.abc import Collection
from itertools import count

from django.db import models

from nodes import validators

LONGEST_NAME = 320


class Named(models.Model):
    name = models.CharField(max_length=LONGEST_NAME, unique=True, validators=[validators.validate_name])
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        # Django skips the validators of an empty value, even of one that has the wrong type.
        for field in self._meta.fields:
            if isinstance(field, models.JSONField) and not getattr(self, field.name):
                setattr(self, field.name, field.get_default())
        super().clean_fields(exclude)


class Manageable(models.Model):
    """An item that a fleet file can own."""

    managed_by = models.CharField(
        "fleet file",
        max_length=100,
        blank=True,
        validators=[validators.validate_name],
        help_text="The fleet file that owns this item. Clear this field to let another file take the item.",
    )

    class Meta:
        abstract = True


def free_name(name: str, prefix: str, taken: Collection[str]) -> str:
    prefixed = f"{prefix[:60]}-{name}"[: LONGEST_NAME - 6]  # with room for a number
    candidates = (name if n == 0 else prefixed + (f"-{n}" if n > 1 else "") for n in count())
    return next(candidate for candidate in candidates if candidate not in taken)


def unused_name(model: type[Named], name: str, prefix: str) -> str:
    names = model._default_manager.values_list("name", flat=True)
    is_taken = names.filter(name=name).exists()  # uses the index, unlike the search for similar names
    return free_name(name, prefix, set(names.filter(name__contains=name[:200]))) if is_taken else name
