from django.db.models import QuerySet

from provisioning.engine.models import Run


def listed_runs() -> QuerySet[Run]:
    """Newest first, with all that `runs/table.html` shows."""
    return Run.objects.select_related("cluster").defer("cluster__admin_certificate").order_by("-id")


def family(run: Run) -> QuerySet[Run]:
    """The runs that have steps: a batch's children, or the run itself."""
    return (run.children.all() if run.is_batch else Run.objects.filter(pk=run.pk)).order_by("id")
