"""Working out what really applies on a host, from all of its sources."""

import json
import tomllib
from dataclasses import replace

import pytest

from nodes import releases
from provisioning.remote import paths
from provisioning.remote.facts import words_of
from provisioning.state import runtime, sysctls
from provisioning.state.containerd_settings import (
    CRI_PLUGIN,
    IMAGES_PLUGIN,
    RUNTIME_PLUGIN,
    ContainerdSettings,
)
from provisioning.state.kubelets import command_line
from provisioning.state.pod_networks import FLANNEL, CniConfig, PodNetwork
from provisioning.state.unit_environment import parse_environment_file
from provisioning.steps.cluster.pod_network import flannel
from provisioning.steps.diagnosis.cause import last_error
from provisioning.steps.host.containerd_config import Defaults, Required, containerd_config
from provisioning.steps.upgrade.etcd import stacked_problems
from tests.unit.hosts import RUNNING, host

KUBELET_CONF = "clusters: [{name: a, cluster: {server: 'https://api.example:6443'}}]"


def test_words_are_split_outside_quotes():
    assert words_of("""a "b c" d='e f' "g\\"h" 'open end""") == ["a", "b c", "d=e f", 'g"h', "open end"]


def test_an_environment_file_as_people_write_it():
    text = "# A=no\r\n A = \"1 \\\n2\"\r\n;B=no\nB=--x=1 --y=2 \r\nC='$a'\nD=first\nD=\nexport E=1\n"
    assert parse_environment_file(text) == {"A": "1 2", "B": "--x=1 --y=2", "C": "$a", "D": ""}


def test_the_last_flag_on_the_kubelets_command_line_wins_and_its_file_is_known():
    unit = command_line.with_standard_drop_in(replace(RUNNING, environment=("KUBELET_EXTRA_ARGS=--v=1",)))
    own = {"node-ip": "192.0.2.1", "v": "2"}

    def flags(files):
        return command_line.flags_of(command_line.after_join(unit, files, own))

    assert (flags({})["v"], flags({})["node-ip"]) == (("1", ""), ("192.0.2.1", paths.KUBELET_FLAGS))
    found = flags({"/etc/default/kubelet": "KUBELET_EXTRA_ARGS=--node-ip 192.0.2.2\nUNUSED=--v=3"})
    assert (found["v"].value, found["node-ip"]) == ("2", ("192.0.2.2", "/etc/default/kubelet"))


@pytest.mark.parametrize(
    ("files", "value"),
    [
        ({"/etc/sysctl.d/60-cis.conf": "net.ipv4.ip_forward=0"}, "1"),
        ({"/usr/lib/sysctl.d/99-a.conf": "-net/ipv4/ip_forward = 0"}, "0"),
        ({"/usr/lib/sysctl.d/99-a.conf": "net.ipv4.ip_forward=0", "/etc/sysctl.d/99-a.conf": ""}, "1"),
        ({"/etc/sysctl.d/99-a.conf": "net.ipv4.conf.all.forwarding = 0"}, "0"),
        ({"/etc/sysctl.d/99-a.conf": "#net.ipv4.ip_forward=0\nnet.ipv4.ip_* = 0"}, "1"),
    ],
)
def test_a_sysctl_at_the_next_boot(files, value):
    own = {paths.SYSCTLS: "net.ipv4.ip_forward = 1\n"}
    assert sysctls.at_boot("net.ipv4.ip_forward", files | own).value == value


def test_the_runtimes_socket_is_read_from_a_flag_or_from_the_instances_configuration():
    instance = {paths.KUBELET_INSTANCE_CONFIG: f"containerRuntimeEndpoint: {paths.CRIO_SOCKET}\n"}
    units = {"containerd": RUNNING, "crio": RUNNING}
    joined = host(files=instance | {paths.KUBELET_KUBECONFIG: KUBELET_CONF}, units=units)
    assert (runtime.of(joined), runtime.of(host(files=instance, units=units))) == (
        runtime.CRI_O,
        runtime.CONTAINERD,
    )
    assert not runtime.is_known(
        replace(joined, kubelet_flags={"container-runtime-endpoint": "unix:///run/other.sock"})
    )


def test_a_list_of_registry_folders_is_replaced_where_containerd_takes_it_for_one_folder():
    listed = f"{paths.CONTAINERD_REGISTRIES}:/etc/docker/certs.d"
    text = f'version = 3\n[plugins."{IMAGES_PLUGIN}"]\nuse_local_image_pull = false\n'
    text += f'registry.config_path = "{listed}"\n'
    assert ContainerdSettings.parse(text).registry_folders == [listed]
    assert (
        paths.CONTAINERD_REGISTRIES
        in ContainerdSettings.parse(text.replace("false", "true")).registry_folders
    )
    wanted = {
        "defaults": Defaults(registries=paths.CONTAINERD_REGISTRIES),
        "required": Required(only_registry_folder=True),
    }
    edited = containerd_config(text, systemd_cgroups=False, **wanted)
    assert ContainerdSettings.parse(edited).registry_folders == [paths.CONTAINERD_REGISTRIES]


@pytest.mark.parametrize(
    "text",
    [
        f'version = 2\n[plugins."{CRI_PLUGIN}".cni]\nbin_dir = "/usr/lib/cni"\n',
        f'version = 3\n[plugins."{RUNTIME_PLUGIN}".cni]\nbin_dirs = ["/usr/lib/cni"]\n',
    ],
)
def test_containerd_is_pointed_at_the_pod_networks_plugins(text):
    edited = containerd_config(text, systemd_cgroups=False, required=Required(cni_plugins=paths.CNI_PLUGINS))
    assert ContainerdSettings(tomllib.loads(edited)).plugin_folders[0] == paths.CNI_PLUGINS


def test_flannel_is_recognised_by_its_objects():
    objects = flannel(["10.244.0.0/16"])
    assert PodNetwork.of(objects) == FLANNEL
    (settings,) = [one["data"]["cni-conf.json"] for one in objects if one["kind"] == "ConfigMap"]
    broken, config = CniConfig.all_in({"/10.conflist": settings, "/05.conf": json.dumps([1])})
    assert (broken.programs, config.programs) == (set(), {"flannel", "portmap", "bridge", "host-local"})


def test_a_programs_last_error_is_quoted_without_systemds_lines():
    log = (
        'I1230 07:00:00.1 7 server.go:1] "Starting"\n'
        'E1230 07:00:00.2 7 run.go:72] "command failed" err="no"\n'
        "I1230 07:00:00.3 7 a.go:1] bye\nkubelet.service: Main process exited, code=exited, "
        "status=1/FAILURE\n"
    )
    assert last_error(log) == '"command failed" err="no"'


@pytest.mark.parametrize(
    ("kubernetes", "running", "pinned", "tags"),
    [
        ("v1.34.3", "v3.5.16", "3.5.16-0", None),
        ("v1.34.3", "v3.5.21", "", None),
        ("v1.34.3", "v3.5.16", "", "3.5.33-0."),
        ("v1.34.3", "v3.5.16", "3.6.5-0", "3.5.33-0."),
        ("v1.36.0", "v3.5.24", "3.5.24-0", "3.5.33-0, and then again with 3.6.14-0."),
        ("v1.37.3", "v3.6.8", "", "3.6.14-0."),
        ("v1.37.3", "v3.6.11", "", None),
    ],
)
def test_a_stacked_etcd_that_could_not_follow_is_refused_with_the_way_there(
    kubernetes, running, pinned, tags
):
    remedies = [
        problem.remedy.rpartition("with the tag ")[2]
        for problem in stacked_problems(kubernetes, running, pinned)
    ]
    assert remedies == ([tags] if tags else [])


def test_only_a_version_that_has_never_run_gets_a_warning():
    assert releases.untested_warning(releases.DEFAULT_KUBERNETES) == ""
    for version in ("v1.28.3", "v1.35.0", "v1.99.0"):
        assert f"never been run with Kubernetes {version[:5]}." in releases.untested_warning(version)
