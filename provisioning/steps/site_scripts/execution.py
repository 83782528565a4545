"""Running one of a site's scripts, or its check, on a host."""

from collections.abc import Mapping

from nodes.models import Script as SiteScript
from nodes.models.scripts import CHECK_SECONDS
from provisioning.engine.commands import TIMED_OUT
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.steps.base.context import Context

SHORTEST_LINE = 8  # of a secret with several lines; a shorter line, such as a brace, gives nothing away


def secrets_of(ctx: Context, site_script: SiteScript) -> dict[str, str]:
    """Return the script's secrets by their variables, and have them masked."""
    rows = ctx.cluster.secrets.filter(name__in=site_script.secrets.values())
    values = {row.name: str(row.value) for row in rows} if site_script.secrets else {}
    if missing := sorted(set(site_script.secrets.values()) - values.keys()):
        raise Failure(
            f"The script {site_script} uses the secret {missing[0]}, which {ctx.cluster} does not have.",
            f"Add it with `nodeyard add secret {missing[0]} --cluster {ctx.cluster} --value-file FILE`.",
        )
    ctx.secrets.update(to_mask(values))
    return {variable: values[name] for variable, name in site_script.secrets.items()}


def to_mask(secrets: Mapping[str, str]) -> list[str]:
    """Output arrives line by line, so each line of a secret is masked by itself too."""
    lines = [line.strip() for value in secrets.values() for line in value.splitlines()]
    return [*secrets.values(), *(line for line in lines if len(line) >= SHORTEST_LINE)]


def command(ctx: Context, text: str, seconds: int, point: str, secrets: Mapping[str, str]) -> Script:
    variables = {
        "NODEYARD_NODE": ctx.node.name,
        "NODEYARD_KUBERNETES_NAME": ctx.node.kubernetes_name,
        "NODEYARD_CLUSTER": ctx.cluster.name,
        "NODEYARD_ROLE": ctx.node.role,
        "NODEYARD_POOL": ctx.node.node_pool,
        "NODEYARD_WORKFLOW": ctx.run.workflow,
        "NODEYARD_WHEN": point,
        **secrets,
    }
    # Naming the interpreter also works where /run is mounted noexec.
    interpreter = text.partition("\n")[0].removeprefix("#!") if text.startswith("#!") else "sh -e"
    return Script.inline("environment", f"export {' '.join(variables)}\n", **variables) + script(
        "site-script",
        text=text,
        interpreter=interpreter,
        seconds=seconds,
        proxy_settings=paths.PROXY_SETTINGS,
    )


def why_check_fails(ctx: Context, site_script: SiteScript, point: str) -> str:
    """Return "" if the script's check passes."""
    secrets = secrets_of(ctx, site_script)
    check = command(ctx, site_script.check_text, CHECK_SECONDS, point, secrets)
    # The shell takes some statuses for a lost connection, so the status is printed instead.
    printed = ctx.shell.read(Script("check", f'set +e\n(\n{check.text}\n)\nprintf "\\n%s" $?'))
    output, _, status = ctx.masker.output(printed).rpartition("\n")
    if int(status) == TIMED_OUT:
        raise Failure(
            f"The check of the script {site_script} took more than {CHECK_SECONDS} s on {ctx.node}.",
            "Make the check quicker. To wait for something, let the script itself exit with 75.",
        )
    return "" if status == "0" else f"Its check exits with {status}{last_line(output)}."


def last_line(output: str) -> str:
    line = output.strip().rpartition("\n")[2].strip()[:300].rstrip(".")
    return line and f": {line}"
