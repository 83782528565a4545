"""Reads a disk image from the worker, so that a bad image is refused before a machine's power is touched."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import requests

from provisioning.errors import Failure, Transient
from provisioning.installer import images
from provisioning.remote import waiting
from provisioning.remote.download_lock import download_lock
from provisioning.remote.transfers import PIECE, Transfer

TIMEOUTS = (5, 60)  # connect and read
NOT_RAW = (".qcow2", ".qcow", ".vmdk", ".vhdx", ".vdi", ".ova", ".iso", ".tar", ".tgz", ".zip", ".squashfs")


def problem_with_name(url: str) -> Failure | None:
    name = url.lower().rpartition(".")[0] if images.is_compressed(url) else url.lower()
    cause = f"{url.rpartition('/')[2]!r:.80} is not a raw disk image, which the built-in template needs."
    return Failure(cause, images.CONVERT) if name.endswith(NOT_RAW) else None


def examine(url: str, folder: Path) -> images.Image:
    """Raise Transient if the worker cannot download the image, and Failure if the image is unusable.

    The result is kept in `folder` for as long as the server says that the file is the same.
    """
    try:
        headers = {"Accept-Encoding": "identity"}
        with waiting.interruptible(
            lambda: requests.get(url, headers=headers, stream=True, timeout=TIMEOUTS)
        ) as response:
            if response.status_code != 200:
                kind = Failure if response.status_code in (404, 410) else Transient
                raise kind(f"{url} returned HTTP {response.status_code}.", "Correct `image_url`.")
            versions = [response.headers.get(name) for name in ("ETag", "Last-Modified", "Content-Length")]
            slot = folder / hashlib.sha256(json.dumps([url, versions]).encode()).hexdigest()[:16]
            slot.mkdir(parents=True, exist_ok=True)
            with download_lock(slot, "the disk image"):
                result = slot / "image.json"
                if not (any(versions[:2]) and result.exists()):
                    partial = slot / "partial"
                    partial.write_text(json.dumps(asdict(_read(url, response, partial))))
                    partial.replace(result)
                return images.Image(**json.loads(result.read_text()))
    except requests.RequestException as error:
        raise Transient(f"Cannot download {url}: {type(error).__name__}.", "Check `image_url`.") from None


def _read(url: str, response: requests.Response, progress: Path) -> images.Image:
    transfer = Transfer("download of the disk image", "Check the worker's connection to the image's server.")
    transfer.size = response.raw.length_remaining
    with progress.open("wb", buffering=0) as file:

        def on_block() -> None:
            file.write(b".")  # other runs wait for as long as the folder grows
            waiting.supervisor().raise_if_interrupted()

        pieces = (piece for piece in response.iter_content(PIECE))
        return images.examine(url, transfer.read(pieces), on_block)
