"""Steps that control how a machine boots: whether it may netboot, and which user data it gets."""

import json
from collections.abc import Sequence

from nodes.hardware import addresses
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import tinkerbell_objects as objects
from provisioning.remote.documents import dig
from provisioning.remote.kube import Object
from provisioning.steps.base.context import Context, Step
from provisioning.steps.hardware import ownership, progress, workflow
from provisioning.steps.hardware.recording import credential_named, kubernetes_name
from provisioning.webhooks import tokens

HEADER = "#cloud-config\n# Written by Nodeyard, which clears it when the machine has called.\n"
CALLBACK_TRIES = 200  # cloud-init tries the callback every 3 s, so this outlasts a restart of Nodeyard
# At a later boot without the metadata service, cloud-init would wait four minutes, take the machine for a new
# one, and replace its SSH host keys.
KEEP_IDENTITY = {
    "path": "/etc/cloud/cloud.cfg.d/99_nodeyard.cfg",
    "content": "manual_cache_clean: true\nssh_deletekeys: false\n",
    "defer": True,  # until the keys from the image have been replaced
}


def user_data(hostname: str, username: str, public_key: str, packages: Sequence[str], url: str) -> str:
    account = {"name": username, "shell": "/bin/bash", "ssh_authorized_keys": [public_key]}
    document = {
        "hostname": hostname,
        "manage_etc_hosts": "localhost",  # or sudo asks DNS for the hostname, and waits while offline
        "users": [account | {"sudo": "ALL=(ALL) NOPASSWD:ALL"}],
        "disable_root": username != "root",
        "write_files": [KEEP_IDENTITY],
        "phone_home": {"url": url, "post": "all", "tries": CALLBACK_TRIES},
    }
    return HEADER + json.dumps(document | ({"packages": list(packages)} if packages else {}), indent=2) + "\n"


def _netboots(found: Object) -> list[str]:
    allowed = (one for one in objects.interfaces_of(found) if dig(one, "netboot", "allowPXE"))
    return [addresses.mac(dig(one, "dhcp", "mac")) for one in allowed]


def _allow_netboot(found: Object, mac: str | None) -> None:
    """Allow netboot on at most one interface, so that the agent's ID is the one that the Workflow names."""
    for interface in objects.interfaces_of(found):
        allowed = addresses.mac(dig(interface, "dhcp", "mac")) == mac
        if allowed or interface.get("netboot"):
            interface.setdefault("netboot", {}).update(allowPXE=allowed, allowWorkflow=allowed)


def _ready_to_netboot(ctx: Context) -> Object:
    """Return the Hardware object for `write`. Without its old attributes, the agent reports new ones."""
    found = ownership.identified(ctx)
    _allow_netboot(found, ctx.hardware.boot_interface["mac"])
    found["metadata"].get("annotations", {}).pop(objects.ATTRIBUTES, None)
    return found


def _netboot_change(mac: str) -> Change:
    says = (
        "Allow netboot only on the interface {target}, and keep Tinkerbell's auto-enrollment off the machine."
    )
    return Change("allow-netboot", mac, says=says)


class AllowNetboot(Step):
    name = "prepare-boot"
    title = "Allow netboot"
    repeats_on_resume = irreversible = True

    def check(self, ctx: Context) -> Verdict:
        mac = ctx.hardware.boot_interface["mac"]
        is_done = "round" in ctx.saved and _netboots(ownership.available(ctx)) == [mac]
        return Done() if is_done else Needed([_netboot_change(mac)])

    def apply(self, ctx: Context) -> None:
        ctx.save(round=ctx.saved.get("round", 0) + 1)
        ownership.write(ctx, _ready_to_netboot(ctx))


class PrepareBoot(AllowNetboot):
    title = "Allow netboot and set the machine's user data"
    only_until = progress.WaitForCallback

    def __init__(self, credential: str, packages: Sequence[str], nodeyard_url: str) -> None:
        self.credential, self.packages, self.nodeyard_url = credential, packages, nodeyard_url

    def check(self, ctx: Context) -> Verdict:
        if progress.host_key(ctx):
            return Done()
        found = ownership.available(ctx)
        mac, secret = self._mac(ctx), ctx.outputs(self).get("secret")
        present = objects.user_data_of(found)
        if secret and present == self._user_data(ctx, secret) and (not mac or _netboots(found) == [mac]):
            return Done()
        changes = [_netboot_change(mac)] if mac else []
        if present and not present.startswith(HEADER):
            says = "Delete the machine's existing user data, which is not shown here."
            changes.append(Change("delete-user-data", old=present, says=says, destructive=True))
        user_data = self._user_data(ctx, "[hidden]")
        return Needed(
            [*changes, Change("set-user-data", new=user_data, says="Set the machine's user data to:\n{new}")]
        )

    def apply(self, ctx: Context) -> None:
        with ctx.lease.fenced():
            saved = ctx.remember(secret=tokens.new_secret(), round=0)
            tokens.register_callback(ctx.run, saved["secret"])
            ctx.save(round=saved["round"] + 1)
        found = _ready_to_netboot(ctx) if self._mac(ctx) else ownership.owned(ctx)
        found["spec"]["userData"] = self._user_data(ctx, saved["secret"])
        ownership.write(ctx, found)

    def _mac(self, ctx: Context) -> str:
        """Return the MAC address to netboot, or "" once the Workflow exists and only the callback remains."""
        return "" if workflow.was_created(ctx) else ctx.hardware.boot_interface["mac"]

    def _user_data(self, ctx: Context, secret: str) -> str:
        account, url = credential_named(self.credential), tokens.url(secret, self.nodeyard_url)
        return user_data(kubernetes_name(ctx), account.username, account.public_key, self.packages, url)


class NetbootOff(Step):
    name = "netboot-off"
    title = "Turn off netboot"
    always_runs = irreversible = True
    depends_on = [AllowNetboot]

    def check(self, ctx: Context) -> Verdict:
        found = ownership.find_if_owned(ctx)
        change = Change("forbid-netboot", says="Set allowPXE to false.")
        return Needed([change]) if found and objects.may_netboot(found) else Done()

    def apply(self, ctx: Context) -> None:
        if found := ownership.find_if_owned(ctx):
            _allow_netboot(found, None)
            ownership.write(ctx, found)


class ClearUserData(Step):
    name = "clear-user-data"
    title = "Clear the user data that Nodeyard set"
    always_runs = True
    depends_on = [PrepareBoot]

    def check(self, ctx: Context) -> Verdict:
        return self.as_titled() if objects.user_data_of(ownership.find(ctx)).startswith(HEADER) else Done()

    def apply(self, ctx: Context) -> None:
        found = ownership.find(ctx)
        if found and objects.user_data_of(found).startswith(HEADER):
            del found["spec"]["userData"]
            ownership.write(ctx, found)
