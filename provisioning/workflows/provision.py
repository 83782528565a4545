from collections.abc import Iterator
from typing import Any

from controlplane.errors import Refusal
from nodes import credential_limits, validators
from nodes.hardware.models import Hardware, Stack, Template
from nodes.hardware.occupancy import Occupancy
from nodes.models import Cluster, Credential, Mode, Node, NodeRole
from nodes.models.hosts import is_live
from provisioning.engine.guards import WaitForSsh
from provisioning.engine.models import Run
from provisioning.engine.step import Step
from provisioning.engine.step_lists import after, only_if, until
from provisioning.errors import Failure
from provisioning.steps.base.context import RunInputs
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.hardware import (
    boot,
    install_steps,
    installation,
    ownership,
    power,
    preflight,
    progress,
    workflow,
)
from provisioning.steps.hardware.inspection import RecordFacts
from provisioning.steps.hardware.recording import AddNode
from provisioning.steps.hardware.templates import TryTemplate
from provisioning.steps.kubeadm.reset import KubeadmReset
from provisioning.steps.node import node_reset
from provisioning.steps.openyurt import hub_preflight
from provisioning.tinkerbell import disk_images, templates
from provisioning.workflows.base import netbooting, on_hardware
from provisioning.workflows.base.offers import FormLayout, HardwarePage, Offer, Place
from provisioning.workflows.base.on_hardware import Job, OnHardware, params_subset
from provisioning.workflows.base.scope import LayoutScope
from provisioning.workflows.join import Join, JoinParams, in_pool
from provisioning.workflows.provision_params import ProvisionParams

JOIN = Join()
SYSTEM_PARAMS = (
    *("image_url", "image_checksum", "root_partition", "root_filesystem", "packages", "credential"),
    *("bond_mode", "keep_data", "variables"),
)


class ProvisionScope(LayoutScope, frozen=True):
    confirmed: bool
    resets: bool  # the machine is a live worker, and is removed from its cluster first
    template: str  # the template's name in the stack; empty for the built-in template
    metadata_url: str
    url: str  # Nodeyard's URL, for the installed machine's callback


class Provision(OnHardware[ProvisionParams, ProvisionScope]):
    """Install an operating system on a bare-metal machine with Tinkerbell, wait for the machine to boot, and
    join it to a cluster.
    """

    name = "provision"
    scope = ProvisionScope
    params = ProvisionParams
    destructive = needs_kubeadm = needs_count = True
    form = FormLayout(
        in_view=("role", "mode", "template", "disk", "confirm"),
        groups={
            **Join.form.groups,
            "System": SYSTEM_PARAMS,
            "Deadlines": ("boot_timeout", "install_timeout", "timeout"),
        },
    )

    def is_resume_futile(self, run: Run) -> bool:
        outcome = netbooting.outcome_of(run)
        return outcome is not None and not outcome.may_have_installed

    def may_select(
        self, params: ProvisionParams, hardware: Hardware, cluster: Cluster | None, occupancy: Occupancy
    ) -> bool:
        return netbooting.is_free(hardware) and not (
            any(_problems(params, hardware, cluster)) or occupancy.possible_nodes(hardware)
        )

    def job(
        self, params: ProvisionParams, hardware: Hardware, cluster: Cluster | None, occupancy: Occupancy
    ) -> Job[ProvisionParams, ProvisionScope]:
        on_hardware.require_available(hardware)
        netbooting.refuse([*preflight.netboot_problems(hardware), *_problems(params, hardware, cluster)])
        node = occupancy.node_on(hardware)
        resets = bool(node and is_live(node))
        if node and resets and (node.role != NodeRole.WORKER or node.etcd_members.exists()):
            cause = f"{hardware} runs the live node {node}, which is a control-plane node or an etcd host."
            raise Refusal(
                cause,
                f"Remove {node} from its cluster first, with `reset` or `etcd-remove`.",
                field="hardware",
            )
        target = node or Node(name=hardware.name)
        join_params = params_subset(params, JoinParams, mode=params.mode or str(target.mode))
        join_params = JOIN.with_defaults(join_params, target, cluster)
        defaults = {"credential": _credential(params, hardware, cluster)} | _image(params, hardware.stack)
        params = self.parse(params.model_dump() | join_params.model_dump() | defaults)
        scope = ProvisionScope(
            **JOIN.make_scope(join_params, [], cluster).stored(),
            confirmed=on_hardware.require_confirmation(params.confirm, hardware, occupancy),
            resets=resets,
            template=_template(params, hardware),
            metadata_url=hardware.stack.metadata_url,
            url=netbooting.callback_url(),
        )
        return Job(params, scope, node)

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, HardwarePage) and place.is_available:
            yield Offer("Reinstall" if place.subject.installed_at else "Provision")

    def inputs(self, params: ProvisionParams, scope: ProvisionScope, run: Run) -> RunInputs:
        return in_pool(super().inputs(params, scope, run), params)

    def is_disruptive(self, run: Run) -> bool:
        return ProvisionScope.load(run.scope).resets

    def steps(self, params: ProvisionParams, scope: ProvisionScope, run: Run) -> list[Step[Any]]:
        checks, installing = installation_steps(params, scope)
        # Only the join locks the cluster, so several control-plane nodes are installed at the same time.
        return [*checks, *installing, *after(installing[-1], JOIN.steps(params, scope, run))]


def installation_steps(
    params: ProvisionParams, scope: ProvisionScope
) -> tuple[list[Step[Any]], list[Step[Any]]]:
    """Return the steps that only check the machine, and those that take it to a system that answers SSH."""
    wanted = _installation(params, scope.template, scope.metadata_url)
    create, is_built_in = install_steps.CreateInstallWorkflow(wanted), not scope.template
    checks: list[Step[Any]] = [
        preflight.WaitForPush(params.template),
        *until(create, [_inspect(params, scope, wanted), preflight.BmcReachable()]),
        *until(create, only_if(is_built_in, install_steps.CheckImage(wanted))),
    ]
    return checks, [
        ownership.Claim(),
        *only_if(not is_built_in, TryTemplate(scope.template, wanted.template_variables)),
        *until(AddNode, only_if(scope.resets, *_reset_steps())),
        AddNode(params.credential),
        workflow.RemoveEarlierWorkflows(),
        *until(create, only_if(is_built_in, install_steps.InstallTemplate(wanted, scope.url))),
        boot.PrepareBoot(params.credential, params.packages, scope.url),
        *until(create, [power.OffBeforeNetboot(), power.Netboot()]),
        create,
        *after(create, [progress.Rendered(), progress.AgentStarted(params.boot_timeout)]),
        # Turn netboot off early, or the reboot at the Workflow's end could start the installer again.
        *after(ownership.Claim, [boot.NetbootOff()]),
        *after(create, [progress.Installed(params.install_timeout, is_built_in=is_built_in), RecordFacts()]),
        *after(create, [progress.WaitForCallback(params.boot_timeout, scope.url)]),
        *after(ownership.Claim, [boot.ClearUserData(), workflow.RemoveObjects(create)]),
        *after(create, [WaitForSsh(params.boot_timeout)]),
    ]


def _installation(params: ProvisionParams, template: str, metadata_url: str) -> installation.Installation:
    return installation.Installation(
        template=template,
        variables=params.variables,
        disk=params.disk,
        bond_mode=params.bond_mode,
        image_url=params.image_url,
        checksum=validators.plain_checksum(params.image_checksum),
        metadata_url=metadata_url,
        root_partition=params.root_partition,
        root_filesystem=params.root_filesystem,
        seconds=params.install_timeout,
    )


def _problems(params: ProvisionParams, hardware: Hardware, cluster: Cluster | None) -> Iterator[Failure]:
    yield from _installation(params, params.template, "").problems(hardware)
    yield from () if params.keep_data else preflight.data_problems(hardware, cluster)


def _inspect(params: ProvisionParams, scope: ProvisionScope, wanted: installation.Installation) -> Step[Any]:
    assert params.mode
    confirmed, resets = scope.confirmed, scope.resets
    return preflight.Inspect(
        preflight.is_available,
        preflight.of_inventory(preflight.netboot_problems, wanted.problems),
        preflight.can_be_installed(scope.template, params.credential, keep_data=params.keep_data),
        preflight.is_idle(confirmed=confirmed),
        preflight.has_not_become_live(resets=resets),
        preflight.is_not_an_unknown_node(confirmed=confirmed, resets=resets),
        *([] if params.mode == Mode.PLAIN else [hub_preflight.cluster_supports(params.mode, params.pool)]),
    )


class ResetPreflight(Preflight):
    name = "preflight-of-reset"


def _reset_steps() -> list[Step[Any]]:
    return [
        ResetPreflight(*node_reset.inspections(force=False)),
        *node_reset.drain_steps(force=False),
        KubeadmReset(),
        node_reset.DeleteNode(),
    ]


def _credential(params: ProvisionParams, hardware: Hardware, cluster: Cluster | None) -> str:
    candidates = Credential.objects.exclude(public_key="")
    if name := params.credential or str(hardware.stack.credential or ""):
        candidates = candidates.filter(name=name)
    found = list(candidates[:2])
    if len(found) != 1:
        missing = f"There is no credential named {name!r:.80} that has an SSH key."
        raise Refusal(
            missing if name else "No credential was chosen for the machine.",
            "Set `credential`, in this request or on the stack, to a credential that has a private key.",
            field="params.credential",
        )
    if address := hardware.boot_interface.get("ip"):  # checked now, before the disk is erased
        credential_limits.require(found[0], address, cluster.pk if cluster else None)
    return found[0].name


def _image(params: ProvisionParams, stack: Stack) -> dict[str, str]:
    url = params.image_url or stack.image_url
    if not params.template and (problem := disk_images.problem_with_name(url)):
        raise Refusal(problem.cause, problem.remedy, field="params.image_url")
    return {
        "image_url": url,
        "image_checksum": params.image_checksum or stack.image_checksum * (url == stack.image_url),
    }


def _template(params: ProvisionParams, hardware: Hardware) -> str:
    stack = hardware.stack
    if not params.template:
        if not (params.image_url and stack.metadata_url):
            cause = "The built-in template needs a disk image and the stack's metadata service."
            raise Refusal(
                cause, f"Set `image_url` and `metadata_url` on the stack {stack}.", field="params.template"
            )
        return ""
    template = Template.objects.filter(name=params.template, stack=stack, deleted_upstream_at=None).first()
    if template is None:
        cause = f"The stack {stack} has no template named {params.template!r:.80}."
        raise Refusal(
            cause,
            "Choose one of the stack's templates from `nodeyard list templates`.",
            field="params.template",
        )
    if mistake := templates.mistake_in(template.data, [*installation.VARIABLES, *params.variables]):
        cause = f"Tinkerbell could not render the template {template}: {mistake}."
        raise Refusal(
            cause, "Correct the template, or give the missing value in `variables`.", field="params.template"
        )
    return template.upstream_name
