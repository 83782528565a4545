"""Reading the keepalived configuration that Nodeyard writes."""

import re


def address_in(configuration: str) -> str:
    match = re.search(r"virtual_ipaddress \{\s*([\w.:]+)", configuration)
    return match[1] if match else ""
