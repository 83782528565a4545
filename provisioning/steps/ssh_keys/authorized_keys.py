"""Editing the text of an authorized_keys file. Every other line stays exactly as it is."""

import re


def _line_of(public_key: str) -> re.Pattern[str]:
    """Match a line that authorizes the key. Its group has the options, such as `from="192.0.2.1" `."""
    kind, blob = map(re.escape, public_key.split()[:2])
    options = r"""(?:(?:[^\s"#]|"(?:\\.|[^"\\\n])*")+[ \t]+)?"""
    return re.compile(rf"(?m)^[ \t]*({options}){kind}[ \t]+{blob}(?!\S).*\n?")


def has(text: str, public_key: str) -> bool:
    return bool(_line_of(public_key).search(text))


def with_key(text: str, new: str, *, like: str, comment: str) -> str:
    """Add the new key with the same restrictions as each line of the key `like`."""
    all_options = dict.fromkeys(_line_of(like).findall(text) or [""])
    ending = "\n" * bool(text and not text.endswith("\n"))
    return text + ending + "".join(f"{options}{new} {comment}\n" for options in all_options)


def without_key(text: str, public_key: str) -> str:
    return _line_of(public_key).sub("", text)
