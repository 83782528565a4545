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


def main() -> None:
    """Only Nodeyard's own commands: Django's `flush` and `migrate APP zero` would erase the audit history."""
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in COMMANDS:
        manage()
        return
    listed = "\n".join(f"  {name:15}{purpose}" for name, purpose in COMMANDS.items())
    usage = f"usage: nodeyard COMMAND [--help]\n\n{listed}"
    if command not in ("--help", "-h", "help"):
        sys.exit(f"nodeyard has no command {command!r}.\n{usage}")
    print(usage)


def manage() -> None:
    """Those, and Django's commands for developers."""
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "controlplane.settings")
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    program, *arguments = sys.argv
    if arguments and arguments[0] in COMMANDS:
        arguments[0] = arguments[0].replace("-", "_")  # Django finds a command by its module's name
    try:
        execute_from_command_line([program, *arguments])
    except ImproperlyConfigured as error:
        sys.exit(str(error))
