"""Makes pytest items of a suite's runs. `plugin.py` loads it when cases are asked for."""

FIXTURE = "eval_agent"
