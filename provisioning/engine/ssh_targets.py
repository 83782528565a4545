"""Builds the SSH target for a host in the inventory, enforcing its credential's limits and pinned key."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from controlplane.accounts.actor import Actor
from controlplane.errors import Conflict, Forbidden
from nodes import actions, credential_limits
from nodes.models import Credential, SshEndpoint
from nodes.ssh_keys import fingerprint
from provisioning.errors import Failure
from provisioning.remote.ssh import Login, Target


class SshTargets:
    """Builds targets for one actor. Host keys are stored inside `writing`, and audited as that actor's."""

    def __init__(self, actor: Actor, writing: Callable[[], AbstractContextManager[object]]) -> None:
        self._actor, self._writing = actor, writing
        self.passwords: set[str] = set()

    def of(self, node: SshEndpoint, cluster_id: int | None) -> Target:
        _require_no_loop(node)
        return self._target(node, cluster_id)

    def _target(self, endpoint: SshEndpoint, cluster_id: int | None) -> Target:
        credential = Credential.objects.get(pk=endpoint.credential_id)  # its key may have just been rotated
        _require_usable(credential, endpoint.address, cluster_id)
        self.passwords |= {credential.password, credential.sudo_password}
        login = Login(
            name=credential.name,
            username=credential.username,
            private_key=credential.private_key,
            certificate=credential.certificate,
            password=credential.password,
            sudo_password=credential.sudo_password,
            second_key=credential.second_private_key,
        )
        return Target(
            name=endpoint.name,
            address=endpoint.address,
            port=endpoint.port,
            login=login,
            host_key=endpoint.host_key,
            on_unknown_key=partial(self._pin_or_refuse, endpoint),
            via=self._target(endpoint.via, cluster_id) if endpoint.via else None,
        )

    def _pin_or_refuse(self, endpoint: SshEndpoint, shown: str) -> None:
        actor = self._actor
        with self._writing():
            # Another run may have pinned a key since this row was read.
            endpoint.refresh_from_db(
                fields=["host_key", "offered_host_key"],
                from_queryset=type(endpoint)._default_manager.select_for_update(no_key=True),
            )
            if not endpoint.host_key:
                actions.write(endpoint, {"host_key": shown}, actor=actor, verb="pin-host-key")
            elif endpoint.host_key != shown:
                actions.write(endpoint, {"offered_host_key": shown}, actor=actor, verb="refuse-host-key")
        if endpoint.host_key != shown:
            raise Failure(
                f"The SSH host key of {endpoint} has changed: the host presents {fingerprint(shown)}, "
                f"but {endpoint.host_key_fingerprint} is pinned.",
                "If the host was reinstalled, verify the new key on the host's console, "
                "and accept it on the host's page in Nodeyard.",
            )


def _require_no_loop(node: SshEndpoint) -> None:
    try:
        node.jump_hosts()
    except Conflict as refusal:
        raise Failure(refusal.cause, refusal.remedy) from None


def _require_usable(credential: Credential, address: str, cluster_id: int | None) -> None:
    if not (credential.private_key or credential.password):  # an import creates credentials without secrets
        raise Failure(
            f"The credential {credential} has no key or password yet.",
            "Add a private key or a password on the credential's page.",
        )
    try:
        credential_limits.require(credential, address, cluster_id)
    except Forbidden as refusal:
        raise Failure(refusal.cause, refusal.remedy) from None
