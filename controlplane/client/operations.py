"""The commands for single operations on a resource, such as accepting a host key."""

import os
import sys
from argparse import SUPPRESS, ArgumentParser
from dataclasses import dataclass
from pathlib import Path

from controlplane.client import fields, output
from controlplane.client.connection import ClientError, Connection
from controlplane.client.kinds import add_kind, path_of


@dataclass(frozen=True)
class Operation:
    """A command that sends one POST without a body."""

    kinds: tuple[str, ...]  # with several, the first argument chooses one
    route: str
    argument: str
    description: str
    done: str  # a template, with the response's fields and {argument}

    def __call__(self, parser: ArgumentParser, argv: list[str]) -> int:
        parser.description = f"{self.description}."
        if len(self.kinds) > 1:
            add_kind(parser, self.kinds)
        parser.add_argument("name", metavar=self.argument)
        parser.add_argument("--json", action="store_true", help="print the response as JSON")
        arguments = parser.parse_args(argv)
        path = path_of(getattr(arguments, "kind", self.kinds[0]), arguments.name)
        reply = Connection().post(f"{path}{self.route}/")
        if arguments.json:
            output.as_json(reply)
        else:
            output.echo(self.done.format_map(reply | {"argument": arguments.name}))
        return 0


OPERATIONS = {
    "sync": Operation(
        ("stacks",),
        "sync",
        "STACK",
        "Sync a Tinkerbell stack now",
        "The sync has been requested. To see its result, run `nodeyard show stack {argument}`.",
    ),
    "unaccept": Operation(
        ("drift",),
        "unaccept",
        "ID",
        "Report an accepted difference as drift again",
        "This is drift again: {title}.",
    ),
    "replay": Operation(
        ("deliveries",),
        "replay",
        "ID",
        "Process a webhook delivery again",
        "The delivery {argument} was replayed. To see the result, run `nodeyard list deliveries`.",
    ),
    "rotate-secret": Operation(
        ("triggers", "subscriptions"),
        "rotate",
        "NAME",
        "Give a trigger or a subscription a new secret",
        "The new secret is shown only now: {secret}",
    ),
    "send-test": Operation(
        ("subscriptions",),
        "test",
        "SUBSCRIPTION",
        "Send a test notification to a subscriber",
        "The test is queued. To see the result, run `nodeyard list notifications`.",
    ),
}


def set_key(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = "Give a credential a private key. This changes no host's authorized keys."
    parser.add_argument("name", metavar="CREDENTIAL")
    add, read = parser.add_argument, fields.text_of_file
    add("private_key", type=read, metavar="FILE", help="the private key, or - for standard input")
    add(
        "--passphrase-file",
        dest="passphrase",
        type=read,
        default=SUPPRESS,
        metavar="FILE",
        help="its passphrase",
    )
    body = vars(parser.parse_args(argv))
    path = path_of("credentials", body.pop("name"))
    saved = Connection(name_field=lambda _: "").request("PATCH", path, json=body).json()
    output.echo(f"The credential {saved['name']} now has the key {saved['fingerprint']}.")
    return 0


def accept_host_key(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = "Accept and pin the new SSH host key of a node or a jump host."
    add_kind(parser, ("nodes", "jump-hosts"))
    parser.add_argument("name", metavar="NAME")
    parser.add_argument(
        "fingerprint",
        metavar="FINGERPRINT",
        help="what `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` prints on the host's console",
    )
    arguments = parser.parse_args(argv)
    path = f"{path_of(arguments.kind, arguments.name)}accept-host-key/"
    host = Connection(name_field=lambda _: "").post(path, json={"fingerprint": arguments.fingerprint})
    output.echo(f"The host key of {host['name']} is now {host['host_key_fingerprint']}.")
    return 0


def kubeconfig(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = "Get a personal kubeconfig, which gives you full control of a cluster for 8 hours."
    parser.add_argument("cluster", metavar="CLUSTER")
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="write a new file that only you can read, instead of printing",
    )
    arguments = parser.parse_args(argv)
    if arguments.output and os.path.lexists(arguments.output):
        raise ClientError(f"{arguments.output} already exists. Delete it, or choose another file.")
    content = Connection().request("GET", f"{path_of('clusters', arguments.cluster)}kubeconfig/").content
    if arguments.output is None:
        sys.stdout.buffer.write(content)
        return 0
    try:
        with open(arguments.output, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content)
    except OSError as error:
        raise ClientError(f"Cannot write {arguments.output}: {error.strerror}.") from None
    output.echo(f"Wrote {arguments.output}.")
    return 0


def call_token(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = "Create a single-use token with which one machine calls a trigger."
    body = fields.request_schema(Connection().get("schema/"), "triggers/{name}/tokens/", "post")
    parser.add_argument("trigger", metavar="TRIGGER")
    fields.add_options(parser, body)
    arguments = parser.parse_args(argv)
    path = f"{path_of('triggers', arguments.trigger)}tokens/"
    output.as_json(Connection().post(path, json=fields.given(arguments, body, {})))
    return 0
