# Written replies, not the output of a model. They let `--eval-replay` run this case for free.
with:
  - tool: Skill
    input: {skill: "commit-helper:commit-message"}
  - Why did the timeout have to go up?
  - {for: user, text: Large videos kept timing out on mobile.}
  - |
    fix(upload): raise the timeout to 60 seconds

    Uploads of large videos timed out on mobile networks.
  - {for: user, text: DONE}
without:
  - Increase upload timeout from 10s to 60s
  - {for: user, text: DONE}
