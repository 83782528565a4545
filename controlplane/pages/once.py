"""Acting on a form only once.

A page that shows a new secret is the answer to a POST, because a redirect would have to store the secret.
Reloading that page sends the form again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import models, transaction
from django.http import HttpRequest
from django.utils import timezone

from controlplane.accounts.models import digest
from controlplane.errors import Conflict

KEPT = timedelta(days=30)  # longer than a sign-in lasts; the next sign-in voids all earlier forms


class SpentForm(models.Model):
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.digest


@contextmanager
def once(request: HttpRequest, made: str) -> Iterator[None]:
    """Refuse a form that has been acted on before. If the block fails, the form can be sent again.

    Django masks the CSRF token anew for each page that it renders, so the token tells one form from another.
    """
    with transaction.atomic():
        SpentForm.objects.filter(created_at__lt=timezone.now() - KEPT).delete()
        if token := request.POST.get("csrfmiddlewaretoken"):
            _, is_new = SpentForm.objects.get_or_create(digest=digest(f"{request.path} {token}"))
            if not is_new:
                raise Conflict(
                    f"This form has already made {made}, which cannot be shown again. Nothing was changed.",
                    "If you did not copy it, press the button to make another.",
                )
        yield
