"""Preparing a host: kernel settings, swap, packages, the container runtime, proxy, mirrors and images."""

from provisioning.remote import paths
from provisioning.remote.declared_facts import declare

declare(
    files=[
        *(paths.MODULES, paths.SYSCTLS, paths.IPV6_SYSCTLS, paths.FSTAB, paths.CONTAINERD_CONFIG),
        *(f"{paths.CONTAINERD_REGISTRIES}/*/hosts.toml", paths.K3S_REGISTRIES),
        *(paths.CRIO_OWN_REGISTRIES, f"{paths.CRIO_OWN_REGISTRIES}.d/*.conf"),
        *(paths.DEBIAN_CAS, paths.RHEL_CAS, paths.PROXY_SETTINGS, paths.proxy_drop_in("*")),
        *(paths.SELINUX_CONFIG, paths.SELINUX_ENFORCE),
        *(
            *paths.virtual_ip_files("api"),
            *paths.virtual_ip_files("etcd"),
            paths.former_virtual_ip_check("*"),
        ),
    ],
    paths=[
        *(paths.RESOLV_CONF, paths.SYSTEMD_RESOLV_CONF),
        *("/run/systemd/system", "/usr/bin/kubeadm", "/usr/bin/kubelet", f"{paths.CNI_PLUGINS}/*"),
        *(f"{paths.LOCAL_PROGRAMS}/{name}" for name in ("containerd*", "ctr", "runc", "crictl")),
    ],
    programs=[
        *("kubeadm", "kubelet", "crictl", "containerd", "containerd-shim-runc-v2", "ctr", "runc"),
        *("conntrack", "ip", "iptables", "nft", "update-ca-certificates", "update-ca-trust"),
        *("apt-get", "dnf", "yum"),
    ],
    units=["firewalld", "ufw", "nftables"],
)
