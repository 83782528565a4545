import pytest

from provisioning.remote.shell import SUDO_PROMPT, _Stream


@pytest.mark.parametrize("digit", "0123456789abcdef")
def test_the_whole_prompt_arrives_whatever_the_marker_starts_with(digit):
    assert _Stream(digit * 16).take(SUDO_PROMPT.encode()) == SUDO_PROMPT.encode()
