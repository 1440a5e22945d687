"""What `plugineval check` finds out about a suite without running it."""
