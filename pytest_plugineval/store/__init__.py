"""The store of finished runs, its archives and its keys."""
