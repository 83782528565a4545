from provisioning.engine.masking import Masker
from provisioning.steps.kinds import file_diff


def test_a_diff_shows_none_of_the_lines_around_a_change():
    before = 'Authorization = "Basic c2VjcmV0"\n'
    assert file_diff("/a", before, f"{before}new = 1\n") == "--- /a\n+++ /a\n@@ -1,0 +2 @@\n+new = 1\n"


def test_a_registry_password_is_masked_however_it_is_spaced():
    for line in ('password="hunter2"', "password   =\t'hunter2'"):
        assert "hunter2" not in Masker().text(file_diff("/a", None, line))


def test_a_setting_that_sounds_secret_is_hidden_whether_it_comes_or_goes():
    line = "REGISTRY_PASSWORD=hunter2"
    assert file_diff("/a", None, line).endswith("\n+REGISTRY_PASSWORD=[hidden]\n")
    assert file_diff("/a", line, None).endswith("\n-REGISTRY_PASSWORD=[hidden]\n")


def test_the_flags_beside_a_secret_one_are_shown():
    flags = "ARGS=--token=hunter2 --key-file=/etc/k --password=hunter 2 --kubeconfig=/hub.conf"
    shown = "ARGS=--token=[hidden] --key-file=/etc/k --password=[hidden] --kubeconfig=/hub.conf"
    assert file_diff("/a", None, flags).endswith(f"\n+{shown}\n")
