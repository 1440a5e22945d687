"""Child processes, and worker processes and threads for code that may never return."""
