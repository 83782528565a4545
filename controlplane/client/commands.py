"""The client's commands, and what their failures come to."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial

from controlplane.client import imports, inventory, output, runs
from controlplane.client.connection import NoAnswer, Refused

REFUSED, NO_ANSWER, CLOSED_PIPE = 2, 4, 141

STEERING = ("approve", "decline", "withdraw", "cancel", "pause", "resume", "rollback")

Handler = Callable[[ArgumentParser, list[str]], int]
HANDLERS: dict[str, Handler] = {
    "list": inventory.list_items,
    "show": inventory.show,
    "run": runs.start,
    "watch": runs.watch,
    "logs": runs.logs,
    **{verb: partial(runs.steer, verb) for verb in STEERING},
    "import": imports.import_file,
    "export": inventory.export,
}


def carry_out(handler: Handler, program: str, about: str, words: list[str]) -> int:
    try:
        # Without abbreviations, so that a new option never changes what a script means.
        return handler(ArgumentParser(prog=program, description=about, allow_abbrev=False), list(words))
    except Refused as refusal:
        output.say(str(refusal), aside=True)
        if "--json" in words:
            output.as_json(refusal.problem)
        return NO_ANSWER if isinstance(refusal, NoAnswer) else REFUSED
    except KeyboardInterrupt:
        return runs.INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return CLOSED_PIPE
