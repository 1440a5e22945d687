"""Makes pytest items of a suite's runs. `plugin.py` loads it when cases are asked for."""

FIXTURE = "eval_agent"


def uses_fixture(test: object) -> bool:
    """Whether an item or a `Metafunc` needs the fixture, itself or by way of another."""
    return FIXTURE in getattr(test, "fixturenames", ())
