"""The product's settings, with a data folder that is thrown away and a key of its own."""

import atexit
import os
import shutil
import tempfile

from cryptography.fernet import Fernet

_home = tempfile.mkdtemp(prefix="nodeyard-tests-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
os.environ["NODEYARD_HOME"] = _home
os.environ["NODEYARD_ENCRYPTION_KEYS"] = Fernet.generate_key().decode()
# Whatever the shell has set, the tests must not reach a real installation.
os.environ["NODEYARD_DATABASE_URL"] = os.environ.get("NODEYARD_TEST_DATABASE_URL", "")
os.environ["NODEYARD_REDIS_URL"] = ""
os.environ["NODEYARD_MIRROR_URL"] = "http://127.0.0.1:1"

from controlplane.settings import *  # noqa: E402, F403
from controlplane.settings import DATABASES, NODEYARD_DATABASE_URL  # noqa: E402

if not NODEYARD_DATABASE_URL:
    DATABASES["default"]["TEST"] = {"NAME": f"{_home}/test.sqlite3"}  # a file, so that threads can share it
else:
    del DATABASES["default"]["OPTIONS"]["options"]  # a test is one transaction, and may think for long in it
