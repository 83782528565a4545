"""Builds the Templates of Nodeyard's own runs, and finds the plain mistakes in a team's Template."""

import base64
import io
import json
import re
import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from provisioning.installer.main import SETTINGS

# tinkerbell/actions has no releases. It tags its images with the commit that they were built from.
ACTIONS_COMMIT = "ae3e51dfb3c1dd54c143e6d2fe48c248ae86e78d"
IMAGE2DISK = f"quay.io/tinkerbell/actions/image2disk:{ACTIONS_COMMIT}"
WRITEFILE = f"quay.io/tinkerbell/actions/writefile:{ACTIONS_COMMIT}"
PYTHON = "docker.io/library/python:3.14.6-alpine3.23"

PROGRAM = "NODEYARD_PROGRAM"
PROGRAM_FILES = ("nodes/disks.py", "provisioning/errors.py", "provisioning/installer/*.py")
RUN_PROGRAM = f"""\
import base64, os, runpy, tempfile
with tempfile.NamedTemporaryFile(buffering=0) as file:
    file.write(base64.b64decode(os.environ["{PROGRAM}"]))
    runpy.run_path(file.name)
"""


@dataclass(frozen=True)
class Action:
    name: str
    image: str
    details: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of_installer(cls, name: str, function: str, **details: Any) -> "Action":
        """Return an action that calls one of the functions in `provisioning.installer.main`."""
        return cls(name, PYTHON, {"command": ["python3", "-uc", RUN_PROGRAM, function], **details})

    def image_in(self, registry: str) -> str:
        return f"{registry}/{self.image.rpartition('/')[2]}" if registry else self.image


def document(actions: Sequence[Action], settings: Mapping[str, Any], registry: str, seconds: int) -> str:
    """Return a Template with one task. Its only variable is the machine's agent ID."""
    task = {
        "name": "nodeyard",
        "worker": "",
        "volumes": ["/dev:/dev"],
        "environment": {PROGRAM: _program(), SETTINGS: json.dumps(settings)},
        "actions": [
            {"name": one.name, "image": one.image_in(registry), "timeout": seconds, **one.details}
            for one in actions
        ],
    }
    whole = {"version": "0.1", "name": "nodeyard", "global_timeout": seconds, "tasks": [task]}
    literal = yaml.safe_dump(whole, sort_keys=False, width=2**20).replace("{{", '{{"{{"}}')
    return literal.replace("worker: ''", 'worker: "{{ .device_1 }}"', 1)


@cache
def _program() -> str:
    """Return the installer program as a ZIP application, in Base64."""
    root, buffer = Path(__file__).parents[2], io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__main__.py", "from provisioning.installer.main import main\nmain()\n")
        for package in ("nodes", "provisioning"):
            archive.writestr(f"{package}/__init__.py", "")
        for path in (path for pattern in PROGRAM_FILES for path in root.glob(pattern)):
            archive.writestr(str(path.relative_to(root)), path.read_bytes())
    return base64.b64encode(buffer.getvalue()).decode()


def mistake_in(text: str, variables: Collection[str]) -> str:
    """Return why a Template certainly cannot be rendered, or "". The answer never quotes a value.

    Only Tinkerbell can judge a Template with functions or conditions, which a run asks it to do.
    """
    if "}}" not in text.rpartition("{{")[2] and "{{" in text:
        return f"the {{{{ on line {text.count(chr(10), 0, text.rindex('{{')) + 1} is not closed"
    reference = re.compile(r"{{ *\.(\w+) *}}")
    plain = reference.sub("value", text)
    if "{{" in plain:
        return ""
    if unknown := set(reference.findall(text)) - {*variables, "Hardware", "hardware", "references"}:
        return f"it uses the variable {min(unknown):.40}, which has no value"
    try:
        yaml.compose(plain, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        return f"line {error.problem_mark.line + 1 if error.problem_mark else 1} is not valid YAML"
    except (yaml.YAMLError, RecursionError):
        return "it is not valid YAML"
    return ""
