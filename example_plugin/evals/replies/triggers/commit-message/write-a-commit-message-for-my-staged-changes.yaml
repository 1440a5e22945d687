# Written replies, not the output of a model. They let `--eval-replay` run this query for free.
with:
  # A look around first is no miss.
  - tool: Glob
    input: {pattern: "*"}
  - tool: Skill
    input: {skill: "commit-helper:commit-message"}
