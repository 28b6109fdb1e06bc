import json

import pytest

from jupyter_maestro import ConfigError, InputError, PolicyError

from ..support.machine import unique_sleep
from ..support.model_server import plan
from ..support.site import events, run_batch

HIDDEN_TESTS = """
[agents.a.scorers.tests]
type = "command"
command = "python3 check.py"
marker = true
timeout = 3
files."check.py" = "from solution import *\\nassert f() == 1\\nprint('{{ marker }}')"
"""


def scorer(kind, value="{{ expected }}", name="s", extra=""):
    return f'[agents.a.scorers.{name}]\ntype = "{kind}"\nvalue = {json.dumps(value)}\n{extra}\n'


@pytest.mark.parametrize(
    ("config", "expected", "right", "wrong"),
    [
        (scorer("contains"), "Paris", ["In Paris."], ["paris"]),
        (scorer("contains", extra="ignore_case = true"), "Paris", ["PARIS"], ["Lyon"]),
        (scorer("exact"), 7, [" 7\n"], ["7.", "77"]),
        (scorer("regex"), r"^\d+ cats$", ["12 cats"], ["no cats"]),
        (scorer("regex", r"is {{ expected }}\b"), "1.5", ["it is 1.5"], ["it is 125"]),
        (
            scorer("number"),
            "5 + 1229 = 1234\n#### 1,234",
            ["3 of them: $1,234.00.", r"\boxed{1{,}234}"],
            ["1234 or 5", "no"],
        ),
        (scorer("number"), -3, ["It is -3.", "\N{MINUS SIGN}3", "-$3", "\N{EN DASH}3"], ["3", "range 1-3"]),
        (
            scorer("number", extra="tolerance = 0.01"),
            0.5,
            ["0.505", ".5", "5e-1", "1/2", r"\frac{1}{2}"],
            ["0.52", "3/4"],
        ),
    ],
    ids=range(8),
)
def test_scorers_of_the_answer(site, server, config, expected, right, wrong):
    rows = [{"prompt": plan({"say": answer}), "expected": expected} for answer in right + wrong]
    rewards = [run.reward for run in run_batch(site.open(config, agent="tools = []"), rows).runs()]
    assert rewards == [1] * len(right) + [0] * len(wrong)


def test_the_reward_is_the_weighted_mean_and_success_needs_pass_at(site, server):
    project = site.open(
        scorer("contains", "a", "one", "weight = 3") + scorer("contains", "b", "two"), agent="pass_at = 0.7"
    )
    runs = run_batch(project, [plan({"say": text}) for text in ("ab", "a", "b")]).runs()
    assert [(run.reward, run.success) for run in runs] == [(1, True), (0.75, True), (0.25, False)]


def test_hidden_tests_pass_only_a_real_solution(site, server):
    solve = "echo 'def f(): return 1' > solution.py"
    commands = {
        f"test ! -e check.py && {solve}": 1,
        f"{solve}; ln -s solution.py check.py": 1,
        "echo 'def f(): return 2' > solution.py": 0,
        "echo 'import sys; sys.exit(0)' > solution.py": 0,
        "echo 'while True: pass' > solution.py": 0,
        "echo 'import os; os.kill(os.getppid(), 9)' > solution.py": 0,
        f"{solve}; mkdir check.py": 0,
        f"(until [ -e check.py ]; do :; done; {solve}; {unique_sleep()}) &": 0,
    }
    runs = list(run_batch(site.open(HIDDEN_TESTS), [plan({"run": command}) for command in commands]).runs())
    assert [run.reward for run in runs] == list(commands.values())
    assert [artifact["path"] for artifact in runs[0].artifacts] == ["solution.py"]


def test_a_scorers_command_is_on_the_record_and_under_the_policy(site, server):
    project = site.open(HIDDEN_TESTS)
    run_batch(project, ["hello"])
    assert [event["actor"] for event in events(project, "call")] == ["scorer"]
    site.configure(HIDDEN_TESTS + '[policy]\nshell = "deny"')
    with pytest.raises(PolicyError, match=r"scorers\.tests\.command is refused"):
        run_batch(project, ["hello"], name="other")


@pytest.mark.parametrize(
    ("kind", "expected", "message"),
    [
        ("contains", "", "every answer would pass"),
        ("contains", None, "every answer would pass"),
        ("regex", "(", "not a regular expression"),
        ("number", "many", "holds no number"),
        ("number", "3,5", "ambiguous"),
    ],
)
def test_a_row_that_cannot_be_scored_is_found_before_anything_is_spent(site, server, kind, expected, message):
    with pytest.raises(InputError, match=f"Row 1: .*{message}"):
        run_batch(site.open(scorer(kind)), [{"prompt": "x", "expected": value} for value in ("1", expected)])
    assert not server.requests


def test_a_marker_that_no_file_prints_is_an_error(site, server):
    with pytest.raises(ConfigError, match="marker"):
        site.open(HIDDEN_TESTS.replace("{{ marker }}", "ok")).run("a", "hello")
