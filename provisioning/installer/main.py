"""Runs one action. Its name is the program's argument, and its settings are in the environment."""

import json
import os
import sys
from collections.abc import Callable

from provisioning.errors import Failure
from provisioning.installer import install, wipe
from provisioning.installer.machine import Machine

SETTINGS = "NODEYARD_SETTINGS"
ACTIONS: dict[str, Callable[[Machine], object]] = {
    action.__name__: action
    for action in (
        Machine.report_disks,
        install.find_disk,
        install.verify_image,
        install.clear_disk,
        install.read_back,
        install.add_boot_entry,
        install.reboot,
        wipe.erase_disks,
    )
}


def main() -> None:
    machine = Machine(json.loads(os.environ[SETTINGS]))
    try:
        ACTIONS[sys.argv[1]](machine)
    except Failure as problem:
        machine.report(cause=problem.cause, remedy=problem.remedy)
        sys.exit(1)
    except OSError as error:
        machine.report(cause=f"{error}.", remedy="Read the machine's console.")
        raise
