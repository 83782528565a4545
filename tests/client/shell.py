"""Runs the `nodeyard` command in a process of its own."""

import os
import subprocess
import sys

from provisioning.engine.models import Run
from tests.lab import wait_until
from tests.support.installation import CHECKOUT

NODEYARD = [sys.executable, str(CHECKOUT / "manage.py")]


class Shell:
    def __init__(self, url, token):
        self.environment = {"PATH": os.environ["PATH"], "NODEYARD_URL": url, "NODEYARD_TOKEN": token}

    def start(self, line, **more):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        interruptible = ["env", "--default-signal=INT"]  # a background job would pass on that it ignores it
        words = line.split() if isinstance(line, str) else line
        return subprocess.Popen([*interruptible, *NODEYARD, *words], env=self.environment | more, **pipes)

    def __call__(self, line, status=0, **more):
        return ended(self.start(line, **more), status)


def ended(process, status):
    out, err = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in err) == (status, False), out + err
    return out + err if status in (2, 4, 130) else out


def next_run():
    return wait_until(lambda: Run.objects.filter(state="queued", parent=None).first(), "the run")
