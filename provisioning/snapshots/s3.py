"""Snapshots in an S3 bucket. Importing this loads boto3, so only `location.storage` does."""

import io
import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

from botocore import exceptions
from botocore.config import Config
from django.conf import settings
from django.core.files import File
from django.db import Error as DatabaseError
from storages.backends.s3 import S3Storage
from urllib3.exceptions import HTTPError

from provisioning.engine.interruptions import Cancelled, HandOver
from provisioning.engine.lease import LeaseLost
from provisioning.errors import Failure, Transient
from provisioning.remote.transfers import PIECE, Transfer
from provisioning.remote.waiting import interruptible
from provisioning.snapshots.archive import blocks
from provisioning.snapshots.storage import SnapshotStorage

PART = 8 << 20  # S3 takes 10,000 parts, so up to 78 GiB
CONNECT_SECONDS = 3
CHECK_SECONDS = 5
READ_SECONDS = 30

NO_ANSWER = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    HTTPError,
)
PASSING_CODES = {"RequestTimeout", "OperationAborted", "NoSuchUpload"}
CHECK_SERVER = "Check NODEYARD_S3_ENDPOINT_URL, and that its server is up."
CHECK_LINK = "Check that S3 server and the worker's connection to it, then resume."
CHECK_SETTINGS = "Check NODEYARD_SNAPSHOT_URL, NODEYARD_S3_ENDPOINT_URL and NODEYARD_S3_REGION."
CHECK_KEYS = (
    "Check NODEYARD_S3_ACCESS_KEY and NODEYARD_S3_SECRET_KEY, that they may list, read, write and delete "
    "there, and this machine's clock."
)


class Bucket(S3Storage, SnapshotStorage):
    def __init__(self, bucket: str, prefix: str) -> None:
        super().__init__(
            bucket_name=bucket,
            location=prefix,
            endpoint_url=settings.NODEYARD_S3_ENDPOINT_URL or None,
            region_name=settings.NODEYARD_S3_REGION,
            access_key=settings.NODEYARD_S3_ACCESS_KEY,
            secret_key=settings.NODEYARD_S3_SECRET_KEY,
            security_token=None,  # or AWS_* variables would be mixed with these keys
            session_profile=None,
            client_config=_config(READ_SECONDS, attempts=3),
        )

    def __str__(self) -> str:
        return f"s3://{self.bucket_name}/{self.location}".rstrip("/")

    def check(self) -> None:
        quick, prefix = Bucket(self.bucket_name, self.location), self._normalize_name("")
        quick.client_config = _config(CHECK_SECONDS, attempts=1)
        # Unlike a HEAD of the bucket, this says why it fails, and suits keys that are held to the prefix.
        interruptible(lambda: list(quick.bucket.objects.filter(Prefix=prefix).page_size(1).limit(1)))

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Of an error only its code or class is shown: S3's messages quote keys and signatures."""
        try:
            yield
        except (Failure, Cancelled, HandOver, LeaseLost, DatabaseError):  # the run's own, from a transfer
            raise
        except exceptions.ClientError as error:
            raise self._refused(error) from None
        except exceptions.SSLError:
            remedy = "Check NODEYARD_S3_ENDPOINT_URL. For a private CA, name its file in AWS_CA_BUNDLE."
            raise Transient(f"The TLS connection to {self} failed.", remedy) from None
        except (*NO_ANSWER, OSError) as error:
            raise Transient(f"{self} does not answer ({type(error).__name__}).", CHECK_SERVER) from None
        except Exception as error:  # botocore's errors for bad settings and bad answers share no base
            raise Failure(f"{self} cannot be used ({type(error).__name__}).", CHECK_SETTINGS) from None

    def delete(self, name: str) -> None:
        interruptible(partial(super().delete, name))
        interruptible(partial(self._abort_uploads, name))

    def _open(self, name: str, mode: str = "rb") -> File:
        """django-storages' own first loads the whole object into memory."""
        transfer = Transfer(f"download of {name} from {self}", CHECK_LINK)
        try:
            found = transfer.wait(self.bucket.Object(self._normalize_name(name)).get)
        except exceptions.ClientError as error:
            if error.response.get("Error", {}).get("Code") == "NoSuchKey":
                raise FileNotFoundError(name) from None
            raise
        transfer.size = found.get("ContentLength")
        return File(_Download(found["Body"], transfer), name)  # type: ignore[arg-type]

    def _save(self, name: str, content: File) -> str:
        """boto3's own transfer reads in other threads, and reads on to the end after a part has failed."""
        transfer, parts = Transfer(f"upload of {name} to {self}", CHECK_LINK), []
        transfer.wait(partial(self._abort_uploads, name))
        upload = transfer.wait(self.bucket.Object(self._normalize_name(name)).initiate_multipart_upload)
        try:
            for number, block in enumerate(filter(None, blocks(content.chunks(), PART)), 1):
                stored = transfer.wait(partial(upload.Part(number).upload, Body=_Part(block, transfer)))
                parts.append({"PartNumber": number, "ETag": stored["ETag"]})
            interruptible(partial(upload.complete, MultipartUpload={"Parts": parts}))
        except BaseException:
            with suppress(Exception):
                interruptible(upload.abort)
            raise
        transfer.finish()
        return name

    def _abort_uploads(self, name: str) -> None:
        """A killed worker leaves one. A worker that is only late finds its own gone, and replaces nothing."""
        key = self._normalize_name(name)
        with suppress(exceptions.ClientError):  # the keys need not be allowed to
            for upload in self.bucket.multipart_uploads.filter(Prefix=key):
                if upload.object_key == key:
                    upload.abort()

    def _refused(self, error: exceptions.ClientError) -> Failure:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        code = error.response.get("Error", {}).get("Code") or ""
        is_harmless = re.fullmatch(r"[A-Za-z]{1,48}", code) and code not in (self.access_key, self.secret_key)
        cause = f"{self} answered {status} {code}." if is_harmless else f"{self} answered {status}."
        if status >= 500 or status in (408, 429) or code in PASSING_CODES:
            return Transient(cause, CHECK_SERVER)
        if code == "NoSuchBucket":
            return Failure(cause, "Create the bucket, or correct NODEYARD_SNAPSHOT_URL.")
        return Failure(cause, CHECK_KEYS if status in (401, 403) else CHECK_SETTINGS)


class _Download(io.RawIOBase):
    """An object's body as a file."""

    def __init__(self, body: Any, transfer: Transfer) -> None:
        self._blocks = transfer.read(self._pieces(body))
        self._block = io.BytesIO()

    @staticmethod
    def _pieces(body: Any) -> Generator[bytes, None, None]:
        with closing(body):
            yield from body.iter_chunks(PIECE)

    def read(self, size: int = -1) -> bytes:
        if not (data := self._block.read(size)):
            self._block = io.BytesIO(next(self._blocks, b""))
            data = self._block.read(size)
        return data

    def close(self) -> None:
        self._blocks.close()
        super().close()


class _Part(io.BytesIO):
    """Counts what botocore has read of it. botocore rewinds after signing and before a retry."""

    def __init__(self, content: bytes, transfer: Transfer) -> None:
        super().__init__(content)
        self._transfer, self._start = transfer, transfer.done

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        self._transfer.advance(self._start + self.tell() - self._transfer.done)
        return data


def _config(read_seconds: float, *, attempts: int) -> Config:
    return Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=read_seconds,
        retries={"mode": "standard", "total_max_attempts": attempts},
        defaults_mode="standard",  # "auto", from an AWS configuration file, would ask the metadata service
        ignore_configured_endpoint_urls=True,
        s3={"addressing_style": "path" if settings.NODEYARD_S3_ENDPOINT_URL else "auto"},
        # Not every server knows the newer checksums, and the file is read back anyway.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
