"""The entry points of the `nodeyard` and `nodeyard-inventory` commands."""

import os
import sys
from importlib import metadata

COMMANDS = {
    "serve": "Start the web interface, the API and a worker",
    "worker": "Start an additional worker (needs PostgreSQL and Redis)",
    "add-user": "Add a user",
    "sign-in-link": "Create a single-use link that signs a user in",
    "token": "Create an API token for a user",
    "backup": "Save Nodeyard's database to a file",
    "restore": "Restore Nodeyard's database from a backup file",
    "open-snapshot": "Decrypt an etcd snapshot and its PKI files into a folder",
    "add-snapshot": "Add an etcd snapshot file from another Nodeyard, for `recover`",
    "bundle": "Download Kubernetes binaries and images for offline use",
    "load-bundle": "Load a file from `bundle` on a server with no internet access",
    "rotate-key": "Re-encrypt all stored secrets with a new encryption key",
}
CLIENT_COMMANDS = {
    "list": "List nodes, clusters, runs, workflows or other resources",
    "show": "Show the details of one resource",
    "add": "Add a node, cluster, credential or other resource",
    "edit": "Change fields of a resource",
    "delete": "Delete a resource from Nodeyard",
    "run": "Plan or start a workflow, such as join, upgrade or reset",
    "watch": "Follow the progress of a run until it ends",
    "logs": "Print the log of a run",
    "approve": "Approve another user's plan, so that it can be applied",
    "decline": "Decline another user's plan, so that it cannot be applied",
    "withdraw": "Withdraw your approval of a plan",
    "cancel": "Stop a run",
    "pause": "Pause a batch (a run on several nodes) once its current nodes finish",
    "resume": "Continue a paused, failed or cancelled run",
    "override-window": "Let a run that waits for a maintenance window begin now",
    "rollback": "Undo the changes that a run made",
    "diff": "Show what applying a fleet file would change",
    "apply": "Bring the inventory and the hosts to what a fleet file says",
    "import": "Import hosts from an Ansible inventory, CSV or other file",
    "accept": "Accept a machine that Tinkerbell has discovered",
    "export": "Print the inventory or the audit log",
    "set-key": "Give a credential a private key",
    "accept-host-key": "Accept the new SSH host key of a node or a jump host",
    "kubeconfig": "Get a personal kubeconfig for a cluster",
    "unaccept": "Report an accepted difference as drift again",
    "sync": "Sync a Tinkerbell stack now",
    "call-token": "Create a single-use token with which one machine calls a trigger",
    "replay": "Process a webhook delivery again",
    "rotate-secret": "Give a trigger or a subscription a new secret",
    "send-test": "Send a test notification to a subscriber",
    "completion": "Print the completion script for bash or zsh",
}
HELP = """\
usage: nodeyard COMMAND [options]

Nodeyard manages Kubernetes nodes over SSH. Each task, such as joining a node,
is a workflow. A run executes a workflow, and a plan previews its changes.

Client commands (run them anywhere; set NODEYARD_URL and NODEYARD_TOKEN):
{client}

Server commands (run them on the Nodeyard server, with the server's settings):
{server}

For the options of a command, run `nodeyard COMMAND --help`.
For the version of this program, run `nodeyard --version`."""


def main() -> None:
    """Run one of Nodeyard's commands.

    Django's commands are not offered, because `flush` and `migrate APP zero` would erase the audit log.
    """
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in COMMANDS or command in CLIENT_COMMANDS:
        manage()
        return
    if command == "--version":
        print(f"nodeyard {metadata.version('nodeyard')}")
        return
    usage = HELP.format(client=_listed(CLIENT_COMMANDS), server=_listed(COMMANDS))
    if command not in ("--help", "-h", "help"):
        print(f"nodeyard has no command {command!r}.\n\n{usage}", file=sys.stderr)
        sys.exit(2)  # the status of every invalid command line
    print(usage)


def _listed(commands: dict[str, str]) -> str:
    return "\n".join(f"  {name:17}{purpose}" for name, purpose in commands.items())


def ansible_inventory() -> None:
    """Run `nodeyard-inventory`, the dynamic inventory script for Ansible."""
    from controlplane.client import commands, inventory

    sys.exit(commands.run_command(inventory.for_ansible, "nodeyard-inventory", sys.argv[1:]))


def manage() -> None:
    """Run one of Nodeyard's commands or one of Django's. Developers reach this through `manage.py`."""
    if (name := "".join(sys.argv[1:2])) in CLIENT_COMMANDS:
        from controlplane.client.commands import HANDLERS, run_command

        sys.exit(run_command(HANDLERS[name], f"nodeyard {name}", sys.argv[2:]))
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "controlplane.settings")
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    from controlplane import disk

    program, *arguments = sys.argv
    if arguments and arguments[0] in COMMANDS:
        arguments[0] = arguments[0].replace("-", "_")  # Django finds a command by its module's name
    try:
        execute_from_command_line([program, *arguments])
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    except Exception as error:
        if problem := disk.problem_causing(error):
            sys.exit(str(problem))
        raise
