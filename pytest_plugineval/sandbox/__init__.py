"""Confines a run's shell commands."""
