# Under each skill or agent, requests that it should take.
commit-message:
  - Write a commit message for my staged changes
  - What type and scope should this change have?
message-reviewer:
  - Is this commit message in our house style? "Fixed stuff."
# Near misses, which nothing of this plugin's should take.
none:
  - How do I undo my last commit?
  - What is a rebase?
