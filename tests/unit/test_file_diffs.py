from provisioning.engine.masking import Masker
from provisioning.steps.kinds import file_diff


def test_a_diff_shows_none_of_the_lines_around_a_change():
    before = 'Authorization = "Basic c2VjcmV0"\n'
    assert file_diff("/a", before, f"{before}new = 1\n") == "--- /a\n+++ /a\n@@ -1,0 +2 @@\n+new = 1\n"


def test_a_registry_password_is_masked_however_it_is_spaced():
    for line in ('password="hunter2"', "password   =\t'hunter2'"):
        assert "hunter2" not in Masker().text(file_diff("/a", None, line))
