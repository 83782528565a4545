"""Real PostgreSQL, Redis and S3 servers on loopback, each in a folder that is thrown away.

`python -m tests.support.services COMMAND...` runs a command with NODEYARD_TEST_DATABASE_URL set.
"""

import json
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import psycopg
import redis
import requests

from tests.lab import LabError, wait_until
from tests.lab.releases import conda_environment
from tests.lab.settings import LAB_DIR
from tests.support.installation import free_port


class Server:
    """Keeps its port and its folder from `stop` to `start`."""

    stop_signal = signal.SIGTERM

    def __enter__(self):
        if reason := self.why_unavailable():
            raise RuntimeError(reason)
        self.port, self.process = free_port(), None
        self.password = secrets.token_hex(16)  # other users of this machine can reach loopback too
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nodeyard-service-")))
            stack.callback(self.stop)
            self._prepare()
            self.start()
            self._clean_up = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._clean_up.close()

    def start(self):
        if self.process is None:
            self.process = self._spawn(self._command())
            wait_until(self._is_up, f"{type(self).__name__} to answer", timeout=60, interval=0.05)

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait(60)
            self.process = None

    def restart(self):
        self.stop()
        self.start()

    @property
    def output(self):
        return (self.folder / "log").read_text(errors="replace")

    def _account(self):
        return {}

    def _spawn(self, command):
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self._account())

    def _is_up(self):
        assert self.process.poll() is None, self.output
        try:
            self._ping()
        except (psycopg.OperationalError, redis.ConnectionError, requests.RequestException):
            return False
        return True


class Postgres(Server):
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave
    fsync = "off"
    _numbers = count(1)

    @staticmethod
    def programs():
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda one: float(one.parts[4]))
        initdb = debian[-1] if debian else shutil.which("initdb")
        return initdb and Path(initdb).resolve().parent

    @classmethod
    def why_unavailable(cls):
        if not cls.programs():
            return "PostgreSQL is not installed: apt-get install postgresql"
        if os.geteuid() == 0 and "postgres" not in (user.pw_name for user in pwd.getpwall()):
            return "PostgreSQL does not run as root, and there is no user named postgres."
        return None

    @property
    def url(self):
        return self._url_of("postgres")

    def new_database(self):
        name = f"nodeyard_{next(self._numbers)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url_of(name)

    def _url_of(self, database):
        return f"postgres://nodeyard:{self.password}@127.0.0.1:{self.port}/{database}"

    def _account(self):
        if os.geteuid():
            return {}
        user = pwd.getpwnam("postgres")
        return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}

    def _prepare(self):
        (self.folder / "password").write_text(self.password)
        if account := self._account():
            for path in (self.folder, self.folder / "password"):
                os.chown(path, account["user"], account["group"])
        options = "--username=nodeyard --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --no-locale"
        initdb = self._spawn([self.programs() / "initdb", *options.split(), "--no-sync", "data"])
        assert initdb.wait() == 0, self.output

    def _command(self):
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": self.fsync,
        }
        options = (f"--{name}={value}" for name, value in settings.items())
        return [self.programs() / "postgres", "-D", "data", *options]

    def _ping(self):
        psycopg.connect(self.url, connect_timeout=5).close()


class Redis(Server):
    """Stores nothing on disk, so a restart loses every message."""

    @staticmethod
    def why_unavailable():
        if not shutil.which("redis-server"):
            return "Redis is not installed: apt-get install redis-server"
        return None

    @property
    def url(self):
        return f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def flush(self):
        with redis.Redis.from_url(self.url) as client:
            client.flushall()

    def _prepare(self):
        settings = f'bind 127.0.0.1\nport {self.port}\nrequirepass {self.password}\nsave ""\n'
        (self.folder / "redis.conf").write_text(settings)

    def _command(self):
        return ["redis-server", self.folder / "redis.conf"]

    def _ping(self):
        with redis.Redis.from_url(self.url) as client:
            client.ping()


class S3(Server):
    """SeaweedFS. By default it listens on the machine's own address and keeps its sockets in /tmp."""

    stop_signal = signal.SIGKILL  # it would linger for ten seconds
    prefix = LAB_DIR / "seaweedfs/env"
    access_key = "nodeyard-tests"
    _ports = {}

    @classmethod
    def program(cls):
        return shutil.which("weed") or shutil.which("weed", path=cls.prefix / "bin")

    @classmethod
    def why_unavailable(cls):
        """Installs it from conda-forge, the first time."""
        if cls.program():
            return None
        if not shutil.which("micromamba"):
            return "SeaweedFS is not installed, and neither is micromamba, which would install it."
        with suppress(OSError, LabError):
            conda_environment("seaweedfs", "seaweedfs=4.18")
        return None if cls.program() else "micromamba could not install seaweedfs from conda-forge."

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def stop(self):
        super().stop()
        for name, port in self._ports.items():  # no option moves these
            Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)

    def _prepare(self):
        keys = {"accessKey": self.access_key, "secretKey": self.password}
        identity = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def _command(self):
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
        with ExitStack() as held:  # all at once, so that they differ
            self._ports = {
                name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for name in [*names, "s3.port.grpc"]
            }
        settings = self._ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": self.folder,
            "master.telemetry": "false",
            "master.telemetry.url": "",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 100,
            "filer.localSocket": self.folder / "filer.sock",
            "s3": "true",
            "s3.config": self.folder / "s3.json",
            "s3.localSocket": self.folder / "s3.sock",
            "s3.port": self.port,
            "s3.port.iceberg": 0,
        }
        options = (f"-{name}={value}" for name, value in settings.items())
        return [self.program(), "-logtostderr", "server", *options]

    def _ping(self):
        requests.get(f"{self.url}/healthz", timeout=5).raise_for_status()


def main(command):
    if not command:
        return __doc__
    if reason := Postgres.why_unavailable():
        if os.environ.get("NODEYARD_REQUIRE_LAB") == "1":
            return reason
        print(f"Skipped the run on PostgreSQL. {reason}")
        return 0
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the server is stopped
    with Postgres() as postgres:
        return subprocess.call(command, env=os.environ | {"NODEYARD_TEST_DATABASE_URL": postgres.url})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
