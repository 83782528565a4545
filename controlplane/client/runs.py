"""Starting, following and steering runs."""

import re
import uuid
from argparse import ArgumentParser, Namespace

from controlplane.client import output, parameters
from controlplane.client.connection import Answer, Connection, Refused
from controlplane.client.progress import EXIT_STATUS, Progress

INTERRUPTED = 130
TEXTS = {
    "cluster": "by default each node's own",
    "selector": "instead of names, such as rack=a1",
    "stack": "where --count chooses machines",
    "first": "a node that must succeed alone before the others start",
    "start_at": "a time in ISO 8601",
    "defer_until": "keep trying offline nodes until then",
}
NUMBERS = {
    "from_plan": "carry out this plan, unless things have changed",
    "count": "how many machines the selector chooses",
    "parallelism": "nodes at a time; 10 by default",
    "max_failures": "start no more nodes once this many have failed; 1 by default where hosts change",
    "per_pool": "nodes of one pool at a time",
}
DONE_AT_ONCE = {
    "pause": "Run {0} starts no more nodes. `nodeyard resume {0}` goes on.",
    "approve": "Plan {0} is approved. `nodeyard run --from-plan {0}` starts it.",
    "decline": "Plan {0} is declined, and cannot be started.",
    "withdraw": "Your approval of plan {0} is withdrawn.",
}


def start(parser: ArgumentParser, words: list[str]) -> int:
    parser.usage = "%(prog)s WORKFLOW [NAME ...] [options]\n       %(prog)s --from-plan ID"
    parser.epilog = (
        "`nodeyard list workflows` names them, and `nodeyard run WORKFLOW --help` has its parameters."
    )
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="nodes; or machines, if it works on hardware"
    )
    parser.add_argument("--plan", action="store_true", help="only show what would change")
    for name, about in (TEXTS | NUMBERS).items():
        kind, word = (int, "N") if name in NUMBERS else (str, "TEXT")
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar=word, help=about)
    parser.add_argument("--overrides", type=parameters.document, metavar="JSON", help="parameters by name")
    parser.add_argument("--idempotency-key", metavar="KEY", help="the same key gives the same run")
    _add_following(parser)

    workflow, request = None, {}
    if words and not words[0].startswith("-"):
        workflow = _workflow(Connection(), words.pop(0))
        parser.description = workflow["description"]
        parameters.add_options(parser, workflow["params"])
    # Messages and the manual name parameters as the API does, with underscores.
    words = [re.sub(r"^--[\w-]+", lambda option: option[0].replace("_", "-"), word) for word in words]
    arguments = parser.parse_intermixed_args(words)
    if workflow:
        names = "hardware" if workflow["takes"] == "hardware" else "nodes"
        request = {"workflow": workflow["name"], names: arguments.names}
        request["params"] = parameters.given(arguments, workflow["params"])
    elif arguments.names or not arguments.from_plan:
        parser.error("name a workflow first, or give --from-plan")
    request |= {name: getattr(arguments, name) for name in ("plan", "overrides", *TEXTS, *NUMBERS)}
    body = {name: value for name, value in request.items() if value or type(value) is int}
    headers, api = {"Idempotency-Key": arguments.idempotency_key or uuid.uuid4().hex}, Connection()
    return _follow(api, api.post("runs/", json=body, headers=headers), arguments)


def _workflow(api: Connection, name: str) -> Answer:
    known = {one["name"]: one for one in api.get("workflows/")["results"]}
    if name not in known:
        raise Refused(f"There is no workflow named {name!r}. Use one of: {', '.join(sorted(known))}.")
    return known[name]


def watch(parser: ArgumentParser, words: list[str]) -> int:
    arguments, api = _about_a_run(parser, words), Connection()
    return _follow(api, api.get(f"runs/{arguments.id}/"), arguments)


def steer(verb: str, parser: ArgumentParser, words: list[str]) -> int:
    if verb == "rollback":
        parser.add_argument("--plan", action="store_true", help="only show what would be undone")
    arguments, api = _about_a_run(parser, words), Connection()
    run = api.post(
        f"runs/{arguments.id}/{verb}/", json={"plan": arguments.plan} if "plan" in arguments else {}
    )
    if verb in DONE_AT_ONCE:
        arguments.no_wait = True
        output.say(DONE_AT_ONCE[verb].format(run["id"]), aside=True)
    status = _follow(api, run, arguments)
    return 0 if verb == "cancel" and status == EXIT_STATUS["cancelled"] else status


def logs(parser: ArgumentParser, words: list[str]) -> int:
    parser.add_argument("id", type=int, metavar="ID")
    run_id = parser.parse_args(words).id
    Progress(Connection(), aside=False).print_logs(run_id)
    return 0


def _about_a_run(parser: ArgumentParser, words: list[str]) -> Namespace:
    parser.add_argument("id", type=int, metavar="ID")
    _add_following(parser)
    return parser.parse_args(words)


def _add_following(parser: ArgumentParser) -> None:
    parser.add_argument("--logs", action="store_true", help="print the steps' logs too")
    parser.add_argument("--no-wait", action="store_true", help="print the run's id, and leave it to go on")
    parser.add_argument("--json", action="store_true", help="print the run as JSON, and progress on stderr")


def _follow(api: Connection, run: Answer, arguments: Namespace) -> int:
    try:
        if not arguments.no_wait:
            run = Progress(api, aside=arguments.json, with_logs=arguments.logs).follow(run["id"])
    except KeyboardInterrupt:
        output.say(f"\nRun {run['id']} goes on. `nodeyard cancel {run['id']}` stops it.", aside=True)
        return INTERRUPTED
    if arguments.json:
        output.as_json(run)
    elif arguments.no_wait:
        output.say(str(run["id"]))
    return 0 if arguments.no_wait else EXIT_STATUS[run["state"]]
