from django.db import models

from provisioning.engine.models import Run


class InstallerReport(models.Model):
    """What the installer program on a machine has told a run. Only the digest of its token is stored."""

    run = models.OneToOneField(Run, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    content = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"the installer's report to run {self.run_id}"
