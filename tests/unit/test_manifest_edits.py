from itertools import permutations

from provisioning.steps.upgrade.cluster import edits_in

PROBE = "@@ -69 +69 @@\n-      failureThreshold: 30\n+      failureThreshold: 24\n"


def test_the_edits_are_the_same_in_any_order_and_nodeyards_own_timeout_is_none():
    hunks = {"a": f"@@ -9 +8,0 @@\n-    - --v=1\n{PROBE}", "b": PROBE, "c": "@@ -9 +8,0 @@\n-    - --v=2\n"}
    files = [f"--- /{name}.yaml\n+++ new manifest\n{text}" for name, text in hunks.items()]
    found = {edits_in("[upgrade/diff] Reading\n" + "".join(order)) for order in permutations(files)}
    assert found == {"--- /a.yaml\n-    - --v=1\n--- /c.yaml\n-    - --v=2\n"}
