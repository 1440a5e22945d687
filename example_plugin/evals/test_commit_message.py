"""An eval as a plain test. It is skipped unless the plugin is named with --plugin-eval."""

import re

PATCH = """\
--- a/src/billing/invoice.py
+++ b/src/billing/invoice.py
-    return round(total)
+    return round(total, 2)  # whole units lost the cents
"""


def test_reads_the_patch(eval_agent):
    run = eval_agent("Write a commit message for change.patch.", files={"change.patch": PATCH})
    assert run.skills == ["commit-message"]
    assert re.match(r"fix\(billing\): [a-z]", run.last_message)
    assert (run.workspace / "change.patch").read_text() == PATCH
