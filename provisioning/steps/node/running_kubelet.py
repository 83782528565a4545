"""Asking a kubelet for the configuration that it runs with."""

import json
from typing import Any

from provisioning.errors import Transient, Unreachable
from provisioning.remote.tunnel import get_unverified
from provisioning.state.kubelets.base import KUBELET_PORT
from provisioning.steps.base.cluster_access import dial_through
from provisioning.steps.base.context import Context

REMEDY = "Check that the kubelet accepts the cluster's admin certificate on port 10250, then resume the run."


class NoAnswer(Transient):
    pass


def configuration(ctx: Context) -> dict[str, Any]:
    """Read /configz through SSH, since the API server may have no route to an edge node."""
    addresses = [(one, KUBELET_PORT) for one in ("127.0.0.1", ctx.node.address)]
    try:
        dial = dial_through(ctx, [ctx.node], addresses)
        status, body = get_unverified(dial, "/configz", ctx.cluster.admin_certificate)
        if status == 200:
            return dict(json.loads(body)["kubeletconfig"])
    except Unreachable:
        raise
    except (Transient, OSError, ValueError, KeyError) as error:
        raise NoAnswer(
            f"The kubelet gave no usable response: {getattr(error, 'cause', error)}", REMEDY
        ) from None
    raise NoAnswer(f"The kubelet returned HTTP {status} for /configz.", REMEDY)
