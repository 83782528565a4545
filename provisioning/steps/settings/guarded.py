"""The steps that change a host's or a kubelet's settings, prove them, and otherwise put the old ones back."""

from collections.abc import Sequence

from provisioning.engine.step_lists import only_if, repeated_on_resume
from provisioning.steps.base.context import Step
from provisioning.steps.base.files import Files
from provisioning.steps.node.serving_certificate import ApproveServingCertificate
from provisioning.steps.node.trial_pod import DeleteTestPod
from provisioning.steps.settings import health
from provisioning.steps.settings.kubelet import ApplyKubeletSettings
from provisioning.steps.settings.put_back import PutBack


def steps(
    host: Sequence[Files] = (),
    between: Sequence[Step] = (),
    *,
    with_kubelet: bool = True,
    skips_obstacles: bool = False,
    with_pod: bool = False,
    with_certificate: bool = False,
) -> list[Step]:
    """The steps in `between` need the host's settings, as YurtHub's image needs a mirror."""
    kubelet = ApplyKubeletSettings(skips_obstacles=skips_obstacles)
    changes: list[Files] = [*host, *only_if(with_kubelet, kubelet)]
    proof = health.ReadyAfter(changes)
    put_back = PutBack(
        "put-back-settings", "After a failure, put the old settings back", changes, unless=proof
    )
    checks: list[Step] = [
        health.KubeletTakesSettings(kubelet, "kubelet-configured"),
        *only_if(with_certificate, ApproveServingCertificate()),
        health.ConfigurationInEffect(),
        *only_if(
            with_pod,
            health.StartTestPodAfter([*changes, *(one for one in between if one.makes_changes)]),
            DeleteTestPod(),
        ),
    ]
    return [
        *repeated_on_resume(host),
        *between,
        *repeated_on_resume([*only_if(with_kubelet, kubelet), *checks]),
        proof,
        put_back,
        health.HealthyAgain(put_back),
    ]
