"""What a pass spends under the prompt cache and the API's rate limits."""

from tests.fake_api import Buckets
from tests.harness import call


def test_a_crowd_waits_until_one_run_has_cached_what_all_share(project):
    project.case()
    project.says({"text": "ZORB", "delay": 0.3})
    (case,) = project.run(runs=30, ablation="none").cases
    missed = [run for run in case.arms["with"] if not run.tokens.cache_read]
    assert len(missed) == 1


def test_the_runs_of_one_case_do_not_wait_for_each_other(project):
    project.case()
    project.says({"text": "ZORB", "delay": 1})
    project.run()
    assert project.api.stats["peak"] == 6


def test_the_headers_keep_a_pass_under_the_limit_with_few_refusals(project):
    project.case()
    project.says(*[call("Glob", pattern="*")] * 3, "ZORB")
    project.api.limits = Buckets(rpm=1200)
    for _ in range(1190):  # as if by another pass
        usage = {"input_tokens": 0, "output_tokens": 0}
        project.api.limits.take("claude-sonnet-5-6", usage)
    document = project.run(runs=20, ablation="none", model="claude-sonnet-5-6")
    assert document.outcome == "passed"
    assert project.api.stats["throttled"] < project.api.stats["requests"] / 8


def test_a_model_that_is_throttled_does_not_hold_up_another(project):
    project.case("held", model="opus")
    project.case("free", model="sonnet")
    refusal = {"status": 429, "retry_after": 2}
    project.script(
        {"prompt": "ASK-held", "cycle": [refusal, "ZORB"]},
        {"turns": [*[call("Glob", pattern="*")] * 3, "ZORB"]},
    )
    assert project.run(runs=1, ablation="none").outcome == "passed"
    assert "opus" in project.api.requests[-1]["model"]
