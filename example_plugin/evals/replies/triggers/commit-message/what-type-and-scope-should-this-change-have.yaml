# Written replies, not the output of a model. They let `--eval-replay` run this query for free.
with:
  - tool: Skill
    input: {skill: "commit-helper:commit-message"}
