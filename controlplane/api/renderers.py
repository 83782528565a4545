from rest_framework.renderers import BaseRenderer


class AnyMediaType(BaseRenderer):
    """For a view that makes its own answer, whatever the client says that it accepts."""

    media_type = "*/*"
    format = "file"
