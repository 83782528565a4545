"""The `accept` command, for a machine that Tinkerbell has discovered."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction
from functools import partial
from pathlib import Path
from urllib.parse import quote

from controlplane.client import output
from controlplane.client.connection import Connection, read_file
from controlplane.client.parameters import flag, pair


def accept(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = (
        "Accept a machine that Tinkerbell has discovered, by giving it an address and a BMC. "
        "To find such machines, run `nodeyard list hardware state=pending`."
    )
    parser.add_argument("machine", metavar="MACHINE", help="the machine's current name")
    parser.add_argument("--json", action="store_true", help="print the accepted machine as JSON")
    add = partial(parser.add_argument, default=SUPPRESS)
    add("--name", help="a new name, which is also the hostname")
    add("--ip", required=True, help="the address of the interface that netbooted, such as 192.0.2.7/24")
    add("--gateway", metavar="IP", help="the default gateway")
    add("--name-servers", metavar="IP,IP", type=_list, help="the DNS servers")
    add("--vlan-id", metavar="N", help="the VLAN of that address, if it is tagged")
    add("--install-disk", metavar="DISK", help="the disk for the operating system, such as serial=S3Z9NB0K")
    add("--labels", metavar="KEY=VALUE", type=pair, action="append", help="a label; can be repeated")
    add(
        "--uefi",
        action=BooleanOptionalAction,
        help="whether the machine boots with UEFI (the default) or BIOS",
    )
    add("--architecture", help="x86_64 (the default) or aarch64")
    add("--bond-mode", choices=("active-backup", "802.3ad"), help="put the address on a bond")
    add(
        "--bond-interfaces",
        metavar="MAC,MAC",
        type=_list,
        help="the bond's other interfaces (needed if there are several)",
    )
    add("--bmc-address", metavar="HOST", help="the address of the machine's BMC")
    add("--bmc-port", metavar="N", type=int, help="the BMC's IPMI port (default: 623)")
    add("--bmc-username", metavar="USER", help="the user to log in to the BMC with")
    add("--bmc-password-file", metavar="FILE", type=Path, help="a file with that user's password")
    add("--bmc-insecure-tls", action="store_true", help="do not verify the BMC's TLS certificate")
    add("--confirm", metavar="MACHINE", help="the machine's current name, if a node already has the address")
    body = vars(parser.parse_args(argv))
    machine, as_json = body.pop("machine"), body.pop("json")
    body["labels"] = dict(body.get("labels", ()))
    if path := body.pop("bmc_password_file", None):
        body["bmc_password"] = read_file(path).decode("utf-8-sig", errors="replace").rstrip("\r\n")
    accepted = Connection(name_field=lambda field: field and flag(field)).post(
        f"hardware/{quote(machine, safe='')}/accept/", json=body
    )
    if as_json:
        output.as_json(accepted)
    else:
        command = f"nodeyard run provision {accepted['name']} --cluster CLUSTER --plan"
        output.echo(f"Accepted {accepted['name']}. To plan its installation, run `{command}`.")
    return 0


def _list(text: str) -> list[str]:
    return text.replace(",", " ").split()
