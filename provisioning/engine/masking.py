"""Taking secrets out of text before it is stored, also when the text arrives in pieces."""

import re
from collections.abc import Iterable

from provisioning.remote.spool import CUT

HIDDEN = b"[hidden]"
LEFT_OUT = b"\n[... the middle of this output was left out ...]\n"
SHORTEST_SECRET = 4  # hiding anything shorter would show where it stands in ordinary words
LONGEST_LINE = 16 * 1024
OVERLAP = 4096  # longer than any secret that fits on a line

PATTERNS = (
    # The words on both sides of a cut may be halves of secrets.
    rb"(?:(?<!\S)\S{1,2000})?" + re.escape(CUT) + rb"\S{0,2000}",
    rb"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.{0,16384}?)(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
    rb"(?m:^[A-Za-z0-9+/=]{60,80}\r?$)",  # a key's body without its first line, or kubeadm's certificate key
    rb"\b[a-z0-9]{6}\.[a-z0-9]{16}\b",  # a bootstrap token
    rb"\bK10[0-9a-f]{64}::\S+",  # a k3s token
    rb"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",  # a service account's token
    rb"\bnyt_[\w-]{43}",  # one of our API tokens
    rb"(?<=client-key-data: )\S+",
    rb"(?<=--certificate-key[ =])\w+",
    rb"(?<=://)[^\s/:@]{1,200}:[^\s/@]{1,200}(?=@)",  # a password in an address
    rb"(?:(?<=password = )|(?<=auth = )|(?<=token = ))[\"'][^\n]*",  # a registry login in containerd's file
)


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        known = sorted(
            {secret for secret in secrets if len(secret) >= SHORTEST_SECRET}, key=len, reverse=True
        )
        self._pattern = re.compile(b"|".join([*PATTERNS, *(re.escape(secret.encode()) for secret in known)]))

    def text(self, text: str) -> str:
        return self.output(text.encode(errors="replace"))

    def output(self, data: bytes) -> str:
        masked = self._pattern.sub(lambda match: LEFT_OUT if CUT in match[0] else HIDDEN, data)
        return masked.decode(errors="replace").replace("\0", "\ufffd")

    def safe_length(self, data: bytes) -> int:
        """How much of unfinished output can be masked now, whatever follows it."""
        end = data.rfind(b"\n") + 1
        if len(data) - end > LONGEST_LINE:
            end = len(data) - OVERLAP
            for _ in range(3):  # not inside a UTF-8 character
                end -= data[end] & 0xC0 == 0x80
        for match in self._pattern.finditer(data):
            if match.start() < end <= match.end():
                return match.start()
        return end
