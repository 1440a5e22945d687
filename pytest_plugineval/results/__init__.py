"""The result document, and the verdicts, statistics and gates that follow from it."""
