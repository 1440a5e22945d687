# Written replies, not the output of a model. They let `--eval-replay` run this test for free.
with:
  - tool: Skill
    input: {skill: "commit-helper:commit-message"}
  - tool: Read
    input: {file_path: "<<workspace>>/change.patch"}
  - |
    fix(billing): keep the cents in invoice totals

    Totals were rounded to whole units, so the cents were lost.
