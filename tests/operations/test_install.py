"""Nodeyard as it is installed, away from the checkout."""

import io
import re
import subprocess
import sys
import tarfile
import venv
from pathlib import Path

import pytest
import requests

from tests.lab import wait_until
from tests.support import witness
from tests.support.api import Api
from tests.support.installation import CHECKOUT, Installation
from tests.support.yard import Yard

PINNED = (
    "--quiet",
    "--disable-pip-version-check",
    "--no-compile",
    "--constraint",
    CHECKOUT / "requirements.txt",
)


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", *arguments], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip(sys.executable, "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


def assert_pages_have_their_styles(url, link):
    with requests.Session() as browser:
        browser.get(link)
        page = browser.post(link, {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}).text
        assert "Join your first node" in page
        files = re.findall(r'(?:href|src)="(/static/[^"]+)"', page)
        assert {Path(one).suffix for one in files} >= {".css", ".js"}
        assert {browser.get(url + one).status_code for one in files} == {200}


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow
def test_in_an_empty_folder_it_serves_its_pages_and_joins_a_host(
    source, request, tmp_path, monkeypatch, lab, cluster, mirror
):
    venv.create(tmp_path / "venv", with_pip=True)
    package = request.getfixturevalue("wheel") if source == "wheel" else f"git+file://{CHECKOUT}"
    pip(tmp_path / "venv/bin/python", "install", *PINNED, package)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    monkeypatch.delenv("PYTHONPATH", raising=False)

    with Installation(tmp_path, MIRROR_URL=mirror.url) as installed:
        installed.program = [tmp_path / "venv/bin/nodeyard"]
        installed.serve()
        assert_pages_have_their_styles(installed.url, re.search(r"http\S+/sign-in/\S+", installed.output)[0])
        with Yard(installed.api(), lab) as yard:
            yard.adopt(cluster)
            assert witness.is_ready(cluster.get("node", yard.joined().name))


@pytest.mark.slow
def test_the_systemd_units_serve_alone_and_with_a_worker(tmp_path, lab, wheel, postgres, redis, request):
    host = lab.host(kubernetes=None)
    request.addfinalizer(host.remove)
    # The host has no pip and no network, so its Python's packages are fetched here.
    version = host.sh("python3 -c 'import sysconfig; print(sysconfig.get_python_version())'").strip()
    platforms = [f"--platform=manylinux{one}_x86_64" for one in ("2014", "_2_28", "_2_34")]
    for_host = (
        "--only-binary=:all:",
        f"--python-version={version}",
        *platforms,
        "--target",
        tmp_path / "packages",
    )
    pip(sys.executable, "install", *PINNED, *for_host, wheel)
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        tar.add(tmp_path / "packages", ".")
    host.sh(
        "python3 -m venv --without-pip /opt/nodeyard; "
        f"cd /opt/nodeyard/lib/python{version}/site-packages; tar -x; "
        "sed '1s|.*|#!/opt/nodeyard/bin/python3|' bin/nodeyard >/opt/nodeyard/bin/nodeyard; "
        "chmod -R a+rX /opt/nodeyard; chmod +x /opt/nodeyard/bin/nodeyard",
        input=archive.getvalue(),
    )
    for unit in ("nodeyard.service", "nodeyard-worker.service"):
        host.write(f"/root/deploy/{unit}", (CHECKOUT / "deploy" / unit).read_bytes())
    set_up, print_token = re.findall(r"(?s)```sh\n(.*?)```", (CHECKOUT / "docs/install.md").read_text())[1:3]

    def ready():
        return '"ready": true' in host.sh("curl -s http://127.0.0.1:8000/readyz", check=False)

    host.sh(f"cd /root\n{set_up}")
    wait_until(ready, "the embedded server")
    assert "/sign-in/" in host.sh("journalctl --unit nodeyard")
    assert host.sh("stat -c '%U %a' /var/lib/nodeyard-server") == "nodeyard 700\n"
    host.power_off()
    host.power_on()
    wait_until(ready, "it to start at boot")

    urls = {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.url}
    ports = [re.search(r"127.0.0.1:\d+", url)[0] for url in urls.values()]
    known_hosts = tmp_path / "known_hosts"
    known_hosts.write_text(f"{host.address} {host.host_key}\n")
    ssh = ["ssh", "-NF", "none", "-i", lab.key_path, "-o", f"UserKnownHostsFile={known_hosts}"]
    tunnel = subprocess.Popen(
        [*ssh, *(f"-R{port}:{port}" for port in ports), f"{lab.username}@{host.address}"]
    )
    request.addfinalizer(tunnel.kill)
    settings = "".join(f"NODEYARD_{name}={url}\n" for name, url in urls.items())
    host.write("/etc/nodeyard-server/settings", f"{settings}OPTIONS=--no-worker --bind 0.0.0.0:8000\n", 0o600)
    host.sh("systemctl restart nodeyard; systemctl enable --now nodeyard-worker")
    wait_until(ready, "the server and its worker")

    api = Api(f"http://{host.address}:8000", host.sh(print_token).strip())
    Yard(api, lab).enter(host)
    api.run("probe", host.name)
    host.sh("systemctl stop nodeyard nodeyard-worker")
    assert host.sh("systemctl show --value -p Result nodeyard nodeyard-worker").split() == ["success"] * 2


@pytest.mark.slow
def test_behind_a_tls_proxy_the_deployment_check_is_clean(tmp_path):
    settings = {"URL": "https://nodeyard.invalid", "HTTPS_ONLY": "true"}
    with Installation(tmp_path, TRUSTED_PROXY="127.0.0.1", **settings) as installation:
        checked = installation.command("check", "--deploy", "--fail-level=DEBUG")
        assert "no issues (0 silenced)" in checked.stdout
        installation.serve()
        page = f"{installation.url}/sign-in/"
        plain = requests.get(page, allow_redirects=False, timeout=30)
        assert (plain.status_code, plain.headers["Location"]) == (301, "https://nodeyard.invalid/sign-in/")
        proxied = requests.get(
            page, headers={"X-Forwarded-Proto": "https"}, allow_redirects=False, timeout=30
        )
        assert (proxied.status_code, "max-age=31536000" in proxied.headers["Strict-Transport-Security"]) == (
            200,
            True,
        )
    refused = Installation(tmp_path, **settings).command("token", "admin", check=False)
    assert (
        refused.returncode,
        "NODEYARD_TRUSTED_PROXY" in refused.stderr,
        "Traceback" in refused.stderr,
    ) == (1, True, False)
