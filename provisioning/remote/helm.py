"""Running Helm on Nodeyard's own machine.

Helm reaches the API server through a port on loopback that lasts only as long as the command. So a Helm that
outlives its worker can change nothing. Secrets go to Helm in files without a name, so no crash leaves them.
"""

import base64
import json
import platform
import select
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import yaml

from provisioning.errors import Failure, Transient
from provisioning.remote import artifacts
from provisioning.remote.facts import ARCHITECTURES
from provisioning.remote.kube import SERVER_NAME, Object
from provisioning.remote.tunnel import Dial, start_relay
from provisioning.remote.waiting import POLL_SECONDS, polls

MANIFESTS_CHART = Path(__file__).with_name("manifests_chart")
RENDER_SECONDS = 120
# Helm has only one exit status for all errors.
PASSING_ERRORS = ("failed calling webhook", "cluster unreachable", "connection refused", "connection reset")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads dates and a lone `=` as strings, as Kubernetes does."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: str(node.value))


@dataclass(frozen=True)
class Access:
    dial: Dial
    ca: str
    certificate_and_key: str = field(repr=False)


@dataclass(frozen=True)
class Request:
    name: str
    namespace: str
    chart: Path
    values: dict[str, Any] = field(repr=False)


def artifact(version: str) -> artifacts.Artifact:
    architecture = ARCHITECTURES.get(platform.machine())
    if platform.system() != "Linux" or architecture is None:
        raise Failure(
            "Add-ons need Helm, which Nodeyard cannot run on this machine.", "Use amd64 or arm64 Linux."
        )
    return artifacts.helm(version, architecture)


def values_for(objects: Sequence[Object]) -> dict[str, str]:
    """Return the values with which `MANIFESTS_CHART` has these objects. Their text is not a template."""
    return {"manifests": "\n---\n".join(yaml.safe_dump(one) for one in objects)}


def objects_in(manifest: str) -> list[Object]:
    documents = [one for one in yaml.load_all(manifest, _Loader) if isinstance(one, dict)]
    listed = [item for one in documents for item in (one["items"] or [] if "items" in one else [one])]
    objects: list[Object] = json.loads(json.dumps(listed))
    return [one for one in objects if (one.get("metadata") or {}).get("name") and "kind" in one]


class Helm:
    def __init__(self, program: Path) -> None:
        self.program = program
        if not program.stat().st_mode & 0o100:
            program.chmod(0o700)

    def render(self, request: Request, *options: str, access: Access | None = None) -> list[Object]:
        """Return the chart's objects and hooks. With `access`, its templates can read the cluster."""
        arguments = ["template", "--skip-tests", *options, *["--dry-run=server"] * bool(access)]
        return objects_in(self._with_chart(arguments, request, access, RENDER_SECONDS))

    def definitions(self, request: Request, *options: str) -> list[Object]:
        """Return what is in the chart's `crds` folders. Helm would install it, but never upgrade it."""
        others = {(one["kind"], one["metadata"]["name"]) for one in self.render(request, *options)}
        every = self.render(request, *options, "--include-crds")
        return [one for one in every if (one["kind"], one["metadata"]["name"]) not in others]

    def upgrade(self, request: Request, access: Access, *options: str, seconds: int) -> None:
        always = ["--install", "--create-namespace", "--reset-values", "--skip-crds", f"--timeout={seconds}s"]
        self._with_chart(["upgrade", *always, *options], request, access, 3 * seconds + 60)

    def uninstall(self, name: str, namespace: str, access: Access, seconds: int) -> None:
        arguments = [
            "uninstall",
            name,
            f"--namespace={namespace}",
            f"--timeout={seconds}s",
            "--ignore-not-found",
        ]
        self._run(arguments, None, access, 3 * seconds + 60)

    def _with_chart(self, arguments: list[str], request: Request, access: Access | None, seconds: int) -> str:
        named = [request.name, str(request.chart), f"--namespace={request.namespace}"]
        return self._run([*arguments, *named], request.values, access, seconds)

    def _run(self, arguments: list[str], values: object, access: Access | None, seconds: int) -> str:
        with ExitStack() as stack:
            port = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="nodeyard-helm-"))
            given = {"kubeconfig": _kubeconfig(port, access)} | ({} if values is None else {"values": values})
            files = {name: _unnamed_file(stack, yaml.safe_dump(one)) for name, one in given.items()}
            output, errors = _unnamed_file(stack, ""), _unnamed_file(stack, "")
            process = subprocess.Popen(
                [
                    self.program,
                    *arguments,
                    *(f"--{name}=/dev/fd/{one.fileno()}" for name, one in files.items()),
                ],
                env={"HOME": home},
                cwd=home,
                pass_fds=[one.fileno() for one in files.values()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
            )
            stack.callback(_stop, process)
            _serve_until_exit(process, port, access, seconds)
            output.seek(0)
            errors.seek(0)
            if process.returncode:
                raise _failure(arguments[0], errors.read())
            return output.read()


def _unnamed_file(stack: ExitStack, text: str) -> IO[str]:
    file = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
    file.write(text)
    file.flush()
    return file


def _kubeconfig(port: socket.socket, access: Access | None) -> object:
    cluster, user = (
        {"server": f"https://127.0.0.1:{port.getsockname()[1]}", "tls-server-name": SERVER_NAME},
        {},
    )
    if access:
        cluster["certificate-authority-data"] = base64.b64encode(access.ca.encode()).decode()
        pair = base64.b64encode(access.certificate_and_key.encode()).decode()
        user = {"client-certificate-data": pair, "client-key-data": pair}
    return {
        "clusters": [{"name": "cluster", "cluster": cluster}],
        "users": [{"name": "admin", "user": user}],
        "contexts": [{"name": "admin", "context": {"cluster": "cluster", "user": "admin"}}],
        "current-context": "admin",
    }


def _serve_until_exit(
    process: "subprocess.Popen[bytes]", port: socket.socket, access: Access | None, seconds: int
) -> None:
    for _ in polls(seconds):
        if process.poll() is not None:
            return
        if select.select([port] if access else [], [], [], POLL_SECONDS / 5)[0] and access:
            far = access.dial()
            far.settimeout(None)
            start_relay(port.accept()[0], far)
    raise Failure(f"Helm has not finished in {seconds} s.", "Check the chart's hooks, then resume the run.")


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """After SIGTERM, Helm marks its release as failed instead of leaving it pending."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(5)
    process.kill()
    process.wait()


def _failure(command: str, said: str) -> Failure:
    message = " ".join(said.rpartition("Error: ")[2].partition("Use --debug")[0].split()).rstrip(".")
    cause = f"`helm {command}` failed: {message}."
    if any(text in message for text in PASSING_ERRORS):
        return Transient(cause, "Check that the API server and the cluster's webhooks respond, then resume.")
    if "cannot be imported into the current release" in message:
        return Failure(
            cause, "To make that object a part of the add-on, run `add-ons` with `take_ownership`."
        )
    return Failure(cause, "Correct the add-on's chart or values, then start a new run.")
