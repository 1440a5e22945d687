"""What `plugineval init` writes: a draft by a model, or a case from a saved conversation."""
