"""The parts of the scripted API in `tests/fake_api.py`."""
