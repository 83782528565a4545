"""How a host's kubelet is set up, whether by kubeadm or by k3s."""

from provisioning.remote import paths
from provisioning.remote.declared_facts import declare

declare(
    files=[
        *(paths.CA_CERTIFICATE, paths.KUBELET_KUBECONFIG, paths.KUBELET_FLAGS, *paths.KUBELET_EXTRA_FLAGS),
        *(paths.KUBELET_CONFIG, paths.KUBELET_INSTANCE_CONFIG, paths.KUBESPRAY_KUBELET_CONFIG),
        paths.KUBELET_CONFIG_DROP_IN,
        *(paths.KUBELET_UNIT, f"{paths.KUBELET_UNIT}.d/*.conf"),
        *(paths.K3S_CONFIG, f"{paths.K3S_DROP_INS}/*", *paths.K3S_AGENT_ENVIRONMENT),
    ],
    certificates=[paths.KUBELET_CERTIFICATE, paths.KUBELET_SERVING_CERTIFICATE],
    paths=[paths.BOOTSTRAP_KUBECONFIG, paths.K3S_ADMIN_KUBECONFIG, paths.K3S_DROP_INS, paths.K3S_TOKEN],
    units=["k3s", "k3s-agent"],
)
