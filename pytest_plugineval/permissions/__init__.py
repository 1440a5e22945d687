"""Which tools, paths and shell commands a run is allowed."""
