"""A run's folders, and all else on this machine that it works with."""
