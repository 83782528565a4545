import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import provisioning
from provisioning.remote.shell import Script
from provisioning.scripts import script

SYNTAX = ["'", '"', "\\", "\n", "$(echo a)", "`echo a`", "$HOME", "~", "*", ";", "}", "#", " ", "\udcff"]
texts = st.lists(st.sampled_from(SYNTAX) | st.characters(codec="utf-8", exclude_characters="\0")).map("".join)


@pytest.fixture(scope="module")
def printer(tmp_path_factory):
    path = tmp_path_factory.mktemp("scripts") / "print.sh"
    path.write_text("""printf '%s|%s' "$first" "$second"\n""")
    return path


@given(texts, texts)
def test_a_variable_is_only_ever_text(printer, first, second):
    script = Script.load(printer, first=first, second=second).text.encode(errors="surrogateescape")
    printed = subprocess.run(["sh"], input=script, capture_output=True, check=True).stdout
    assert printed == f"{first}|{second}".encode(errors="surrogateescape")


def test_a_script_does_not_show_its_variables(printer):
    assert repr(Script.load(printer, first="SECRET")) == "Script(name='print')"


def test_every_script_is_valid_sh():
    scripts = list(Path(provisioning.__file__).parent.rglob("*.sh"))
    assert scripts
    assert [path.name for path in scripts if subprocess.call(["sh", "-n", path])] == []


def test_a_script_that_another_follows_does_not_end_the_shell():
    joined = script("stop-containers", containers="", ctr="", seconds=1) + Script("next", "echo reached")
    assert (
        subprocess.run(["sh"], input=joined.text, capture_output=True, text=True, check=True).stdout
        == "reached\n"
    )


@pytest.mark.parametrize("pattern", ["**/sh/*.sh", "**/units/*"])
def test_no_two_topics_have_a_file_of_the_same_name(pattern):
    names = [path.name for path in Path(provisioning.__file__).parent.glob(pattern)]
    assert len(names) == len(set(names)) > 0
