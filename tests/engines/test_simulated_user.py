"""A model plays the user. Both it and the agent are scripted here."""

import json
import random
import re
from pathlib import Path

import pytest

from pytest_plugineval.llm.prices import price
from tests.harness import JUDGED, PASSING_JUDGE, WORD, call, results_of
from tests.test_docs import files_in

ROLE = "You play the user"
USER = {"persona": "PERSONA", "facts": ["FACT-ONE"]}
both_engines = pytest.mark.parametrize("engine", ["api", "claude-code"])


def question(text, *labels, **more):
    options = [{"label": label, "description": "So."} for label in labels or ("a", "b")]
    return {"question": text, "header": "Topic", "options": options, "multiSelect": False} | more


def ask(*questions):
    return call("AskUserQuestion", questions=list(questions))


def talk(project, agent, user):
    project.script({"has": [ROLE], "cycle": user}, PASSING_JUDGE, {"turns": agent})


def user_requests(project):
    return [json.dumps(each) for each in project.api.requests if ROLE in json.dumps(each)]


def tools_of(request):
    return [tool["name"] for tool in request["tools"]]


class Deployment:
    """A skill that asks two questions in an order and a form drawn for each run, and a user who
    answers the last question from the facts that it was briefed with."""

    QUESTIONS = (
        question("Which region?", "us-east-1", "eu-west-1"),
        question("Which stage?", "staging", "production"),
    )

    def __init__(self):
        self.orders = set()
        self._plans = {}
        self._random = random.Random(4)

    def __call__(self, request):
        body = request.body
        if ROLE in json.dumps(body.get("system")):
            return {"text": self._as_user(json.dumps(body["system"]), json.dumps(body["messages"]))}
        run = request.fill({"text": "<<cwd>>"})["text"]
        if run not in self._plans:
            order = self._random.sample(self.QUESTIONS, 2)
            self.orders.add(order[0]["question"])
            forms = self._random.sample([ask, lambda each: {"text": each["question"]}], 2)
            self._plans[run] = [form(each) for form, each in zip(forms, order, strict=True)]
        if self._plans[run]:
            return self._plans[run].pop(0)
        told = json.dumps([each for each in body["messages"] if each["role"] == "user"])
        return {"text": f"Deployed: {re.findall('[a-z]{2}-[a-z]+-1|staging|production', told)}"}

    def _as_user(self, briefing, conversation):
        last = re.findall("Which region|Which stage|Deployed", conversation)[-1]
        facts = {"Which region": r"region is ([\w-]+)", "Which stage": r"Deploy to (\w+) only"}
        return re.search(facts[last], briefing)[1] if last in facts else "DONE"


@pytest.mark.parametrize(("engine", "runs"), [("api", 10), ("claude-code", 3)])
def test_two_questions_in_random_order_get_the_right_answers(project, engine, runs):
    project.write(files_in("simulated-user"))
    project.api.refuse = deployment = Deployment()
    (case,) = project.run(engine=engine, runs=runs, ablation="none").cases
    assert [run.score for run in case.arms["with"]] == [1] * runs
    assert len(deployment.orders) == 2


def test_the_recipe_replays_and_fails_an_agent_that_does_not_ask(project):
    project.write(files_in("simulated-user"))
    project.evaluate("--eval-replay").assert_outcomes(passed=3, xfailed=3)
    assert not project.api.requests


@both_engines
def test_a_whole_conversation(project, engine):
    graders = [
        JUDGED | {"focus": "trace"},
        {"name": "unseen", "type": "regex", "target": "trace", "match": "not_contains"}
        | {"pattern": "/srv/app|FOLLOW-UP|user_turn|denied"},
    ]
    project.case(graders=graders, user=USER, follow_ups=["FOLLOW-UP"], max_turns=5)
    several = question("Which ones?", multiSelect=True)
    agent = [
        "Where to?",
        ask(question("Same?"), question("Same?")),
        ask(question("Which?"), several),
        ask(question("Else?")),
        call("Agent", description="d", prompt="SUBJOB", run_in_background=False),
        "Finished.",
        "Finished again.",
    ]
    talk(project, agent, ["/srv/app", "**A**", "b,a", "neither", "Thanks!\nDONE", "DONE"])
    project.api.rules.insert(2, {"prompt": "SUBJOB", "turns": ["Subagent's report."]})
    project.api.usage = usage = {"input_tokens": 1000, "output_tokens": 100}
    run = project.one(engine=engine)

    assert run.score == 1
    assert run.final_message == "Finished again."
    invalid, chosen, worded, _ = results_of(run)
    assert "InputValidationError" in invalid["content"]
    assert chosen["content"].startswith(
        'Your questions have been answered: "Which?"="a", "Which ones?"="b, a".'
    )
    assert not chosen.get("is_error")
    assert worded["content"].startswith('The user answered: "Else?"="neither".')

    main = [each for each in project.agent_requests if "ASK-main" in json.dumps(each)]
    (subagent,) = [each for each in project.agent_requests if each not in main]
    assert "AskUserQuestion" in tools_of(main[0])
    assert "AskUserQuestion" not in tools_of(subagent)
    assert "Your questions have been answered" in json.dumps(main[-1])
    assert not re.search("DONE|been denied", json.dumps(main[-1]["messages"]))
    assert not re.search("Nobody can answer|FACT-ONE|PERSONA", json.dumps(main[-1]))

    asked = user_requests(project)
    assert len(asked) == 6
    assert re.search("ASK-main.*Where to.*/srv/app.*neither.*FOLLOW-UP.*again", asked[-1])
    assert not re.search("RUBRIC|SKILL-|Subagent's report", "".join(asked))

    judged = next(json.dumps(each) for each in project.api.requests if "RUBRIC" in json.dumps(each))
    assert re.search("Where to.*/srv/app.*Finished.*FOLLOW-UP.*Finished again", judged)
    page = (project.out / "report.html").read_text()
    assert "PERSONA\nFACT-ONE" in page
    assert "<b>Simulated user</b>/srv/app" in page
    assert re.search(r"(?s)Finished\.</div>.*<b>Follow-up</b>FOLLOW-UP.*Finished again", page)

    assert run.user_cost_usd == pytest.approx(6 * price(json.loads(asked[0])["model"], usage))
    assert run.tokens.input == 1000 * len(project.agent_requests)
    assert run.cost_usd == pytest.approx(
        run.agent_cost_usd + run.user_cost_usd + run.judge_cost_usd
    )


@both_engines
def test_the_replies_run_out(project, engine):
    project.case(user=USER | {"max_replies": 1})
    talk(project, [ask(question("One?")), ask(question("Two?")), "ZORB?"], ["a"])
    run = project.one(engine=engine)
    assert run.score == 1
    assert [bool(each.get("is_error")) for each in results_of(run)] == [False, True]
    assert "nobody can answer any more" in results_of(run)[1]["content"]
    assert len(user_requests(project)) == 1
    assert "max_replies (1)" in project.document["warnings"][0]


@pytest.mark.parametrize(
    ("engine", "first", "reply"),
    [
        ("api", "ZORB?", {"status": 400}),
        ("api", "ZORB?", {"text": "No.", "stop_reason": "refusal"}),
        ("api", ask(question("One?")), "DONE"),
        ("claude-code", ask(question("One?")), {"status": 400}),
    ],
)
def test_its_failure_loses_the_run(project, engine, first, reply):
    project.case(user=USER)
    talk(project, [first, "ZORB"], [reply])
    assert project.one(engine=engine).lost == "api"
    assert len(project.agent_requests) == 1


@pytest.mark.parametrize(("engine", "seconds"), [("api", 2), ("claude-code", 6)])
def test_its_time_is_not_the_runs(project, engine, seconds):
    project.case(user=USER, timeout_seconds=seconds)
    slow = {"text": "a", "delay": seconds / 4}
    talk(project, [ask(*map(question, "ABCD")), "ZORB"], [*[slow] * 4, "DONE"])
    assert project.one(engine=engine).error is None


def test_it_spends_under_the_ceiling(project):
    project.case(user=USER | {"max_replies": 50})
    talk(
        project, ["And?"], [{"text": "More.", "usage": {"input_tokens": 1, "output_tokens": 10**6}}]
    )
    document = project.run(runs=1, ablation="none", max_cost_usd=0.2)
    assert document.partial_reason == "cost_ceiling"
    assert len(user_requests(project)) < 3


def test_it_is_stored_until_the_user_changes(project):
    project.case(user=USER)
    talk(project, ["Where?", "ZORB"], ["THERE", "DONE"])
    first = project.one()
    again = project.one(reuse=True)
    assert again.user_cost_usd == first.user_cost_usd
    assert again.reused.saved_usd == pytest.approx(first.cost_usd)
    assert "THERE" in Path(again.trace_path).read_text()
    for change in ({"facts": ["X"]}, {"persona": "X"}, {"max_replies": 2}, {"model": "opus"}):
        project.case(user=USER | change)
        assert not project.one(reuse=True).reused
    assert "opus" in json.loads(user_requests(project)[-1])["model"]


def test_it_is_recorded_and_replayed(project):
    project.case(graders=[WORD, JUDGED | {"focus": "trace"}], user=USER)
    talk(project, ["Where?", ask(question("One?")), "ZORB"], ["THERE", "b", "DONE"])
    project.one(record=True)
    project.script()
    run = project.one(replay=True)
    assert [grader.passed for grader in run.graders] == [True, True]
    assert "THERE" in Path(run.trace_path).read_text()
    assert not project.api.requests


@pytest.mark.parametrize(
    ("execution", "is_alone", "has_tool"),
    [
        ({}, True, False),
        ({"follow_ups": ["More."]}, False, False),
        ({"user": {}}, False, True),
        ({"user": {}, "disallowed_tools": ["AskUserQuestion"]}, False, False),
    ],
)
def test_what_the_agent_is_told(project, execution, is_alone, has_tool):
    project.case(**execution)
    talk(project, ["ZORB"], ["DONE"])
    project.one()
    request = project.agent_requests[0]
    assert ("Nobody can answer" in json.dumps(request)) == is_alone
    assert ("AskUserQuestion" in tools_of(request)) == has_tool


def test_a_dataset_fills_the_facts(project):
    project.case(user={"facts": [{"Region": "{{input.region}}"}]})
    project.write({"evals/main/dataset/examples/a/input/arguments.json": {"region": "eu-west-1"}})
    talk(project, ["ZORB"], ["DONE"])
    project.one()
    assert "- Region: eu-west-1" in user_requests(project)[0]


def test_a_skill_that_asks_draws_a_warning_without_a_user(project):
    project.write({"skills/helper/SKILL.md": "---\ndescription: Asks.\n---\nUse AskUserQuestion."})
    warning = "the skill demo:helper wants AskUserQuestion"
    project.case()
    talk(project, ["ZORB"], ["DONE"])
    assert [warning in each for each in project.run(runs=1).warnings] == [True]
    assert warning in project.command("plugineval", "check", project.root).stdout

    project.case(
        graders=[{"name": "asks", "type": "tool_used", "tool": "AskUserQuestion"}], user={}
    )
    checked = project.command("plugineval", "check", project.root)
    assert checked.returncode == 0
    assert "AskUserQuestion" not in checked.stdout
    assert "`user` would be ignored" in checked.stdout


@pytest.mark.parametrize(
    ("user", "problem"),
    [
        ("An engineer", "write a mapping with any of persona, facts"),
        ({"fact": ["x"]}, "did you mean `facts`?"),
        ({"facts": [" "]}, "a fact is blank"),
        ({"max_replies": 0}, "max_replies` cannot be 0"),
    ],
)
def test_a_mistake_in_user_is_named(project, user, problem):
    project.case(user=user)
    (case,) = project.run().cases
    assert problem in case.error
    assert re.search(r"case\.yaml:\d+", case.error)


@both_engines
def test_a_hook_may_block_a_question(project, engine):
    handler = {"type": "command", "command": "sh", "args": ["-c", "echo BLOCKED >&2; exit 2"]}
    hook = {"matcher": "AskUserQuestion", "hooks": [handler]}
    project.write({"hooks/hooks.json": {"hooks": {"PreToolUse": [hook]}}})
    project.case(user=USER)
    talk(project, [ask(question("One?")), "ZORB"], ["DONE"])
    (result,) = results_of(project.one(engine=engine))
    assert result["is_error"]
    assert len(user_requests(project)) == 1
    assert "[sh -c echo BLOCKED >&2; exit 2]: BLOCKED" in result["content"]


def test_a_test_function_may_have_a_user(project):
    test = (
        "def test_asks(eval_agent):\n"
        "    assert eval_agent('Go.', user={'facts': ['FACT-ONE']}).last_message == 'ZORB'\n"
    )
    project.write({"evals/test_asks.py": test})
    talk(project, ["Where?", "ZORB"], ["There.", "DONE"])
    project.evaluate().assert_outcomes(passed=1)
    assert "FACT-ONE" in user_requests(project)[0]
