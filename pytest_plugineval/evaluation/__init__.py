"""One pass over a suite: the wiring of its cases, a Runner and the result document."""
