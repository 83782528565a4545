"""Turns a file's logins and bastions into credentials and jump hosts."""

import re
from collections import defaultdict
from dataclasses import asdict, replace
from typing import Any

from nodes import credential_limits, ssh_keys
from nodes.imports.changes import Registry, errors_at_line
from nodes.imports.parsed_file import Entry, Hop, InvalidInput, Login, ParsedFile
from nodes.models import Cluster, Credential, JumpHost


class Routes:
    def __init__(self, parsed: ParsedFile) -> None:
        self.parsed = parsed
        self.credentials = Registry(
            Credential, iter(Credential.objects.order_by("id").prefetch_related("clusters"))
        )
        self.jump_hosts = Registry(JumpHost, iter(JumpHost.objects.select_related("via")))
        self.chosen: Credential | None = None  # the import's `credential` option
        self._with_login: dict[Login, Credential] = {}
        self._of_user: dict[str, list[Credential]] = defaultdict(list)  # the key "" lists all of them
        for one in self.credentials.by_name.values():
            self._with_login.setdefault(Login(one.username, one.password, one.sudo_password), one)
            self._of_user[one.username].append(one)
            self._of_user[""].append(one)
        self._by_login: dict[Login, Credential] = {}
        self._by_place = {
            (one.address, one.port, str(one.via or "")): one for one in self.jump_hosts.by_name.values()
        }

    def credential_for(self, login: Login, entry: Entry) -> Credential:
        if login not in self._by_login:
            self._by_login[login] = self._known(login, entry) or self._new(login, entry)
        return self._by_login[login]

    def _known(self, login: Login, entry: Entry) -> Credential | None:
        has_secret = login.password or login.sudo_password
        same = self._with_login.get(replace(login, username=self._username(login))) if has_secret else None
        if login.password or (same and not self.chosen):
            return same
        fitting = self._of_user[login.username]
        if len(fitting) > 1 and not self.chosen:
            cause = f"More than one credential fits {entry.name:.80}, such as {fitting[0]} and {fitting[1]}."
            raise InvalidInput(entry.line, cause, "Choose one with the import's `credential` option.")
        return self.chosen or next(iter(fitting), None)

    def _username(self, login: Login) -> str:
        return login.username or (self.chosen.username if self.chosen else "root")

    def _new(self, login: Login, entry: Entry) -> Credential:
        if not login.username and login.password and not self.chosen:
            raise InvalidInput(
                entry.line, f"{entry.name:.80} has a password, but no user.", "Add the user to the file."
            )
        if any(character in login.password + login.sudo_password for character in "\r\n"):
            raise InvalidInput(
                entry.line,
                "A password cannot contain a line break.",
                "Check the password for a missing closing quote.",
            )
        if self.parsed.encoding == "cp1252" and not (login.password + login.sudo_password).isascii():
            cause = "A password contains non-ASCII characters, and the file was read as Windows-1252."
            self.parsed.warn(entry.line, cause, "If the file has another encoding, save it as UTF-8.")
        username = self._username(login)
        name = self.credentials.free_name(f"{_as_name(username)}-imported")
        fields = asdict(login) | {"name": name, "username": username}
        return self.add_credential(Credential(), fields, replace(entry, name=name))

    def add_credential(self, credential: Credential, fields: dict[str, Any], entry: Entry) -> Credential:
        self.credentials.put(credential, fields, entry)
        if not (credential.pk or credential.password):
            cause = (
                f"The new credential {credential} has no private key or password. "
                "An import does not read key files."
            )
            self.parsed.warn(
                entry.line, cause, "Add a key or password on the credential's page before the first run."
            )
        return credential

    def resolve_names(self, fields: dict[str, Any], entry: Entry) -> dict[str, Any]:
        """Look up the credential and the jump host that the fields refer to by name."""
        found: dict[str, Any] = {}
        if "credential" in fields:
            found["credential"] = self.credentials.find(fields["credential"], entry.line, "credential")
        if "via" in fields:
            found["via"] = self.jump_hosts.find(fields["via"], entry.line, "via") if fields["via"] else None
        return found

    def warn_of_unused_login(self, login: Login, entry: Entry, credential: Credential) -> None:
        """Warn if the host's credential differs from the user or passwords in the file."""
        unused = [
            name.replace("_", " ")
            for name in ("username", "password", "sudo_password")
            if getattr(login, name) not in ("", getattr(credential, name))
        ]
        if unused:
            cause = f"Credential {credential} is used unchanged, without the file's {' and '.join(unused)}."
            self.parsed.warn(
                entry.line,
                cause,
                "Edit that credential, or choose another with the import's `credential` option.",
            )

    def jump_host_for(self, entry: Entry) -> JumpHost | None:
        via = None
        for hop in entry.hops:
            place = (hop.address, hop.port, str(via or ""))
            if place not in self._by_place:
                self._by_place[place] = self._new_jump_host(hop, via, entry)
            via = self._by_place[place]
        return via

    def _new_jump_host(self, hop: Hop, via: JumpHost | None, entry: Entry) -> JumpHost:
        login = hop.login if hop.login != Login() else Login(entry.login.username)
        name = self.jump_hosts.free_name(_as_name(hop.name or hop.address))
        fields = {"address": hop.address, "port": hop.port, "via": via}
        fields |= {"name": name, "credential": (credential := self.credential_for(login, entry))}
        self.warn_of_unused_login(login, entry, credential)
        self.require_limits(credential, hop.address, None, entry)
        return self.jump_hosts.put(JumpHost(), fields, replace(entry, name=name))

    def require_limits(
        self, credential: Credential, address: str, cluster: Cluster | None, entry: Entry
    ) -> None:
        with errors_at_line(entry):
            credential_limits.require_address(credential, address)
            if credential.pk and cluster:
                credential_limits.require_cluster(credential, cluster.pk or -1)


def with_parsed_host_key(fields: dict[str, Any], entry: Entry) -> dict[str, Any]:
    with errors_at_line(entry, "host_key"):
        return fields | ({"host_key": ssh_keys.read_host_key(key)} if (key := fields.get("host_key")) else {})


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip("._-")[:200] or "unnamed"
