from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models

from controlplane import storable
from controlplane.errors import Refusal


def validate(instance: models.Model, *, with_queries: bool = True) -> None:
    """Check a model's fields and constraints, and raise Refusal for the first invalid field.

    Without queries, it is left to the database to check relations and unique values.
    """
    _refuse_unstorable(instance)  # first, because the uniqueness checks send the values to the database
    unchecked = [field.name for field in instance._meta.fields if field.is_relation and not with_queries]
    try:
        instance.full_clean(unchecked, validate_unique=with_queries, validate_constraints=with_queries)
    except ValidationError as error:
        field, messages = next(iter(error.message_dict.items()))
        raise Refusal(
            " ".join(messages),
            "Correct the value and try again.",
            field="" if field == NON_FIELD_ERRORS else field,
        ) from None


def _refuse_unstorable(instance: models.Model) -> None:
    for field in instance._meta.fields:
        if problem := storable.json_problem(vars(instance).get(field.attname)):
            cause = f"The value of {field.name} cannot be stored. {problem}"
            raise Refusal(cause, "Correct the value and try again.", field=field.name)
