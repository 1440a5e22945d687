"""File formats. Each turns what a user wrote into `Case` objects."""
