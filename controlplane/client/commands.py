"""Dispatches the client commands, and turns their errors into exit statuses."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial

from controlplane.client import (
    accepting,
    completion,
    editing,
    fleet,
    imports,
    inventory,
    operations,
    output,
    runs,
)
from controlplane.client.connection import ClientError, ServerUnavailable

EXIT_REFUSED, EXIT_UNREACHABLE, EXIT_BROKEN_PIPE = 2, 4, 141

Handler = Callable[[ArgumentParser, list[str]], int]
HANDLERS: dict[str, Handler] = {
    "list": inventory.list_items,
    "show": inventory.show,
    "add": editing.add,
    "edit": editing.edit,
    "delete": editing.delete,
    "run": runs.start,
    "watch": runs.watch,
    "logs": runs.logs,
    **{verb: partial(runs.act_on_run, verb) for verb in runs.ACTIONS},
    "diff": fleet.diff,
    "apply": fleet.apply,
    "import": imports.import_file,
    "accept": accepting.accept,
    "export": inventory.export,
    "set-key": operations.set_key,
    "accept-host-key": operations.accept_host_key,
    "kubeconfig": operations.kubeconfig,
    "call-token": operations.call_token,
    **operations.OPERATIONS,
}


def _run_handler(words: list[str]) -> None:
    if words[0] in HANDLERS:
        run_command(HANDLERS[words[0]], words[0], words[1:])


HANDLERS["completion"] = partial(completion.complete, HANDLERS, _run_handler)


def run_command(handler: Handler, program: str, argv: list[str]) -> int:
    try:
        # Abbreviated options are off, so that adding an option never changes the meaning of a script.
        return handler(ArgumentParser(prog=program, allow_abbrev=False), list(argv))
    except ClientError as error:
        output.echo(str(error), to_stderr=True)
        if "--json" in argv:
            output.as_json(error.problem)
        return EXIT_UNREACHABLE if isinstance(error, ServerUnavailable) else EXIT_REFUSED
    except KeyboardInterrupt:
        return runs.INTERRUPTED
    except BrokenPipeError:
        # Otherwise Python prints another error when it flushes standard output at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
