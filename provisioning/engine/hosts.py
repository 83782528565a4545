"""From a node in the inventory to a root shell on it, with its host key pinned on the way."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from controlplane.errors import Conflict, Forbidden
from nodes import actions, credential_limits
from nodes.models import Credential, Node, SshEndpoint
from nodes.ssh_keys import fingerprint
from provisioning.engine.lease import Lease
from provisioning.errors import Failure, Unreachable
from provisioning.remote import gateways
from provisioning.remote.shell import Shell
from provisioning.remote.ssh import Connection, Login, Target
from provisioning.remote.tunnel import Stream


class Hosts:
    """The connections of one worker's turn on a run."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._shells: dict[int, Shell] = {}
        self._gateways = ExitStack()
        self._silent: dict[int, Unreachable] = {}
        self.passwords: set[str] = set()

    def shell(self, node: Node) -> Shell:
        shell = self._shells.get(node.pk)
        if shell is None or not shell.connection.is_open:
            if shell:
                shell.connection.close()
            with self._connecting(node) as target:
                shell = self._shells[node.pk] = Shell(Connection(target))
        self._lease.before_wait()
        return shell

    def is_silent(self, node: Node) -> bool:
        return node.pk in self._silent

    def forwarder(self, node: Node) -> Callable[[str, int], Stream]:
        """Opens TCP connections from there, through this run's own connection or else a shared one."""
        if node.pk in self._shells or not node.host_key:  # a key is pinned in one run's name
            return self.shell(node).connection.forward
        with self._connecting(node) as target:
            gateway = self._gateways.enter_context(gateways.shared(target))
            gateway.connect(target)
        return partial(gateway.forward, target)

    def close(self) -> None:
        while self._shells:
            self._shells.popitem()[1].connection.close()
        self._gateways.close()

    @contextmanager
    def _connecting(self, node: Node) -> Iterator[Target]:
        if node.pk in self._silent:  # a dead host costs one timeout a turn, however often it is asked
            raise self._silent[node.pk]
        _require_no_loop(node)
        target = self._target(node, self._lease.run.cluster_id or node.cluster_id)
        self._lease.before_wait()
        try:
            yield target
        except Unreachable as error:
            self._silent[node.pk] = error
            raise

    def _target(self, endpoint: SshEndpoint, cluster_id: int | None) -> Target:
        credential = endpoint.credential
        _require_usable(credential, endpoint.address, cluster_id)
        self.passwords |= {credential.password, credential.sudo_password}
        login = Login(
            name=credential.name,
            username=credential.username,
            private_key=credential.private_key,
            certificate=credential.certificate,
            password=credential.password,
            sudo_password=credential.sudo_password,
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
        actor = self._lease.run.actor
        with self._lease.fenced():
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
                f"The host key of {endpoint} has changed: it shows {fingerprint(shown)}, "
                f"but {endpoint.host_key_fingerprint} is pinned.",
                "If the host was reinstalled, check the new key on its console and accept it on its page.",
            )


def _require_no_loop(node: Node) -> None:
    try:
        node.jump_hosts()
    except Conflict as refusal:
        raise Failure(refusal.cause, refusal.remedy) from None


def _require_usable(credential: Credential, address: str, cluster_id: int | None) -> None:
    if not (credential.private_key or credential.password):  # as an import makes them
        raise Failure(f"The credential {credential} has no key or password yet.", "Give it one on its page.")
    try:
        credential_limits.require(credential, address, cluster_id)
    except Forbidden as refusal:
        raise Failure(refusal.cause, refusal.remedy) from None
