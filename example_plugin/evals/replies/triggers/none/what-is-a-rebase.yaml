# Written replies, not the output of a model. They let `--eval-replay` run this query for free.
with:
  - It replays your commits on top of another branch.
