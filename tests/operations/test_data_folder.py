"""A data folder on a real disk, a small tmpfs, that is full or read-only."""

import hashlib
import subprocess
from contextlib import suppress

import pytest
import requests

from provisioning.remote import artifacts
from tests.lab import Mirror, wait_until
from tests.support.installation import Installation
from tests.support.requirements import require


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    mounted = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], capture_output=True, check=False
    )
    require(mounted.returncode and "a tmpfs cannot be mounted here")
    yield folder
    subprocess.run(["umount", folder], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


def readiness(nodeyard):
    return requests.get(f"{nodeyard.url}/readyz", timeout=10).json()


@pytest.mark.slow
def test_a_full_disk_is_named_by_runs_pages_api_commands_and_readyz(tmp_path, disk):
    full = f"the disk mounted at {disk} is full."
    said = f"Nodeyard cannot write to {disk}/home: {full}"
    with (
        Mirror() as mirror,
        Installation(tmp_path, test_workflows=True, HOME=disk / "home", MIRROR_URL=mirror.url) as nodeyard,
    ):
        kubeadm, content = artifacts.kubernetes("kubeadm", "v1.33.4", "amd64"), bytes(20 << 20)
        mirror.add(kubeadm.location, content)
        mirror.add(kubeadm.checksums, hashlib.sha256(content).hexdigest().encode())
        nodeyard.serve()
        api, browser = nodeyard.api(), requests.Session()
        api.add("credentials", name="ops", username="ops", password="a password")
        api.add("nodes", name="a", address="127.0.0.1", port=1, credential="ops")
        link = nodeyard.command("sign-in-link", "admin").stdout.strip()
        browser.get(link)

        run = api.run("download", "a", state="failed")
        assert run["error"].startswith(f"Nodeyard cannot write to {disk}/home/artifacts: {full}")
        waiting = api.start("download", "a", start_at="2999-01-01T00:00:00Z")

        fill(disk)
        for number in range(2000):  # SQLite first uses up the room that its files already have
            body = {"name": f"c{number}", "username": "ops", "password": "a password"}
            if not (refused := api.request("POST", "credentials/", body)).ok:
                break
        assert (refused.status_code, refused.json()["detail"]) == (503, said)
        page = browser.post(link, {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
        assert (page.status_code, said in page.text) == (503, True)
        assert said in api.get(f"runs/{waiting}/")["waiting_for"]
        assert said in nodeyard.command("token", "admin", check=False).stderr
        wait_until(lambda: "workers" in readiness(nodeyard)["down"], "the worker's sign of life to age")
        answer = readiness(nodeyard)
        assert said in answer["checks"]["data_folder"]["detail"]
        assert "--no-worker" not in str(answer)
        assert "Traceback" not in nodeyard.output

        (disk / "filler").unlink()
        wait_until(lambda: readiness(nodeyard)["ready"], "the server to recover by itself")
        api.add("credentials", **body)


@pytest.mark.parametrize("state", ["full", "read-only"])
@pytest.mark.parametrize("is_new", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_commands_name_the_disk(tmp_path, disk, state, is_new):
    nodeyard = Installation(tmp_path, HOME=disk / "home")
    if not is_new:
        nodeyard.command("token", "admin")
    fill(disk) if state == "full" else subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    commands = [["serve", "--bind", nodeyard.bind]]
    if not is_new:
        commands += [["add-user", "bob"], ["rotate-key"], ["backup", tmp_path / "saved"]]
    for command in commands:
        done = nodeyard.command(*command, check=False)
        (line,) = done.stderr.splitlines()
        assert (done.returncode, f"cannot write to {disk}/home" in line) == (1, True), line
        assert f"the disk mounted at {disk} is {state}." in line
