from django.db import models


class FleetUpload(models.Model):
    """The text of a fleet file, which its runs read again. Equal uploads share a row."""

    sha256 = models.CharField(max_length=64, unique=True)
    files = models.JSONField(help_text="The name and the text of each file.")

    def __str__(self) -> str:
        return f"the fleet file {self.sha256[:12]}"
