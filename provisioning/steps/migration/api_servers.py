"""Pointing the API servers and kubeadm at the members of the new layout."""

from typing import Any

import yaml

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait, needs
from provisioning.remote import issuing, paths, pki
from provisioning.remote.sections import read_files
from provisioning.state import manifest_flags
from provisioning.steps.api_server import readiness, virtual_ip
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.changes import edit_file, write_file
from provisioning.steps.base.context import Context
from provisioning.steps.base.etcd_access import CLIENT_FILES
from provisioning.steps.base.files import write_files, write_secrets
from provisioning.steps.host import containers
from provisioning.steps.maintenance import disruption
from provisioning.steps.migration import pods

MANIFEST = paths.API_SERVER_MANIFEST
GRACE_SECONDS = 5  # the kubelet would wait 30 s for watches that never end


class ClientFiles(pods.PodStep):
    name = "etcd-client-files"
    title = "Issue the API server's client certificate for etcd"

    def check(self, ctx: Context) -> Verdict:
        ca, certificate, key = map(
            read_files(ctx.shell, paths.ETCD_CLIENT_FILES).get, paths.ETCD_CLIENT_FILES
        )
        is_whole = (
            key and pki.same_ca(ca or "", ctx.etcd.ca) and pki.is_issued_by(certificate or "", ctx.etcd.ca)
        )
        return needs([] if is_whole else map(write_file, paths.ETCD_CLIENT_FILES))

    def apply(self, ctx: Context) -> None:
        ca = self.origin.ca(ctx)
        own, (ca_path, certificate, key) = (
            issuing.issue(ca, "kube-apiserver-etcd-client"),
            paths.ETCD_CLIENT_FILES,
        )
        ctx.run_command(write_secrets({ca_path: ca.certificate, key: own.key, certificate: own.certificate}))


class PointApiServer(pods.PodStep):
    name = "api-server-etcd"
    title = "Restart the API server with the new etcd endpoints"

    def _flags(self, ctx: Context) -> dict[str, str]:
        move = self.origin.migration
        files = paths.STACKED_CLIENT_FILES if move.is_stacked else paths.ETCD_CLIENT_FILES
        return dict(zip(CLIENT_FILES, files, strict=True)) | {"etcd-servers": ",".join(move.endpoints(ctx))}

    def check(self, ctx: Context) -> Verdict:
        flags, manifest = self._flags(ctx), ctx.facts.files[MANIFEST]
        edited = manifest_flags.edited(manifest, {name: [value] for name, value in flags.items()})
        if edited != manifest:
            report = "The API servers restart one at a time. Each must be ready before the next restarts.\n"
            return Needed([edit_file(MANIFEST, manifest, edited)], report=report, found=(edited, ""))
        is_old = not flags.items() <= readiness.running_flags(ctx).items()
        status = "The API server has not restarted yet." if is_old else readiness.why_not_ready(ctx)
        return (
            Needed(report="Wait for the API server to restart.\n", found=("", status)) if status else Done()
        )

    def apply(self, ctx: Context, edited: str, status: str) -> None:
        if edited:
            readiness.wait_until_safe_to_restart(ctx)
            ctx.remember(before={MANIFEST: ctx.facts.files[MANIFEST]}, after={MANIFEST: edited})
            running = [
                one
                for one in containers.running(ctx)
                if one.name == "kube-apiserver"
                and one.pod == f"kube-system/kube-apiserver-{ctx.node.kubernetes_name}"
            ]
            write = write_files(ctx.facts, {MANIFEST: edited}, containers.stop(ctx, running, GRACE_SECONDS))
            ctx.run_command(disruption.release_virtual_ips(ctx, virtual_ip.API) + write)
        raise Wait(f"the API server on {ctx.node} to restart", ctx.timeout, readiness.REMEDY, status=status)


class StoreLayout(pods.PodStep):
    """The next join or upgrade writes its manifests from kubeadm-config."""

    name = "stored-layout"
    title = "Store the new layout in kubeadm-config"

    def _section(self, ctx: Context) -> dict[str, Any]:
        move = self.origin.migration
        if move.is_stacked:
            return pods.etcd_section(ctx, self.origin, self.origin.chosen_settings(ctx))
        files = dict(zip(("caFile", "certFile", "keyFile"), paths.ETCD_CLIENT_FILES, strict=True))
        return {"external": {"endpoints": move.endpoints(ctx), **files}}

    def check(self, ctx: Context) -> Verdict:
        old, new = kubeadm_config.read(ctx.kube).get("etcd") or {}, self._section(ctx)
        if old == new or "local" in old.keys() & new.keys():
            return Done()
        says, text = "Set `etcd` in kubeadm-config to:\n{note}", yaml.safe_dump(new)
        return Needed([Change("set-kubeadm-config", "etcd", new=new, says=says, note=text)], found=(new,))

    def apply(self, ctx: Context, section: dict[str, Any]) -> None:
        kubeadm_config.update(ctx.kube, lambda stored: stored | {"etcd": section})
