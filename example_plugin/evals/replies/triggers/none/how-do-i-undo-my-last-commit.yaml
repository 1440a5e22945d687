# Written replies, not the output of a model. They let `--eval-replay` run this query for free.
with:
  - Run `git reset --soft HEAD~1`.
