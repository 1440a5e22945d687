"""`plugineval check` prices the pass that its options describe."""

import re

import pytest

from tests.harness import HELPS, JUDGED, SKILL, WORD


@pytest.fixture
def priced(project):
    """A suite that has run once on the default model."""
    project.case(graders=[WORD, JUDGED], top={"runs": 2})
    project.script(*HELPS)
    project.api.usage = {"input_tokens": 20_000, "output_tokens": 10_000}
    project.run(output_dir=None)
    return project


def estimate(project, *flags):
    env = project.env
    project.env = {name: value for name, value in env.items() if name != "ANTHROPIC_API_KEY"}
    output = project.command("plugineval", "check", project.root, *flags).stdout
    project.env = env
    return float(re.search(r"About \$([\d.]+)", output)[1]), output


@pytest.mark.parametrize(
    "options", [{"model": "haiku"}, {"judge_model": "opus"}, {"model": "haiku,opus"}], ids=str
)
def test_the_estimate_follows_the_models(priced, options):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    expected, _ = estimate(priced, *flags)
    assert expected == pytest.approx(priced.run(**options).cost_usd, rel=0.1)


def test_only_what_reuse_would_not_cover_is_priced(priced):
    assert estimate(priced, "--reuse")[0] == 0
    priced.write({"skills/helper/SKILL.md": SKILL + "More."})
    priced.case(graders=[WORD, JUDGED | {"criteria": "RUBRIC, changed"}], top={"runs": 2})
    expected, output = estimate(priced, "--reuse")
    assert "2 runs and 8 to 12 judge calls, and reuses 2 stored runs" in output
    assert expected == pytest.approx(priced.run(reuse=True).cost_usd, rel=0.1)
