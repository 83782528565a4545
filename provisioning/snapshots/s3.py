"""Storing snapshots in an S3 bucket. This module loads boto3, so `location.storage` imports it on demand."""

import base64
import hashlib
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

PART = 8 << 20  # S3 allows 10,000 parts, so a snapshot can be up to 78 GiB
CONNECT_SECONDS = 3
CHECK_SECONDS = 5
READ_SECONDS = 30

CONNECTION_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    HTTPError,
)
TRANSIENT_CODES = {"RequestTimeout", "OperationAborted", "NoSuchUpload"}
DAMAGE_CODES = {"BadDigest", "InvalidDigest", "XAmzContentSHA256Mismatch"}
SIGNATURE_CODES = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "RequestTimeTooSkewed"}
CHECK_SERVER = "Check NODEYARD_S3_ENDPOINT_URL, and that the S3 server is running."
CHECK_LINK = "Check the S3 server and the worker's connection to it, then resume the run."
CHECK_SETTINGS = "Check NODEYARD_SNAPSHOT_URL, NODEYARD_S3_ENDPOINT_URL and NODEYARD_S3_REGION."
CHECK_KEYS = (
    "Check NODEYARD_S3_ACCESS_KEY and NODEYARD_S3_SECRET_KEY. They must allow listing, reading, writing and "
    "deleting objects in the bucket. Also check that this machine's clock is correct."
)
CHECK_RETENTION = (
    "If a retention rule or a bucket policy protects the file, try again after the protection ends, and "
    "raise the cluster's `snapshots_kept` so that runs delete only older snapshots. Otherwise check that "
    "NODEYARD_S3_ACCESS_KEY may delete objects in the bucket."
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
            security_token=None,  # otherwise AWS_* variables would be mixed with these keys
            session_profile=None,
            client_config=_config(READ_SECONDS, attempts=3),
        )

    def __str__(self) -> str:
        return f"s3://{self.bucket_name}/{self.location}".rstrip("/")

    def check(self) -> None:
        quick, prefix = Bucket(self.bucket_name, self.location), self._normalize_name("")
        quick.client_config = _config(CHECK_SECONDS, attempts=1)
        # Unlike HEAD on the bucket, a listing reports why it fails and works with keys limited to the prefix.
        interruptible(lambda: list(quick.bucket.objects.filter(Prefix=prefix).page_size(1).limit(1)))

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Report only an error's code or class, because S3's messages quote keys and signatures."""
        try:
            yield
        except (
            Failure,
            Cancelled,
            HandOver,
            LeaseLost,
            DatabaseError,
        ):  # raised by the run during a transfer
            raise
        except exceptions.ClientError as error:
            raise self._refused(error) from None
        except exceptions.SSLError:
            remedy = "Check NODEYARD_S3_ENDPOINT_URL. For a private CA, set AWS_CA_BUNDLE to the CA's file."
            raise Transient(f"The TLS connection to {self} failed.", remedy) from None
        except (*CONNECTION_ERRORS, OSError) as error:
            raise Transient(f"{self} does not respond ({type(error).__name__}).", CHECK_SERVER) from None
        except Exception as error:  # botocore's errors for bad settings and responses have no common base
            raise Failure(f"{self} cannot be used ({type(error).__name__}).", CHECK_SETTINGS) from None

    def delete(self, name: str) -> None:
        self.remove(name)

    def remove(self, name: str) -> bool:
        """Name no version, so that Object Lock allows the request and the bucket's rules stay in force."""
        try:
            answer = interruptible(self.bucket.Object(self._normalize_name(name)).delete)
        except exceptions.ClientError as error:
            if error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") != 404:
                raise
            answer = {}
        interruptible(partial(self._abort_uploads, name))
        # Not every server sends both headers with a delete marker.
        return bool(answer.get("DeleteMarker")) or answer.get("VersionId", "null") != "null"

    def _open(self, name: str, mode: str = "rb") -> File:
        """Stream the object. The implementation in django-storages first loads all of it into memory."""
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
        """Upload in parts. boto3's upload reads from other threads, and keeps reading after a part fails."""
        transfer, parts = Transfer(f"upload of {name} to {self}", CHECK_LINK), []
        transfer.wait(partial(self._abort_uploads, name))
        upload = transfer.wait(self.bucket.Object(self._normalize_name(name)).initiate_multipart_upload)
        try:
            for number, block in enumerate(filter(None, blocks(content.chunks(), PART)), 1):
                send = partial(
                    upload.Part(number).upload, Body=_Part(block, transfer), ContentMD5=_md5(block)
                )
                stored = transfer.wait(send)
                parts.append({"PartNumber": number, "ETag": stored["ETag"]})
            interruptible(partial(upload.complete, MultipartUpload={"Parts": parts}))
        except BaseException:
            with suppress(Exception):
                interruptible(upload.abort)
            raise
        transfer.finish()
        return name

    def _abort_uploads(self, name: str) -> None:
        """Abort other workers' uploads. A stalled worker then fails instead of replacing the object."""
        key = self._normalize_name(name)
        with suppress(exceptions.ClientError):  # the S3 keys may lack this permission, which is optional
            for upload in self.bucket.multipart_uploads.filter(Prefix=key):
                if upload.object_key == key:
                    upload.abort()

    def _refused(self, error: exceptions.ClientError) -> Failure:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        code = error.response.get("Error", {}).get("Code") or ""
        is_harmless = re.fullmatch(r"[A-Za-z]{1,48}", code) and code not in (self.access_key, self.secret_key)
        cause = f"{self} returned HTTP {status} {code}." if is_harmless else f"{self} returned HTTP {status}."
        if status >= 500 or status in (408, 429) or code in TRANSIENT_CODES:
            return Transient(cause, CHECK_SERVER)
        if code in DAMAGE_CODES:
            return Transient(f"{cause} The data that it received does not match its checksum.", CHECK_LINK)
        if error.operation_name == "DeleteObject" and status in (403, 409) and code not in SIGNATURE_CODES:
            return Failure(f"{cause} The snapshot's file was not deleted.", CHECK_RETENTION)
        if code == "NoSuchBucket":
            return Failure(cause, "Create the bucket, or correct NODEYARD_SNAPSHOT_URL.")
        return Failure(cause, CHECK_KEYS if status in (401, 403) else CHECK_SETTINGS)


class _Download(io.RawIOBase):
    """Presents the body of an S3 object as a readable file."""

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
    """An upload part that counts the bytes read from it. botocore rewinds it after signing and on a retry."""

    def __init__(self, content: bytes, transfer: Transfer) -> None:
        super().__init__(content)
        self._transfer, self._start = transfer, transfer.done

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        self._transfer.advance(self._start + self.tell() - self._transfer.done)
        return data


def _md5(block: bytes) -> str:
    """Object Lock requires a checksum with each part. Content-MD5 is the most widely supported one."""
    return base64.b64encode(hashlib.md5(block, usedforsecurity=False).digest()).decode()


def _config(read_seconds: float, *, attempts: int) -> Config:
    return Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=read_seconds,
        retries={"mode": "standard", "total_max_attempts": attempts},
        defaults_mode="standard",  # "auto" in an AWS configuration file would query the metadata service
        ignore_configured_endpoint_urls=True,
        s3={"addressing_style": "path" if settings.NODEYARD_S3_ENDPOINT_URL else "auto"},
        # Not every S3 server supports the x-amz-checksum-* headers, so parts carry Content-MD5 instead.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
