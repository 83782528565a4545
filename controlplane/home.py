"""The data folder and the key files in it."""

import contextlib
import os
import tempfile
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

from controlplane import disk


def default_home() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "nodeyard"


def read_or_create(path: Path, content: str) -> str:
    """Return the file's text, making it first (mode 0600) if needed. Of two racing callers, one wins."""
    try:
        return _read_or_create(path, content)
    except OSError as error:
        if problem := disk.behind(error, path.parent):
            raise ImproperlyConfigured(str(problem)) from None
        raise


def _read_or_create(path: Path, content: str) -> str:
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(content + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()
