"""Opens root shells on the inventory's nodes, and keeps the connections for reuse."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial

from nodes.models import Node, SshEndpoint
from provisioning.engine.lease import Lease
from provisioning.engine.ssh_targets import SshTargets
from provisioning.errors import Unreachable
from provisioning.remote import gateways
from provisioning.remote.shell import Shell
from provisioning.remote.ssh import Connection, Target
from provisioning.remote.tunnel import Stream


class Hosts:
    """The SSH connections of one worker's turn on a run."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._shells: dict[int, Shell] = {}
        self._gateways = ExitStack()
        self._unreachable: dict[int, Unreachable] = {}
        self._targets = SshTargets(lease.run.actor, lease.fenced)
        self.passwords = self._targets.passwords

    def shell(self, node: Node) -> Shell:
        shell = self._shells.get(node.pk)
        if shell is None or not shell.connection.is_open:
            if shell:
                shell.connection.close()
            with self._connecting(node) as target:
                shell = self._shells[node.pk] = Shell(Connection(target))
        self._lease.before_wait()
        return shell

    @contextmanager
    def new_shell(self, host: SshEndpoint, *, first_key: str = "") -> Iterator[Shell]:
        """Log in afresh. On a jump host, the shell is that of the SSH user instead of root."""
        target = self._targets.of(host, getattr(host, "cluster_id", None))
        login = replace(target.login, becomes_root=isinstance(host, Node))
        if first_key and first_key != login.private_key:
            login = replace(login, private_key=first_key, second_key=login.private_key)
        self._lease.before_wait()
        with closing(Connection(replace(target, login=login))) as connection:
            yield Shell(connection)

    def is_unreachable(self, node: Node) -> bool:
        return node.pk in self._unreachable

    def forwarder(self, node: Node) -> Callable[[str, int], Stream]:
        """Return a function that opens TCP connections from the node.

        It uses this run's own SSH connection if there is one, and otherwise a shared connection.
        """
        if node.pk in self._shells or not node.host_key:  # pinning a host key is audited as one run's action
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
        if node.pk in self._unreachable:  # so a dead host costs only one timeout per turn
            raise self._unreachable[node.pk]
        target = self._targets.of(node, self._lease.run.cluster_id or node.cluster_id)
        self._lease.before_wait()
        try:
            yield target
        except Unreachable as error:
            self._unreachable[node.pk] = error
            raise
