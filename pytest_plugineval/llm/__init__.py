"""The one way to a model: retries, the shared throttle, prices and replay."""
