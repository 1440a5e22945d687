"""Reads the YAML and frontmatter that users write, and validates it with line numbers."""
