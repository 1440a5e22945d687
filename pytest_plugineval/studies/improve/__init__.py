"""`plugineval improve`: searches for a better wording of a skill, and confirms it on fresh runs."""
