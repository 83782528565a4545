import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioning.errors import Failure
from provisioning.state.kubelets.redirect_flags import with_redirect, without_redirect

UPSTREAM = "  --kubeconfig=/var/lib/openyurt/kubelet.conf --bootstrap-kubeconfig= "


def file(arguments):
    return f'KUBELET_KUBEADM_ARGS="{arguments}"\n'


@pytest.mark.parametrize("arguments", ["--v=2", "", "--v=2 ", r"--node-labels=\"a=b\" --v=2"])
def test_upstreams_fragment_goes_at_the_end_of_the_value(arguments):
    assert with_redirect(file(arguments)) == file(arguments + UPSTREAM)


def test_the_assignment_that_counts_is_the_last():
    earlier = f"# {file('--v=0')}{file('--v=1')}"
    assert with_redirect(earlier + file("--v=2")) == earlier + file(f"--v=2{UPSTREAM}")


values = st.lists(
    st.sampled_from(
        ["--v=2", " ", "\t", "\\\n", "--bootstrap-kubeconfig=", "--kubeconfig=/x", '\\"', "\udcff"]
    )
).map("".join)
other_lines = st.lists(st.sampled_from(["# a comment\n", "\n", "\r\n", 'OTHER="a b"\n'])).map("".join)


@given(other_lines, values, other_lines, st.booleans())
def test_revert_gives_the_original_byte_for_byte(before, value, after, trimmed):
    original = before + file(value) + after
    original = original.rstrip() if trimmed else original
    converted = with_redirect(original)
    assert converted.count(UPSTREAM) == 1
    assert with_redirect(converted) == converted
    assert without_redirect(converted) == original
    assert without_redirect(original) == original


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        (f"--new=1 --v=2{UPSTREAM}", "--new=1 --v=2"),
        (f"--v=2{UPSTREAM} --new=1", "--v=2 --new=1"),
        (f"--v=2{UPSTREAM}--new=1", "--v=2 --new=1"),
        (f"--v=2 {UPSTREAM.strip()}", "--v=2"),
        (f"--v=2{UPSTREAM}{UPSTREAM}", "--v=2"),
        ("--a=1 --bootstrap-kubeconfig= --v=2 --kubeconfig=/var/lib/openyurt/kubelet.conf", "--a=1 --v=2"),
        (f"--bootstrap-kubeconfig=/x{UPSTREAM}--new=1", "--bootstrap-kubeconfig=/x --new=1"),
    ],
)
def test_revert_keeps_what_was_changed_since(now, expected):
    assert without_redirect(file(now)) == file(expected)


@pytest.mark.parametrize(
    "text", ["", "KUBELET_KUBEADM_ARGS=--v=2\n", f"#{file('')}", 'KUBELET_KUBEADM_ARGS="--v']
)
def test_a_file_without_the_assignment_is_refused(text):
    with pytest.raises(Failure, match="has no KUBELET_KUBEADM_ARGS"):
        with_redirect(text)


def test_a_comment_is_neither_a_redirect_nor_edited():
    line = 'KUBELET_KUBEADM_ARGS="--v=2"\n'
    comment = f"# {with_redirect(line)}"
    assert with_redirect(comment + line) == comment + with_redirect(line)
    assert without_redirect(comment + with_redirect(line)) == comment + line
