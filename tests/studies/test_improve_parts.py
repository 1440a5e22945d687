"""The search's error rates, the rewriting of a skill's file, and changed copies of a plugin."""

import random
import subprocess

import pytest

from benchmarks.improve import WORLDS, simulate
from pytest_plugineval.studies.improve.overlap import giveaways, pastes, withhold
from pytest_plugineval.studies.improve.skill_file import SkillText
from pytest_plugineval.studies.improve.split import Example, split
from pytest_plugineval.studies.variants import Original
from pytest_plugineval.subject.loading import load_plugin
from tests.harness import SKILL, write_tree

FILES = {
    "plain": "---\nname: a\ndescription: Old.\nmodel: haiku\n---\n\nBody.\n",
    "windows": "\ufeff---\r\nname: a\r\ndescription: Old.\r\n---\r\nBody.\r\n",
    "mixed line ends": "---\r\nname: a\ndescription: Old.\r\n---\nBody.\r\n",
    "folded": "---\ndescription: >-\n  Old\n\n  text.\n\n# kept\nname: a\n---\nBody.\n",
    "loose colon": "---\nname: a\ndescription: Use when: asked\n---\nBody.\n",
    "indented": "---\n  name: a\n  description: Old\n    text.\n  model: haiku\n---\nBody.\n",
    "no description": "---\nname: a\n---\nBody.",
    "no frontmatter": "Body.\n",
}


@pytest.mark.parametrize(
    ("world", "least", "most"),
    [
        ("All wordings equal", 0, 0.05),
        ("Fires more on everything, for no net gain", 0, 0.05),
        ("0.5 to 0.9, but takes one sibling's query", 0, 0.05),
        ("0.5 to 0.9", 0.8, 1),
        ("0.5 to 0.9, a tenth of runs lost", 0.8, 1),
    ],
)
def test_how_often_a_patch_is_offered(world, least, most):
    assert least <= simulate(WORLDS[world], trials=200).offered <= most


def test_a_split_ignores_order_and_keeps_twins_together():
    rng = random.Random(0)
    for _ in range(50):
        examples = [Example(str(n), f"Ask {rng.randrange(12)}") for n in range(16)]
        survey = {each.key: [rng.choice([0, 1])] for each in examples}
        halves = split(examples, survey)
        training, held_out = ({examples[int(key)].prompt for key in half} for half in halves)
        assert not training & held_out
        assert len(training) - len(held_out) in (0, 1)
        assert set(split(rng.sample(examples, 16), survey).held_out) == set(halves.held_out)


@pytest.mark.parametrize("kind", FILES)
def test_a_patch_changes_only_what_it_is_meant_to(tmp_path, kind):
    path = tmp_path / "my skill" / "SKILL.md"
    write_tree(tmp_path, {"my skill/SKILL.md": FILES[kind]})
    old = SkillText.read(path)
    description = 'New: "quoted" #1, né.'
    new = old.with_description(description).with_body("Body.\nMore.")
    patch = old.patch_to(new, tmp_path).encode()
    subprocess.run(["git", "apply"], input=patch, cwd=tmp_path, check=True, capture_output=True)
    patched = SkillText.read(path)
    assert patched == new
    assert dict(patched.part.front) == {**old.part.front, "description": description}
    assert patched.body == "Body.\nMore."
    assert b"-name" not in patch


@pytest.mark.parametrize(
    ("text", "is_pasted"),
    [
        ("Use to TOTAL UP the invoices, from last month!", True),
        ("Use to total up invoices by month.", False),
        ("Such as 'fix my build'.", True),
        ("Can check my spelling.", False),
        ("用于帮我把上个月的发票金额加起来等请求", True),
        ("用于发票金额的汇总", False),
    ],
)
def test_pasted_prompts(text, is_pasted):
    prompts = [
        "Please total up the invoices from last month for me",
        "Fix my build",
        "Check my spelling",
        "请帮我把上个月的发票金额加起来好吗",
    ]
    assert pastes(text, "Will check my spelling.", prompts) == is_pasted


def test_a_judges_reason_gives_no_rubric_away():
    rubric = 'PASS if it says 391, ends on "so long" and names the table of 23.'
    reason = "It has 23 but no 391 or So long, and never names the table of it."
    assert withhold(reason, giveaways([rubric], []), known="17 times 23") == (
        "It has 23 but no [withheld] or [withheld], and never [withheld] it."
    )


def test_a_judges_reason_gives_no_name_or_expected_answer_away():
    secrets = giveaways(["Passes if it names Oslo."], ["a harbour on the fjord"])
    shown = withhold("It has Bergen for Oslo, and no fjord.", secrets, known="Bergen")
    assert shown == "It has Bergen for [withheld], and no [withheld]."


def test_an_edit_behind_a_link_stays_in_the_copy(tmp_path):
    files = {"repo/.git/HEAD": "", "repo/shared/helper/SKILL.md": SKILL}
    write_tree(tmp_path, files | {"repo/demo/.claude-plugin/plugin.json": {"name": "demo"}})
    (tmp_path / "repo/demo/skills").mkdir()
    (tmp_path / "repo/demo/skills/helper").symlink_to(tmp_path / "repo/shared/helper")
    plugin = load_plugin(tmp_path / "repo/demo")
    original = Original(plugin, tmp_path / "original", [], [])
    copy = original.changed({plugin.skills[0].path: SKILL + "More."}, tmp_path / "changed")
    assert copy.skills[0].body.endswith("More.")
    assert (tmp_path / "repo/shared/helper/SKILL.md").read_text() == SKILL
