"""A client for a Kubernetes API server. Objects are plain dictionaries, addressed by their REST paths."""

import json
import re
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from provisioning.errors import Failure, Transient
from provisioning.remote.tunnel import HTTP_ERRORS, REQUEST_SECONDS, Dial, https_pool

Object = dict[str, Any]
SERVER_NAME = "kubernetes"  # every API server's certificate has this name, whatever its address

KUBELET_SECONDS = 5
APPLY = {"Content-Type": "application/apply-patch+yaml"}
CHECK_CONTROL_PLANE = "Check that the control plane is healthy, then resume the run."
# The kubernetes package takes a second to import, so it is imported on first use. Its modules import each
# other, so without this lock two threads that import it at once can get a half-initialized module.
_importing = threading.Lock()


@dataclass(frozen=True)
class Denial:
    """The reason why a PodDisruptionBudget, or an admission webhook or policy, denied an eviction."""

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
        return self._request_allowing(404, "GET", path)

    def pages(self, path: str, **query: str) -> Iterator[Object]:
        page = {"limit": "500"}
        while reply := self.get(f"{path}?{urlencode(query | page)}"):
            yield reply
            page["continue"] = reply["metadata"].get("continue", "")
            if not page["continue"]:
                return

    def watch(self, path: str, version: str, seconds: int) -> Iterator[tuple[str, Object]]:
        """Watch a list for `seconds`, then yield the type and object of each event after `version`."""
        query = {"watch": 1, "resourceVersion": version, "timeoutSeconds": seconds, "allowWatchBookmarks": 1}
        status, content = self._call("GET", f"{path}?{urlencode(query)}", None, None, 2 * seconds)
        if status >= 300:
            _raise_for(status, _parsed(content), f"WATCH {path}")
        for event in map(json.loads, content.splitlines()):
            if event["type"] == "ERROR":
                _raise_for(event["object"]["code"], event["object"], f"WATCH {path}")
            yield event["type"], event["object"]

    def list(self, path: str, **query: str) -> list[Object]:
        return [item for page in self.pages(path, **query) for item in page["items"]]

    def from_kubelet(self, path: str) -> tuple[int | None, str]:
        """GET a path that the API server passes on to a kubelet, and return the status and the text.

        The status is None if there is no response. The API server itself would wait for half a minute.
        """
        try:
            status, content = self._call("GET", path, None, None, KUBELET_SECONDS)
        except Transient:
            self.get("/version")  # raises if it is the API server that does not respond
            return None, f"no response in {KUBELET_SECONDS} s"
        text = content.decode(errors="replace")
        with suppress(ValueError, TypeError, KeyError):
            text = json.loads(text)["message"] if status >= 300 else text
        return status, text

    def resources(self, api_version: str) -> dict[str, Object]:
        """Return the discovery entry of each kind that is served under this API version."""
        listed = (self.get(api_path(api_version)) or {}).get("resources") or []
        return {resource["kind"]: resource for resource in listed if "/" not in resource["name"]}

    def lacks_namespace(self, namespace_path: str, path: str, sample: Object) -> bool:
        """Return whether a namespace is missing.

        If reading namespaces is forbidden, a dry run that creates `sample` at `path` is used instead.
        """
        status, reply = self._send("GET", namespace_path, None)
        if status == 403:
            status, reply = self._send("POST", f"{path}?dryRun=All", sample)
        return status == 404 and (reply.get("details") or {}).get("kind") == "namespaces"

    def post(self, path: str, review: Object) -> Object:
        """POST a request that stores no object, such as an access review, and return the response."""
        return self._request("POST", path, review)

    def create(self, path: str, body: Object) -> None:
        """Create an object. If it already exists, it is left unchanged for the caller to check."""
        self._before_write()
        self._request_allowing(409, "POST", path, body)

    def create_unless_denied(self, path: str, body: Object) -> str:
        """Create an object. Return the reason if admission control does not let it in, and otherwise ""."""
        self._before_write()
        status, reply = self._send("POST", path, body)
        message = str(reply.get("message"))
        is_denied = status in (400, 403, 422) and "cannot create resource" not in message
        if is_denied or "failed calling webhook" in message:
            return message.rstrip(".")
        _raise_for(status, reply, f"POST {path}")
        return ""

    def replace(self, path: str, body: Object) -> None:
        self._before_write()
        self._request("PUT", path, body)

    def patch(self, path: str, seen: Object, changes: Object, *, as_node: str = "") -> None:
        """Merge `changes` into the object `seen`. Fails if another object of that name has replaced it."""
        self._before_write()
        self._request("PATCH", path, *_merge_patch(seen, changes, as_node))

    def admission_denial(self, path: str, seen: Object, changes: Object, *, as_node: str = "") -> str:
        """Dry-run a patch. Return the reason why admission control denies it, or "" if it is allowed."""
        status, reply = self._send("PATCH", f"{path}?dryRun=All", *_merge_patch(seen, changes, as_node))
        if status in (400, 403, 422) and " denied " in (message := str(reply.get("message"))):
            return message.rstrip(".")
        _raise_for(status, reply, f"PATCH {path}")
        return ""

    def apply(self, path: str, body: Object) -> None:
        """Use server-side apply. It takes ownership of the fields in `body`, and rejects unknown fields."""
        query = urlencode({"fieldManager": "nodeyard", "force": "true", "fieldValidation": "Strict"})
        self._before_write()
        status, reply = self._send("PATCH", f"{path}?{query}", _as_yaml(body), APPLY)
        # An object that does not match its schema gets status 500, which would otherwise be retried.
        if "failed to create typed patch object" in (message := str(reply.get("message"))):
            raise Failure(
                f"The API server rejected {path}: {message}.", "Correct the manifest, then start a new run."
            )
        _raise_for(status, reply, f"PATCH {path}")

    def preview_apply(self, path: str, body: Object) -> Object | None:
        """Return the object as it would be after `apply`, or None if the API server would refuse."""
        query = urlencode({"fieldManager": "nodeyard", "force": "true", "dryRun": "All"})
        status, reply = self._send("PATCH", f"{path}?{query}", _as_yaml(body), APPLY)
        return reply if status < 300 else None

    def delete(self, path: str, seen: Object, **options: object) -> None:
        self._before_write()
        self._request_allowing(
            404, "DELETE", path, {"preconditions": {"uid": seen["metadata"]["uid"]}, **options}
        )

    def evict(self, pod: Object) -> Denial | None:
        """Evict a pod. A denial can be lifted at any moment, so it is returned instead of raised."""
        metadata = pod["metadata"]
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
            "deleteOptions": {"preconditions": {"uid": metadata["uid"]}},
        }
        self._before_write()
        status, reply = self._send("POST", f"{pod_path(pod)}/eviction", eviction)
        if status < 300 or status in (404, 409):  # 404: already deleted; 409: replaced by a pod of that name
            return None
        if status == 401:
            _raise_for(status, reply, f"evict {metadata['name']}")
        message = str(reply.get("message"))
        causes = {cause.get("reason") for cause in reply.get("details", {}).get("causes", [])}
        return Denial(message, "DisruptionBudget" in causes or "more than one PodDisruptionBudget" in message)

    def _request_allowing(
        self, tolerated: int, method: str, path: str, body: Object | None = None
    ) -> Object | None:
        status, reply = self._send(method, path, body)
        if status == tolerated:
            return None
        _raise_for(status, reply, f"{method} {path}")
        return reply

    def _request(self, method: str, path: str, body: Object, headers: dict[str, str] | None = None) -> Object:
        status, reply = self._send(method, path, body, headers)
        _raise_for(status, reply, f"{method} {path}")
        return reply

    def _send(
        self, method: str, path: str, body: Object | bytes | None, headers: dict[str, str] | None = None
    ) -> tuple[int, Object]:
        status, content = self._call(method, path, body, headers, REQUEST_SECONDS)
        return status, _parsed(content)

    def _call(
        self,
        method: str,
        path: str,
        body: Object | bytes | None,
        headers: dict[str, str] | None,
        seconds: int,
    ) -> tuple[int, bytes]:
        from kubernetes.client.exceptions import ApiException

        headers = self._headers | (headers or {})
        try:
            response = self._client.call_api(method, path, headers, body, _request_timeout=seconds)
            return response.status, response.read()
        except (ApiException, *HTTP_ERRORS) as error:
            raise _connection_failure(str(getattr(error, "reason", None) or error)) from None


def api_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def object_path(item: Object, resource: Object, namespace: str = "default") -> str:
    """`resource` is the discovery entry of the object's kind. `namespace` applies if the object has none."""
    metadata = item["metadata"]
    scope = f"/namespaces/{metadata.get('namespace') or namespace}" if resource["namespaced"] else ""
    return f"{api_path(item['apiVersion'])}{scope}/{resource['name']}/{quote(metadata['name'], safe=':@')}"


def pod_path(pod: Object) -> str:
    return "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])


def _parsed(content: bytes) -> Object:
    try:
        return json.loads(content)
    except ValueError:
        return {"message": content[:200].decode(errors="replace")}


def _merge_patch(seen: Object, changes: Object, as_node: str) -> tuple[Object, dict[str, str]]:
    identity = {"uid": seen["metadata"]["uid"]}
    if any(isinstance(value, list) for value in changes.get("spec", {}).values()):
        identity["resourceVersion"] = seen["metadata"]["resourceVersion"]  # the patch replaces whole lists
    headers = {"Content-Type": "application/merge-patch+json"}
    if as_node:
        headers |= {"Impersonate-User": f"system:node:{as_node}", "Impersonate-Group": "system:nodes"}
    return changes | {"metadata": changes.get("metadata", {}) | identity}, headers


def _as_yaml(body: Object) -> bytes:
    """Encode as JSON that is valid YAML. JSON normally escapes emoji as surrogate pairs, which YAML lacks."""
    text = json.dumps(body, ensure_ascii=False)
    return re.sub(r"[\x7f-\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text).encode()


def _connection_failure(reason: str) -> Failure:
    if "CERTIFICATE_VERIFY_FAILED" in reason:
        return Failure(
            "The API server's certificate has expired, "
            "or was not issued by the CA that Nodeyard has stored for the cluster.",
            "Renew the certificate. If the cluster was rebuilt, adopt it under a new name.",
        )
    reason = re.sub(r"\w+Pool\(.*?\): ", "", " ".join(reason.split())).rstrip(".")
    return Transient(
        f"The API server does not respond: {reason}.",
        CHECK_CONTROL_PLANE,
    )


def _raise_for(status: int, reply: Object, request: str) -> None:
    if status < 300:
        return
    message = str(reply.get("message"))
    cause = f"The API server returned {status} for {request}: {message.rstrip('.')}."
    # An API server that has just started denies the admin's requests until it has loaded its RBAC roles.
    starting = status == 403 and "cannot " in message and "kubernetes-admin" in message
    if starting or status in (409, 410, 429) or status >= 500:
        raise Transient(cause, CHECK_CONTROL_PLANE)
    if status == 401:
        raise Failure(cause, "Run `adopt` again, so that Nodeyard reads the current admin certificate.")
    raise Failure(cause, "Fix the problem that the API server reports, then resume the run.")
