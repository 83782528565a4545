"""The `nodeyard` command."""

import os
import sys


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "controlplane.settings")
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    arguments = sys.argv[:]
    # Commands are spelled with hyphens; Django finds them by their module's name.
    position = 2 if arguments[1:2] == ["help"] else 1
    if len(arguments) > position and not arguments[position].startswith("-"):
        arguments[position] = arguments[position].replace("-", "_")
    try:
        execute_from_command_line(arguments)
    except ImproperlyConfigured as error:
        sys.exit(str(error))
