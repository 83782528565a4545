from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models

from controlplane.errors import Refusal


def validate(instance: models.Model) -> None:
    """Check a model's fields and constraints, and refuse with the first field that is wrong."""
    try:
        instance.full_clean()
    except ValidationError as error:
        field, messages = next(iter(error.message_dict.items()))
        raise Refusal(
            " ".join(messages), "Correct it and try again.", field="" if field == NON_FIELD_ERRORS else field
        ) from None
