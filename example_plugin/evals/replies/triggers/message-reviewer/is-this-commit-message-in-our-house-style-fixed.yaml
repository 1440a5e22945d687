# Written replies, not the output of a model. They let `--eval-replay` run this query for free.
with:
  - tool: Agent
    input: {subagent_type: "commit-helper:message-reviewer", description: Review, prompt: Fixed stuff.}
