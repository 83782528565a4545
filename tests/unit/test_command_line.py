import subprocess
import sys

from django.core.management import get_commands

from controlplane.cli import COMMANDS
from tests.support.installation import CHECKOUT


def nodeyard(*arguments):
    program = "from controlplane.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-c", program, *arguments], cwd=CHECKOUT, capture_output=True, text=True, check=False
    )


def test_it_offers_every_command_of_ours():
    ours = {name for name, app in get_commands().items() if app in ("controlplane", "nodes", "provisioning")}
    assert {name.replace("-", "_") for name in COMMANDS} == ours
    assert all(name in nodeyard("--help").stdout for name in COMMANDS)


def test_it_has_none_of_djangos_that_could_erase_the_audit_history():
    for command in ("flush", "migrate", "loaddata", "shell", "dbshell"):
        refused = nodeyard(command, "--help")
        assert (refused.returncode, f"no command '{command}'" in refused.stderr) == (2, True)
