"""Snapshots in an S3 bucket. Importing this loads boto3, so only `location.storage` does."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from botocore import exceptions
from botocore.config import Config
from django.conf import settings
from django.core.files import File
from storages.backends.s3 import S3Storage
from urllib3.exceptions import HTTPError

from provisioning.errors import Failure, Transient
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
        quick = Bucket(self.bucket_name, self.location)
        quick.client_config = _config(CHECK_SECONDS, attempts=1)
        # Unlike a HEAD of the bucket, this says why it fails, and suits keys that are held to the prefix.
        list(quick.bucket.objects.filter(Prefix=self._normalize_name("")).page_size(1).limit(1))

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Of an error only its code or class is shown: S3's messages quote keys and signatures."""
        try:
            yield
        except Failure:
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
        super().delete(name)
        self._abort_uploads(name)

    def _open(self, name: str, mode: str = "rb") -> File:
        """django-storages' own first loads the whole object into memory."""
        try:
            return File(self.bucket.Object(self._normalize_name(name)).get()["Body"], name)
        except exceptions.ClientError as error:
            if error.response.get("Error", {}).get("Code") == "NoSuchKey":
                raise FileNotFoundError(name) from None
            raise

    def _save(self, name: str, content: File) -> str:
        """boto3's own transfer reads in other threads, and reads on to the end after a part has failed."""
        self._abort_uploads(name)
        upload = self.bucket.Object(self._normalize_name(name)).initiate_multipart_upload()
        try:
            parts = [
                {"PartNumber": number, "ETag": upload.Part(number).upload(Body=block)["ETag"]}
                for number, block in enumerate(filter(None, blocks(content.chunks(), PART)), 1)
            ]
            upload.complete(MultipartUpload={"Parts": parts})
        except BaseException:
            with suppress(Exception):
                upload.abort()
            raise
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
