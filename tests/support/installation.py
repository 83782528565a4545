"""Nodeyard as users run it: real `serve` and `worker` processes on one data folder."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from itertools import count
from pathlib import Path

import requests

from tests.lab import wait_until
from tests.support import empty_database
from tests.support.api import Api

CHECKOUT = Path(__file__).parents[2]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Installation:
    """`settings` are NODEYARD_* variables without the prefix.

    The first `serve` gets a database that is already migrated, unless `from_scratch` is set.
    """

    program = (sys.executable, str(CHECKOUT / "manage.py"))

    def __init__(self, folder, *, test_workflows=False, from_scratch=False, address="127.0.0.1", **settings):
        self.folder, self.port = folder, free_port()
        self.bind = f"{address}:{self.port}"
        self.url = f"http://{self.bind}"
        self.home = folder / "home"
        self.from_scratch = from_scratch or "DATABASE_URL" in settings or "HOME" in settings
        self.processes = []
        self.server = None
        self._numbers = count(1)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("NODEYARD_")}
        # Without a mirror, a download goes to a closed port here rather than to the internet.
        settings = {"HOME": self.home, "URL": self.url, "MIRROR_URL": "http://127.0.0.1:1"} | settings
        # A default schedule would start runs in the middle of whichever test is running on the hour.
        settings = {"CHECK_SCHEDULE": "off", "SNAPSHOT_SCHEDULE": "off"} | settings
        module = "tests.support.server_settings" if test_workflows else "controlplane.settings"
        self.environment = inherited | {"DJANGO_SETTINGS_MODULE": module}
        self.environment |= {f"NODEYARD_{name}": str(value) for name, value in settings.items()}
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            self.kill(process)

    def command(self, *arguments, check=True):
        """Run `nodeyard ARGUMENTS` to its end."""
        done = subprocess.run(
            self._argv(arguments),
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert not (check and done.returncode), done.stderr
        return done

    def spawn(self, *arguments, **settings):
        environment = self.environment | {f"NODEYARD_{name}": str(value) for name, value in settings.items()}
        with (self.folder / f"{arguments[0]}-{next(self._numbers)}.log").open("w") as log:
            process = subprocess.Popen(self._argv(arguments), env=environment, stdout=log, stderr=log)
        self.processes.append(process)
        return process

    def serve(self, *options):
        if not (self.from_scratch or self.home.exists() or self.program != Installation.program):
            database = self.home / empty_database.NAME
            self.home.mkdir(mode=0o700)
            shutil.copy(empty_database.path_for(self.environment["DJANGO_SETTINGS_MODULE"]), database)
            database.chmod(0o600)
        self.server = self.spawn("serve", "--bind", self.bind, *options)
        wait_until(self._is_up, "the server to answer")
        return self.server

    def api(self, user="admin"):
        return Api(self.url, self.command("token", user).stdout.strip())

    def kill(self, process):
        process.send_signal(signal.SIGKILL)
        process.wait()

    @property
    def output(self):
        """All that its processes have printed."""
        return "".join(log.read_text(errors="replace") for log in sorted(self.folder.glob("*.log")))

    def _argv(self, arguments):
        return [*self.program, *map(str, arguments)]

    def _is_up(self):
        assert self.server.poll() is None, self.output
        try:
            return requests.get(f"{self.url}/healthz", timeout=5).ok
        except requests.RequestException:
            return False
