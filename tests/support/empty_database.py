"""An SQLite database with every migration applied and no data. Migrating takes most of a first start."""

import hashlib
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import django

from tests.lab.system import build_once

CHECKOUT = Path(__file__).parents[2]
NAME = "nodeyard.sqlite3"


@cache
def path_for(settings_module):
    apps = ("controlplane", "nodes", "provisioning")
    migrations = sorted(path for app in apps for path in (CHECKOUT / app / "migrations").glob("*.py"))
    recipe = b"".join([f"{django.__version__} {settings_module}".encode(), *map(Path.read_bytes, migrations)])

    def migrate(folder):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("NODEYARD_")}
        environment = inherited | {"DJANGO_SETTINGS_MODULE": settings_module, "NODEYARD_HOME": str(folder)}
        command = [sys.executable, "-m", "django", "migrate", "--skip-checks", "--verbosity=0"]
        subprocess.run(command, cwd=CHECKOUT, env=environment, check=True)

    name = f"nodeyard-database-{os.getuid()}-{hashlib.sha256(recipe).hexdigest()[:12]}"
    return build_once(Path(tempfile.gettempdir(), name), migrate) / NAME
