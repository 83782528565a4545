"""The steps that differ between kubeadm and k3s. For how their kubelets differ, see `state/kubelets`."""

from abc import ABC, abstractmethod

from nodes.models import Cluster
from provisioning.state.hub_setup import HubSetup
from provisioning.state.registration import Registration
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.host import host_setup
from provisioning.steps.k3s import hub_identity as k3s_hub
from provisioning.steps.k3s import join as k3s_join
from provisioning.steps.k3s import reset as k3s_reset
from provisioning.steps.kubeadm import join, join_preflight
from provisioning.steps.kubeadm.reset import wipe_and_delete
from provisioning.steps.node import kubelet_certificate


class Distribution(ABC):
    @abstractmethod
    def join_inspections(self, registration: Registration) -> list[Inspection]: ...

    @abstractmethod
    def join(self, registration: Registration) -> list[Step]:
        """Return the steps that turn a freshly installed host into a Ready worker."""

    @abstractmethod
    def reset(self) -> list[Step]:
        """Return the steps that turn a drained worker into a host that can join again."""

    @abstractmethod
    def hub_inspections(self, setup: HubSetup | None) -> list[Inspection]:
        """Return the preflight checks for `convert`, or for `revert` if `setup` is None."""

    @abstractmethod
    def install_hub_credentials(self) -> list[Step]:
        """Return the steps that put the node's certificate, CA and kubeconfig where YurtHub reads them."""

    def remove_hub_credentials(self) -> list[Step]:
        """Return the steps that remove the copies of credentials that were made for YurtHub."""
        return []

    def restore_kubelet_credentials(self) -> list[Step]:
        """Return the steps that give the kubelet the credentials that it needs without YurtHub."""
        return []


class Kubeadm(Distribution):
    def join_inspections(self, registration: Registration) -> list[Inspection]:
        return [
            *join_preflight.inspections(registration),
            join_preflight.may_be_a_worker,
            join_preflight.suits_kube_proxy,
        ]

    def join(self, registration: Registration) -> list[Step]:
        return [*host_setup.steps(kubelet_args=registration.kubelet_args), *join.steps(registration)]

    def reset(self) -> list[Step]:
        return wipe_and_delete()

    def hub_inspections(self, setup: HubSetup | None) -> list[Inspection]:
        return [kubelet_certificate.may_be_issued]

    def install_hub_credentials(self) -> list[Step]:
        return kubelet_certificate.steps()

    def restore_kubelet_credentials(self) -> list[Step]:
        return kubelet_certificate.steps()


class K3s(Distribution):
    def join_inspections(self, registration: Registration) -> list[Inspection]:
        return k3s_join.inspections(registration)

    def join(self, registration: Registration) -> list[Step]:
        return k3s_join.steps(registration)

    def reset(self) -> list[Step]:
        return k3s_reset.wipe_and_delete()

    def hub_inspections(self, setup: HubSetup | None) -> list[Inspection]:
        return k3s_hub.inspections(setup)

    def install_hub_credentials(self) -> list[Step]:
        return k3s_hub.steps()

    def remove_hub_credentials(self) -> list[Step]:
        return [k3s_hub.RemoveCopies()]


KUBEADM, K3S = Kubeadm(), K3s()


def of(cluster: Cluster | None) -> Distribution:
    return K3S if cluster and cluster.is_k3s else KUBEADM
