"""Form fields for lists, mappings and secrets."""

import json
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.core.validators import ProhibitNullCharactersValidator

from controlplane import documents
from controlplane.api.parsing import check_document
from controlplane.errors import Refusal


class CodeArea(forms.Textarea):
    def __init__(self, rows: int = 3, placeholder: str = "") -> None:
        attrs = {"rows": rows, "spellcheck": "false", "autocomplete": "off", "autocapitalize": "off"}
        super().__init__(attrs | {"placeholder": placeholder or False})

    def format_value(self, value: Any) -> str | None:
        # Never echo a private key, even if it was pasted into the wrong field.
        return None if "PRIVATE KEY" in str(value) else super().format_value(value)


class SecretArea(CodeArea):
    def format_value(self, value: Any) -> None:
        return None


class SecretField(forms.CharField):
    """A field for a secret. Its value is not trimmed, and is never sent back to the browser."""

    def __init__(self, *, multiline: bool = False, **options: Any) -> None:
        widget = SecretArea(rows=6) if multiline else forms.PasswordInput({"autocomplete": "new-password"})
        super().__init__(widget=widget, strip=False, required=False, **options)


class DocumentField(forms.CharField):
    """A text area that preserves line breaks and indentation."""

    def __init__(self, *, placeholder: str = "", **options: Any) -> None:
        super().__init__(widget=CodeArea(rows=8, placeholder=placeholder), strip=False, **options)

    def to_python(self, value: Any) -> str:
        text = (super().to_python(value) or "").replace("\r\n", "\n")  # browsers submit CRLF
        return text if text.strip() else ""


class LinesField(forms.Field):
    """A list, entered with one item per line."""

    how = "Enter one per line."

    def __init__(self, *, help_text: str = "", example: str = "", **options: Any) -> None:
        super().__init__(
            widget=CodeArea(placeholder=example), help_text=f"{help_text} {self.how}".strip(), **options
        )

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        ProhibitNullCharactersValidator()(value)
        return [line.strip() for line in (value or "").splitlines() if line.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:
            return bool((self.to_python(data) or None) != (initial or None))
        except ValidationError:
            return True


class PairsField(LinesField):
    """A mapping, entered with one key=value pair per line."""

    how = "Enter one `key=value` per line."

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(f"{key}={value[key]}" for key in value) if isinstance(value, dict) else value

    def to_python(self, value: Any) -> Any:
        pairs: dict[str, str] = {}
        for line in super().to_python(value):
            key, equals, text = (part.strip() for part in line.partition("="))
            if not equals:
                raise ValidationError(f"The line {line!r:.80} has no equals sign. Write it as key=value.")
            if key in pairs:
                raise ValidationError(f"The key {key!r:.80} appears twice. Remove one of the lines.")
            pairs[key] = text
        return pairs


class RecordsField(LinesField):
    """A list of mappings, entered with one mapping per line. A value that is a list uses commas."""

    how = "Enter one per line, as `key=value` pairs separated by spaces."

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        return "\n".join(" ".join(f"{key}={_joined(one[key])}" for key in one) for one in value)

    def to_python(self, value: Any) -> Any:
        return [PairsField().to_python("\n".join(line.split())) for line in super().to_python(value)]


def _joined(value: object) -> str:
    return ",".join(value) if isinstance(value, list) else str(value)


class JsonField(forms.Field):
    """A JSON value, entered as YAML or JSON. It has the same limits as an API request body."""

    def __init__(self, *, example: str = "YAML or JSON", **options: Any) -> None:
        super().__init__(widget=CodeArea(placeholder=example), **options)

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, str):  # submitted text is shown again unchanged
            return value
        return "" if value in (None, {}) else json.dumps(value, ensure_ascii=False)

    def to_python(self, value: Any) -> Any:
        try:
            document = documents.parse(value or "")
            check_document(document)
        except (ValueError, Refusal) as error:
            raise ValidationError(str(error)) from None
        return document

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:  # compare as JSON text, because True == 1 in Python
            before, after = (
                json.dumps(one or None, sort_keys=True) for one in (initial, self.to_python(data))
            )
        except ValidationError:
            return True
        return before != after


class YamlField(JsonField):
    """A JSON value that is long, and so is shown as YAML."""

    def __init__(self, *, example: str, **options: Any) -> None:
        super().__init__(**options)
        self.widget = CodeArea(rows=12, placeholder=example)

    def prepare_value(self, value: Any) -> Any:
        return value if isinstance(value, str) else documents.as_yaml(value) if value else ""
