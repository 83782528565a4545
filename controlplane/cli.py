"""The `nodeyard` command."""

import os
import sys

COMMANDS = {
    "serve": "serve the pages and the API, and carry out runs",
    "worker": "carry out runs, on PostgreSQL and Redis",
    "add-user": "add a user",
    "sign-in-link": "print a link that signs a user in once",
    "token": "print a new API token",
    "backup": "save the database to a file",
    "restore": "load such a file",
    "open-snapshot": "decrypt an etcd snapshot and its PKI into a folder",
    "bundle": "pack the binaries and images of a version, for a server with no internet",
    "load-bundle": "load such a file",
    "rotate-key": "encrypt every secret with a new key",
}
CLIENT_COMMANDS = {
    "list": "list nodes, clusters, runs and more",
    "show": "show one of them",
    "run": "plan or start a workflow, and follow it",
    "watch": "follow a run",
    "logs": "print a run's log",
    "approve": "agree to someone else's plan",
    "decline": "refuse someone else's plan",
    "withdraw": "take back an approval that has not been used",
    "cancel": "stop a run",
    "pause": "start no more of a batch's nodes",
    "resume": "go on with a run",
    "rollback": "undo a run",
    "import": "bring in an inventory file",
    "export": "print the inventory, or the audit",
}


def main() -> None:
    """Only Nodeyard's own commands: Django's `flush` and `migrate APP zero` would erase the audit history."""
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in COMMANDS or command in CLIENT_COMMANDS:
        manage()
        return
    usage = (
        f"usage: nodeyard COMMAND [--help]\n\nOn the server:\n{_listed(COMMANDS)}\n\n"
        f"Anywhere, with NODEYARD_URL and NODEYARD_TOKEN:\n{_listed(CLIENT_COMMANDS)}"
    )
    if command not in ("--help", "-h", "help"):
        sys.exit(f"nodeyard has no command {command!r}.\n{usage}")
    print(usage)


def _listed(commands: dict[str, str]) -> str:
    return "\n".join(f"  {name:15}{purpose}" for name, purpose in commands.items())


def ansible_inventory() -> None:
    """`nodeyard-inventory`, which Ansible takes as a dynamic inventory."""
    from controlplane.client import commands, inventory

    sys.exit(
        commands.carry_out(
            inventory.for_ansible, "nodeyard-inventory", "The nodes, for Ansible.", sys.argv[1:]
        )
    )


def manage() -> None:
    """Those, and Django's commands for developers."""
    if (name := "".join(sys.argv[1:2])) in CLIENT_COMMANDS:
        from controlplane.client.commands import HANDLERS, carry_out

        sys.exit(carry_out(HANDLERS[name], f"nodeyard {name}", CLIENT_COMMANDS[name], sys.argv[2:]))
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
        if problem := disk.behind(error):
            sys.exit(str(problem))
        raise
