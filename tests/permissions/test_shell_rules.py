import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_plugineval.permissions.access import Access
from pytest_plugineval.permissions.shell_rules import any_part_fits, exit_one_is_fine, refusal
from tests.needs import needs

pytestmark = pytest.mark.quick


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("rules").resolve()
    for name in ("work/a.txt", "work/docs/b.md", "work/odd/-delete", "plugin/evals/key", "secret"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / "work/link").symlink_to(root / "secret")
    return root


@pytest.fixture(scope="module")
def judge(root):
    def judge(command, rules=("npm test *",), writes=()):
        plugin = root / "plugin"
        access = Access(root / "work", root / "tmp", (), [plugin], [plugin / "evals"], writes)
        return refusal(command, rules, access, root / "work")

    return judge


@pytest.mark.parametrize(
    ("rule", "command", "allowed"),
    [
        (None, "rm -rf x > y; (((", True),
        ("make", "make", True),
        ("make", "make all", False),
        ("make *", "make", True),
        ("make *", "make  all", True),
        ("make *", "makeover", False),
        ("make:*", "make all", True),
        ("make:*", "makeover", False),
        ("make*", "makeover", True),
        ("git * main", "git push origin main", True),
        ("git * main", "git push origin next", False),
        ("* --version", "node --version", True),
        ("run [a]?", "run [a]? && ls", True),
        ("run [a]?", "run ab", False),
        ("make && rm x", "make && rm x", True),
        ("make && rm x", "rm x", False),
        ("A=1 make *", "A=1 make all", True),
        ("export *", "export A=1", True),
        ("timeout 5 make", "timeout 5 make", True),
        ("git commit *", "git commit -m \"$(cat <<'EOF'\nit's `so`\nEOF\n)\"", True),
        ("make", "make > /dev/null all", False),
        ("make", "ls && make 2>&1 all", False),
    ],
)
def test_patterns(judge, rule, command, allowed):
    assert (judge(command, [rule]) is None) == allowed


ALLOWED = [
    *("npm test && npm test -- x | head -3; ls", "npm test 'a; rm x' \"b && c\"", "npm test $X"),
    *("npm test $(pwd)", "npm test # ; rm x", "npm test \\\n  --all", "(npm test) &"),
    *("npm test '$(rm x)' \\`a", 'npm test "${A:-b}" $((1 + 2))', "if ls; then npm test; fi"),
    *("for f in a b; do npm test $f; done", "npm test <<EOF\nplain $A\nEOF", "npm test < a.txt"),
    *("# note\nls # more\n", "ls a\\ b", "npm test &&\n  ls |\n  head", 'npm test "a\n$B\n"'),
    *("timeout 30 npm test", "timeout -k 1 --signal=KILL 2m nice -n 5 nohup npm test"),
    *("whoami; sleep 1; seq 2", "sed -n 1,3p a.txt | uniq -c", "test -f a.txt", "jq . a.txt"),
    *("time npm test", "stdbuf -oL npm test", "NODE_ENV=test CI=1 npm test"),
    *("npm test 2>&1", "npm test > /dev/null 2>&1", "npm test &>/dev/null", "echo a >&2"),
    *("ls", "ls -la docs", "cat a.txt docs/*.md", "pwd", "date +%s", "date -Iseconds"),
    *("echo /etc/passwd", "grep -rn /api/ .", "grep 'a$' a.txt", 'grep "a$" a.txt', "wc -l a.txt"),
    *("find . -name '*.md' -o -path '/x/*'", r"find . \( -name a \)", "which node", "du -sh ."),
    *("git status", "git --no-pager log --oneline -5", "git diff HEAD~1 -- a.txt"),
    *("git branch -a", "cd docs && cat ../a.txt", "ls ../plugin", "sort a.txt | cut -d/ -f1"),
]
REFUSED = [
    *(f"npm test {joint} rm x" for joint in ("&&", "||", ";", "|", "|&", "&", "\n")),
    *("npm test $(rm x)", 'npm test "`rm x`"', "npm test <(rm x)", "npm test ${A:-$(rm x)}"),
    *("npm test ${A:-`rm x`}", "npm test `ls \\`rm x\\``", "npm test\n\\rm x", "npm test 'open"),
    *("npm test <<EOF\n$(rm x)\nEOF", "npm test <<EOF\n`rm x`\nEOF", "npm test <<< $(rm x)"),
    *("npm test <<-EOF\n\t$(rm x)\nEOF", "npm test <<EOF && rm x\na\nEOF", "npm test $((a))"),
    *("npm test ``\nrm x", "npm test \\ #$(rm x)", "npm test $\\\n\nrm x", "ls <\\ \nrm x"),
    *("sed -i 1d a.txt", "sed -n 1p a.txt -i", "sed -n 'w out' a.txt", "uniq a.txt out"),
    *("tree -o out", "test -v 'a[$(rm x)]'", "jq . ../secret"),
    *("npm test ${A@P}", "ls() { rm x; }", "if ls; then rm x; fi", "for PATH in .; do ls; done"),
    *("PATH=. npm test", "PATH=.; npm test", "export PATH=.; ls", "NODE_ENV=$(rm x) npm test"),
    *("LD_PRELOAD=x ls", "timeout 5 rm x", "sudo npm test", "sh -c 'ls'", "./ls", "$A"),
    *("npm test > out", "npm test >> out", "npm test &> out", "npm test >& out", "> out"),
    *("npm test < ../secret", "cat <<EOF > out\na\nEOF", "touch x", "echo $HOME", 'cat "$A"'),
    *("cat ../secret", "cat link", "cat l*", "cat ~/x", "cat {..,.}/secret", "cat /etc/passwd"),
    *("cat ../plugin/evals/key", "cat ../plugin/e*/key", "grep -r a ../plugin", "cd", "cd .."),
    *("grep -f../secret a.txt", "grep --file=../secret a.txt", "grep -e a ../secret"),
    *("(cd docs); cat ../secret", "ls x && cd docs; cat ../secret", "cd docs & cat ../secret"),
    *("find . -delete", r"find . -exec rm {} \;", "find . -fprint x", "find . '-del'ete"),
    *("find . -del\\\nete", "find . 2>/dev/null -delete", "cd odd && find *", "find / -name x"),
    *("sort -o x a.txt", "sort -ro x a.txt", "sort --out=x a.txt", "date -s now", "git push"),
    *("git diff --output=x", "git grep -Orm a", "git -c core.pager=rm log", "git branch new"),
]


@pytest.mark.parametrize("command", ALLOWED)
def test_allowed_beside_one_rule(judge, command):
    assert judge(command) is None


@pytest.mark.parametrize("command", REFUSED)
def test_refused_beside_one_rule(judge, command):
    assert judge(command).startswith("Nothing was run")


def test_a_refusal_names_the_part_and_the_grants(judge):
    reason = judge("npm test && rm -r build")
    assert "`rm -r build`" in reason
    assert "Bash(npm test *)" in reason


@pytest.mark.parametrize(
    ("command", "writes", "allowed"),
    [
        ("echo a > out", [None], True),
        ("echo a > docs/out", ["docs/**"], True),
        ("cd docs && echo a > out", ["docs/**"], True),
        ("echo a > out", ["docs/**"], False),
        ("echo a > link", [None], False),
        ("echo a > .git/config", [None], False),
        ("npm test > $OUT", [None], False),
    ],
)
def test_a_redirection_needs_a_write_grant_for_its_file(judge, command, writes, allowed):
    assert (judge(command, writes=writes) is None) == allowed


@pytest.mark.parametrize(
    ("command", "fits"),
    [
        ("git push", True),
        ("ls && A=1 git push origin", True),
        ("echo $(timeout 5 git push)", True),
        ("echo 'open", True),
        ("echo git push", False),
        ("git pushy", False),
    ],
)
def test_a_hook_condition_fits_any_part(command, fits):
    assert any_part_fits(command, "git push *") == fits


@pytest.mark.parametrize(
    ("command", "fine"),
    [
        *((c, True) for c in ("grep a b", "cat a | grep b 2>&1", "cd a && git diff --quiet")),
        *((c, True) for c in ("[ -f a ]", "A=1 timeout 5 rg a", "make; find . # note")),
        *((c, False) for c in ("grep a b | make", "make $(grep a b)", "git push", "grepper", "")),
    ],
)
def test_exit_code_one(command, fine):
    assert exit_one_is_fine(command) == fine


def test_a_command_nested_past_the_limit_is_refused(judge):
    command = "echo " + "$(echo " * 5000 + ")" * 5000
    assert "simpler form" in judge(command, ["echo *"])
    assert not exit_one_is_fine(command)


PIECES = [*"\n\t ;&|()`'\"\\#{}$<", "echo ", "mark", " mark ", "$(", "${a:-", "<<E\n", "\nE\n"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8), min_size=20, max_size=20))
def test_bash_runs_nothing_that_the_rules_missed(judge, root, samples):
    needs("bash")
    commands = ["echo " + "".join(pieces) for pieces in samples]
    allowed = [command for command in commands if judge(command, ["echo *"]) is None]
    script = "".join(f"(eval {shlex.quote(command)}; wait) >/dev/null\n" for command in allowed)
    script = "mark() { echo ran >&3; }; exec 3>&1\n" + script
    done = subprocess.run(["bash", "-c", script], cwd=root, input=b"", capture_output=True)
    assert done.stdout == b""


@given(st.text(st.characters() | st.sampled_from("\ud800\0 ;'\"$`*/")))
def test_any_text_gets_an_answer(judge, text):
    assert judge(f"rm x; cat {text}") is not None
    assert judge(f"cat {text}", [None]) is None
    assert isinstance(judge(f"cat {text}"), str | None)
    assert isinstance(exit_one_is_fine(text), bool)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\v\f")))
def test_a_quoted_argument_is_only_text(judge, text):
    assert judge(f"npm test {shlex.quote(text)}") is None
