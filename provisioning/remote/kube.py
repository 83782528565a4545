"""A Kubernetes API server. Objects are plain dictionaries, addressed by their REST paths."""

import json
import re
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from provisioning.errors import Failure, Transient
from provisioning.remote.tunnel import HTTP_ERRORS, REQUEST_SECONDS, Dial, https_pool

Object = dict[str, Any]
SERVER_NAME = "kubernetes"  # in every API server's certificate, by whichever address it is reached

# The client takes a second to import, so that waits until it is needed. Its modules import each other,
# and two threads that import it at once can be handed half of one.
_importing = threading.Lock()


@dataclass(frozen=True)
class Denial:
    """Of an eviction: by a disruption budget, or else by an admission webhook or policy."""

    message: str
    is_by_budget: bool


class Kube:
    def __init__(
        self,
        dial: Dial,
        tls: ssl.SSLContext,
        before_write: Callable[[], None],
        *,
        server_name: str = SERVER_NAME,
        token: str = "",
    ) -> None:
        with _importing:
            from kubernetes.client import ApiClient, Configuration

        self._before_write = before_write
        self._pool = https_pool(dial, server_name, tls)
        self._headers = {"Content-Type": "application/json", "User-Agent": "nodeyard"}
        self._headers |= {"Authorization": f"Bearer {token}"} if token else {}
        configuration = Configuration()
        configuration.proxy = None
        self._client = ApiClient(configuration)
        self._client.rest_client.pool_manager = self._pool

    def close(self) -> None:
        self._pool.close()

    def get(self, path: str) -> Object | None:
        return self._unless(404, "GET", path)

    def list(self, path: str, **query: str) -> list[Object]:
        items: list[Object] = []
        page = {"limit": "500"}
        while answer := self.get(f"{path}?{urlencode(query | page)}"):
            items += answer["items"]
            page["continue"] = answer["metadata"].get("continue", "")
            if not page["continue"]:
                break
        return items

    def resources(self, api_version: str) -> dict[str, Object]:
        """What discovery says of each kind that is served under this version."""
        listed = (self.get(api_path(api_version)) or {}).get("resources") or []
        return {resource["kind"]: resource for resource in listed if "/" not in resource["name"]}

    def lacks_namespace(self, namespace_path: str, path: str, sample: Object) -> bool:
        """Without the right to read namespaces, a dry run of creating `sample` at `path` tells."""
        status, answer = self._send("GET", namespace_path, None)
        if status == 403:
            status, answer = self._send("POST", f"{path}?dryRun=All", sample)
        return status == 404 and (answer.get("details") or {}).get("kind") == "namespaces"

    def ask(self, path: str, review: Object) -> Object:
        """Post a review, which stores nothing."""
        return self._request("POST", path, review)

    def create(self, path: str, body: Object) -> None:
        """One that is already there is left for the caller's check to judge."""
        self._before_write()
        self._unless(409, "POST", path, body)

    def replace(self, path: str, body: Object) -> None:
        self._before_write()
        self._request("PUT", path, body)

    def patch(self, path: str, seen: Object, changes: Object, *, as_node: str = "") -> None:
        """Merge `changes` into the very object that was seen, not into a successor of its name."""
        self._before_write()
        self._request("PATCH", path, *_merge_patch(seen, changes, as_node))

    def objection(self, path: str, seen: Object, changes: Object, *, as_node: str = "") -> str:
        """Why admission would refuse that patch; empty if it would not. Nothing is stored."""
        status, answer = self._send("PATCH", f"{path}?dryRun=All", *_merge_patch(seen, changes, as_node))
        if status in (400, 403, 422) and " denied " in (message := str(answer.get("message"))):
            return message.rstrip(".")
        _raise_for(status, answer, f"PATCH {path}")
        return ""

    def apply(self, path: str, body: Object) -> None:
        """Server-side apply. It takes over the fields that `body` sets, and a misspelt one is an error."""
        query = urlencode({"fieldManager": "nodeyard", "force": "true", "fieldValidation": "Strict"})
        headers = {"Content-Type": "application/apply-patch+yaml"}
        self._before_write()
        status, answer = self._send("PATCH", f"{path}?{query}", _as_yaml(body), headers)
        # An object that does not fit its schema is answered with 500, as if that might pass.
        if "failed to create typed patch object" in (message := str(answer.get("message"))):
            raise Failure(f"The API server refuses {path}: {message}.", "Correct it, and start a new run.")
        _raise_for(status, answer, f"PATCH {path}")

    def delete(self, path: str, seen: Object, **options: object) -> None:
        self._before_write()
        self._unless(404, "DELETE", path, {"preconditions": {"uid": seen["metadata"]["uid"]}, **options})

    def evict(self, pod: Object) -> Denial | None:
        """None if the pod is on its way. A denial may be lifted at any moment, so it is no error."""
        metadata = pod["metadata"]
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
            "deleteOptions": {"preconditions": {"uid": metadata["uid"]}},
        }
        self._before_write()
        status, answer = self._send("POST", f"{pod_path(pod)}/eviction", eviction)
        if status < 300 or status in (404, 409):  # or gone, or replaced by another pod of its name
            return None
        if status == 401:
            _raise_for(status, answer, f"evict {metadata['name']}")
        message = str(answer.get("message"))
        causes = {cause.get("reason") for cause in answer.get("details", {}).get("causes", [])}
        return Denial(message, "DisruptionBudget" in causes or "more than one PodDisruptionBudget" in message)

    def _unless(self, tolerated: int, method: str, path: str, body: Object | None = None) -> Object | None:
        status, answer = self._send(method, path, body)
        if status == tolerated:
            return None
        _raise_for(status, answer, f"{method} {path}")
        return answer

    def _request(self, method: str, path: str, body: Object, headers: dict[str, str] | None = None) -> Object:
        status, answer = self._send(method, path, body, headers)
        _raise_for(status, answer, f"{method} {path}")
        return answer

    def _send(
        self, method: str, path: str, body: Object | bytes | None, headers: dict[str, str] | None = None
    ) -> tuple[int, Object]:
        from kubernetes.client.exceptions import ApiException

        headers = self._headers | (headers or {})
        try:
            response = self._client.call_api(method, path, headers, body, _request_timeout=REQUEST_SECONDS)
            content = response.read()
        except (ApiException, *HTTP_ERRORS) as error:
            raise _no_answer(str(getattr(error, "reason", None) or error)) from None
        try:
            return response.status, json.loads(content)
        except ValueError:
            return response.status, {"message": content[:200].decode(errors="replace")}


def api_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def pod_path(pod: Object) -> str:
    return "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])


def _merge_patch(seen: Object, changes: Object, as_node: str) -> tuple[Object, dict[str, str]]:
    identity = {"uid": seen["metadata"]["uid"]}
    if any(isinstance(value, list) for value in changes.get("spec", {}).values()):
        identity["resourceVersion"] = seen["metadata"]["resourceVersion"]  # a list is replaced whole
    headers = {"Content-Type": "application/merge-patch+json"}
    if as_node:
        headers |= {"Impersonate-User": f"system:node:{as_node}", "Impersonate-Group": "system:nodes"}
    return changes | {"metadata": changes.get("metadata", {}) | identity}, headers


def _as_yaml(body: Object) -> bytes:
    """JSON, but without the surrogate pairs that it writes for emoji, which YAML does not have."""
    text = json.dumps(body, ensure_ascii=False)
    return re.sub(r"[\x7f-\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text).encode()


def _no_answer(reason: str) -> Failure:
    if "CERTIFICATE_VERIFY_FAILED" in reason:
        return Failure(
            "The API server's certificate has expired, or is not from the CA that Nodeyard holds.",
            "Renew it; or, if the cluster was rebuilt, adopt it under a new name.",
        )
    return Transient(
        f"The API server does not answer: {' '.join(reason.split())}.",
        "Check the control plane, then resume.",
    )


def _raise_for(status: int, answer: Object, request: str) -> None:
    if status < 300:
        return
    cause = f"The API server answered {status} to {request}: {str(answer.get('message')).rstrip('.')}."
    # An API server that has just started forbids everything to the admin until it has loaded its roles.
    starting = status == 403 and "cannot " in cause and "kubernetes-admin" in cause
    if starting or status in (409, 410, 429) or status >= 500:
        raise Transient(cause, "Check the control plane, then resume.")
    if status == 401:
        raise Failure(cause, "Run `adopt` again, which reads the admin certificate afresh.")
    raise Failure(cause, "Mend what the message names, then resume.")
