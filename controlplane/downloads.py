from django.http import HttpResponse
from django.utils.http import content_disposition_header

YAML = "application/yaml"


def attachment(filename: str, text: str) -> HttpResponse:
    """A YAML file that holds secrets."""
    disposition = content_disposition_header(as_attachment=True, filename=filename)
    headers = {"Content-Disposition": disposition, "Cache-Control": "no-store"}
    return HttpResponse(text, content_type=YAML, headers=headers)
