"""Reads the shell commands, and the output that they should print, from the tutorial and the guides."""

import re
from dataclasses import dataclass

from tests.support.installation import CHECKOUT

DOCS = CHECKOUT / "docs"
TUTORIAL = DOCS / "tutorial.md"
GUIDES = {path.stem: path for path in sorted((DOCS / "guides").glob("*.md"))}

# The only blocks that no test runs as written: by page and first line, each with its reason.
NOT_RUN = {
    ("tutorial", "make demo"): "make installs packages. The test starts tests.demo, as this target does.",
}

HEADING_OR_FENCE = re.compile(r"(?ms)^#+ (?P<heading>[^\n]+)|^```(?P<language>\w*)\n(?P<text>.*?)^```$")
PROGRESS = re.compile(r"(?m)^  (running|waiting) .*\n")
VARYING = {
    r"\d{4}-\d\d-\d\dT[\d:.]+Z": "TIME",
    r"\(\d+\.\d s\)": "(DURATION)",
    r"\b(\d+[hms])+\b": "AGE",
    r"\b\d+(\.\d+){3}(:\d+)?": "ADDRESS",
    r"\b([Rr]un |[Pp]lan |runs/)\d+": r"\1ID",
}


@dataclass
class Block:
    page: str
    heading: str
    script: str
    output: str | None = None

    @property
    def key(self):
        return self.page, self.script.splitlines()[0]


def blocks_of(path):
    """Return the page's `sh` blocks. A `text` block is the output of the `sh` block before it."""
    text, blocks, heading = path.read_text(), [], ""
    prose = HEADING_OR_FENCE.sub("", text)
    assert not re.search(r"(?m)```|~~~|^ {4}", prose), f"{path} has indented code, which no test would run."
    for found in HEADING_OR_FENCE.finditer(text):
        if found["heading"]:
            heading = found["heading"]
        elif found["language"] == "sh":
            blocks.append(Block(path.stem, heading, found["text"]))
        else:
            is_output = found["language"] == "text" and blocks and blocks[-1].output is None
            assert is_output, f"A block under {heading!r} in {path} is neither `sh` nor its output as `text`."
            blocks[-1].output = found["text"]
    return blocks


def without_progress(output):
    """Drop the lines that the client prints only if it happens to poll while a step is running."""
    return PROGRESS.sub("", output)


def matches(expected, printed):
    """A line `...` matches any number of lines, and `...` within a line matches any text on that line."""
    pattern = "".join(
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in _normalised(expected)
    )
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in _normalised(printed))))


def _normalised(text):
    for pattern, placeholder in VARYING.items():
        text = re.sub(pattern, placeholder, text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]
