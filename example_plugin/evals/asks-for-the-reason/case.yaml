schema_version: "1.1"
name: asks-for-the-reason
description: The request gives no reason, so the skill must ask. A model plays the user.
execution:
  prompt: Write a commit message. In src/upload/client.py I raised the timeout from 10 to 60 seconds.
  user:
    persona: A busy engineer who answers briefly.
    facts: [Uploads of large videos were timing out on mobile networks]
    max_replies: 3
graders:
  - {name: gives-the-reason, type: regex, pattern: video, flags: i}
  - {name: type-and-scope, type: regex, pattern: '^(fix|chore)\(upload\): ', flags: m}
