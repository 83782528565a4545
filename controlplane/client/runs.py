"""The commands that start, follow and control runs."""

import uuid
from argparse import SUPPRESS, ArgumentParser, Namespace

from controlplane.client import output, parameters
from controlplane.client.connection import ClientError, Connection, JsonObject
from controlplane.client.progress import EXIT_STATUS, Progress

DIFFERS, INTERRUPTED = 5, 130
# The options of `run` that set the request field of the same name, by their heading in the help.
# Each has a metavar and a help text.
REQUEST_OPTIONS = {
    "targets": {
        "cluster": ("NAME", "the cluster to work on (default: the cluster that each node belongs to)"),
        "selector": ("SELECTOR", "choose nodes or machines by label instead of by name, such as rack=a1"),
        "count": ("N", "for Tinkerbell hardware: how many machines to choose"),
        "stack": ("NAME", "for Tinkerbell hardware: the stack to choose the machines from"),
    },
    "planning and starting": {
        "from_plan": ("ID", "apply an earlier plan; the run stops if the plan is out of date"),
        "start_at": ("TIME", "start at this ISO 8601 time, such as 2030-01-31T22:00Z"),
    },
    "running on several nodes": {
        "parallelism": (
            "N",
            "how many nodes to work on at a time (default: 10, except 25 for check and 1 for upgrade, "
            "patch, reboot, drain and renew-certs)",
        ),
        "per_pool": ("N", "how many nodes of the same OpenYurt NodePool to work on at a time"),
        "first": ("NAME", "run this node first, and start the others only if it succeeds"),
        "max_failures": (
            "N",
            "start no more nodes after N have failed (default: 1 for workflows that change hosts)",
        ),
        "defer_until": ("TIME", "keep retrying unreachable nodes until this ISO 8601 time"),
    },
}
REQUEST_FIELDS = (
    "plan",
    "overrides",
    "override_window",
    *(name for options in REQUEST_OPTIONS.values() for name in options),
)
HARDWARE_OPTIONS = ("count", "stack")
# The commands that act on an existing run or plan, with their descriptions.
ACTIONS = {
    "approve": "Approve another user's plan. A cluster can require an approval before a destructive run.",
    "decline": "Decline another user's plan. It can then never be applied, even if someone has approved it.",
    "withdraw": "Withdraw your approval of a plan that has not been applied yet.",
    "cancel": "Stop a run. The changes that it has made stay in place, and you can resume it later.",
    "pause": "Pause a batch (a run on several nodes). The nodes in progress finish, and no more are started.",
    "resume": "Continue a paused, failed or cancelled run, and follow its progress.",
    "override-window": "Let a run that waits for a maintenance window begin now. This is audited.",
    "rollback": "Start a new run that undoes the changes of a run that has ended. "
    "Some changes cannot be undone.",
}
# These actions take effect at once, so the command prints a confirmation and does not follow the run.
CONFIRMATIONS = {
    "pause": "Run {0} is paused and starts no more nodes. To continue, run `nodeyard resume {0}`.",
    "approve": "Plan {0} is approved. To apply it, run `nodeyard run --from-plan {0}`.",
    "decline": "Plan {0} is declined and cannot be applied.",
    "withdraw": "Your approval of plan {0} is withdrawn.",
}


def start(parser: ArgumentParser, argv: list[str]) -> int:
    parser.usage = "%(prog)s WORKFLOW [NAME ...] [options]\n       %(prog)s --from-plan ID"
    parser.description = (
        "Start a workflow and follow its progress. To preview the changes first, add --plan, and then "
        "apply the plan with --from-plan. For a workflow's parameters, run `nodeyard run WORKFLOW --help`."
    )
    parser.epilog = (
        "The exit status is 0 if the run succeeded, 1 if it failed, 2 if the request was rejected, 3 if the "
        "run was cancelled, 4 if the server is unreachable, and 5 if `check` found a problem. "
        "Ctrl-C exits with 130 and does not stop the run."
    )
    workflow, request = None, {}
    if argv and not argv[0].startswith("-"):
        workflow = _workflow(Connection(), argv.pop(0))
        parser.usage = f"%(prog)s {workflow['name']} [NAME ...] [options]"
        parser.description = workflow["description"]
        parameters.add_options(parser, workflow["params"])
    elif "--help" in argv or "-h" in argv:
        _add_workflows_to_help(parser)
        argv = ["--help"]
    _add_run_options(parser, hidden=HARDWARE_OPTIONS if workflow and workflow["takes"] != "hardware" else ())

    arguments = parser.parse_intermixed_args(parameters.with_hyphens(argv))
    if workflow:
        names = "hardware" if workflow["takes"] == "hardware" else "nodes"
        request = {"workflow": workflow["name"], names: arguments.names}
        request["params"] = parameters.given(arguments, workflow["params"])
    elif arguments.names or not arguments.from_plan:
        parser.error("give a workflow as the first argument (see `nodeyard run --help`), or use --from-plan")
    request |= {name: getattr(arguments, name) for name in REQUEST_FIELDS}
    body = {name: value for name, value in request.items() if value or type(value) is int}
    headers = {"Idempotency-Key": arguments.idempotency_key or uuid.uuid4().hex}
    api = Connection(name_field=_option_for)
    run = api.post("runs/", json=body, headers=headers)
    return follow(api, run, arguments, tells_difference=run["workflow"] == "check")


def _option_for(field: str) -> str:
    """Return the option of `run` that sets an API field, or "" if no option sets it."""
    name = field.removeprefix(parameters.PREFIX).partition(".")[0]
    if field.startswith(parameters.PREFIX) or name in (*REQUEST_FIELDS, "Idempotency-Key"):
        return parameters.flag(name.lower())
    return ""


def _add_run_options(parser: ArgumentParser, *, hidden: tuple[str, ...]) -> None:
    groups = [parser.add_argument_group(heading) for heading in REQUEST_OPTIONS]
    targets, starting, batch = groups
    targets.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="the nodes to work on, or the machines for a hardware workflow",
    )
    starting.add_argument("--plan", action="store_true", help="show what would change, and change nothing")
    for group, options in zip(groups, REQUEST_OPTIONS.values(), strict=True):
        for name, (metavar, about) in options.items():
            kind = int if metavar in ("N", "ID") else str
            shown = SUPPRESS if name in hidden else about
            group.add_argument(parameters.flag(name), type=kind, metavar=metavar, help=shown)
    starting.add_argument(
        "--override-window",
        action="store_true",
        help="begin even outside the maintenance windows; this is audited",
    )
    starting.add_argument(
        "--idempotency-key",
        metavar="KEY",
        help="if a run with this key exists, show it instead of starting another",
    )
    batch.add_argument(
        "--overrides",
        type=parameters.document,
        metavar="JSON",
        help="""different parameters for single nodes, such as '{"worker1": {"mode": "edge"}}'""",
    )
    add_output_options(parser)


def _add_workflows_to_help(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("workflows")
    try:
        workflows = _workflows(Connection())
    except ClientError as error:
        group.description = (
            "Common workflows are adopt, join, convert, check, upgrade and reset. "
            f"The full list comes from the server, and could not be loaded. {error}"
        )
        return
    for name, workflow in sorted(workflows.items()):
        # Declared as arguments only to get argparse's two-column layout. They are never parsed.
        group.add_argument(name, nargs="?", help=workflow["description"].replace("%", "%%"))


def _workflows(api: Connection) -> dict[str, JsonObject]:
    return {one["name"]: one for one in api.get("workflows/")["results"]}


def _workflow(api: Connection, name: str) -> JsonObject:
    known = _workflows(api)
    if name not in known:
        raise ClientError(f"There is no workflow named {name!r}. Use one of: {', '.join(sorted(known))}.")
    return known[name]


def watch(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = "Follow the progress of a run until it ends. Ctrl-C does not stop the run."
    _add_run_id(parser)
    add_output_options(parser)
    arguments, api = parser.parse_args(argv), Connection()
    return follow(api, api.get(f"runs/{arguments.id}/"), arguments)


def act_on_run(verb: str, parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = ACTIONS[verb]
    _add_run_id(parser)
    if verb == "rollback":
        parser.add_argument(
            "--plan", action="store_true", help="show what would be undone, and change nothing"
        )
    add_output_options(parser, follows_run=verb not in CONFIRMATIONS)
    arguments, api = parser.parse_args(argv), Connection()
    failed_before = _failed_children(api, arguments.id) if verb == "cancel" else set()
    run = api.post(
        f"runs/{arguments.id}/{verb}/", json={"plan": arguments.plan} if "plan" in arguments else {}
    )
    if verb in CONFIRMATIONS:
        arguments.no_wait = True
        output.echo(CONFIRMATIONS[verb].format(run["id"]), to_stderr=True)
    status = follow(api, run, arguments)
    # A batch ends as failed if a node failed before the cancel, but the cancel has worked all the same.
    if (
        status == EXIT_STATUS["failed"]
        and failed_before
        and failed_before == _failed_children(api, run["id"])
    ):
        output.echo("The batch has stopped. No node has failed since the cancel.", to_stderr=True)
        return 0
    return 0 if verb == "cancel" and status == EXIT_STATUS["cancelled"] else status


def _failed_children(api: Connection, run_id: int) -> set[int]:
    return {
        one["id"] for one in api.paginate("runs/", {"parent__id": run_id, "state": "failed", "limit": 1000})
    }


def logs(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = "Print what a run has logged so far. To follow the log, use `nodeyard watch --logs`."
    _add_run_id(parser)
    run_id = parser.parse_args(argv).id
    Progress(Connection(), to_stderr=False).print_logs(run_id)
    return 0


def _add_run_id(parser: ArgumentParser) -> None:
    parser.add_argument(
        "id", type=int, metavar="ID", help="the ID of the run or plan, from `nodeyard list runs`"
    )


def add_output_options(parser: ArgumentParser, *, follows_run: bool = True) -> None:
    group = parser.add_argument_group("output")
    for flag, about in (
        ("--logs", "also print the log of each step"),
        ("--no-wait", "print the run's ID and exit without waiting for the run to end"),
    ):
        group.add_argument(flag, action="store_true", help=about if follows_run else SUPPRESS)
    group.add_argument(
        "--json", action="store_true", help="print the run as JSON; other messages go to standard error"
    )


def follow(api: Connection, run: JsonObject, arguments: Namespace, *, tells_difference: bool = False) -> int:
    """Return the exit status. With `tells_difference`, it is DIFFERS if the run found a difference."""
    try:
        if not arguments.no_wait:
            run = Progress(api, to_stderr=arguments.json, with_logs=arguments.logs).follow(run["id"])
    except KeyboardInterrupt:
        output.echo(
            f"\nRun {run['id']} continues on the server. To stop it, run `nodeyard cancel {run['id']}`.",
            to_stderr=True,
        )
        return INTERRUPTED
    if arguments.json:
        output.as_json(run)
    elif arguments.no_wait:
        output.echo(str(run["id"]))
    if arguments.no_wait:
        return 0
    differs = tells_difference and run["state"] == "succeeded" and run["changed"]
    return DIFFERS if differs else EXIT_STATUS[run["state"]]
