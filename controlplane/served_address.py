"""Where `serve` answers, stored so that workers and commands can name it without NODEYARD_URL."""

import ipaddress
import socket

from django.db import models


class ServedAddress(models.Model):
    """One row, written by the server that started last."""

    url = models.TextField()

    def __str__(self) -> str:
        return self.url


def remember(url: str) -> None:
    ServedAddress.objects.update_or_create(pk=1, defaults={"url": url})


def recall() -> str:
    return ServedAddress.objects.values_list("url", flat=True).first() or ""


def url_of_socket(address: str, port: int) -> str:
    """A socket that listens on every address is reached by the machine's name."""
    parsed = ipaddress.ip_address(address)
    host = socket.gethostname() if parsed.is_unspecified else f"[{parsed}]" if parsed.version == 6 else parsed
    return f"http://{host}:{port}"
