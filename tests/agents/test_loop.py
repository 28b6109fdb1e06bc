import pytest

from jupyter_maestro import ConfigError, InputError

from ..support.machine import running, unique_sleep
from ..support.model_server import plan
from ..support.site import events, run_batch, tool_results

PRICE = "price = { input = 1000.0, output = 0.0 }"  # ten cents a reply


def test_a_prompt_reaches_the_model_unchanged(site, server):
    prompt = "{'a': 1} $HOME {{ x }} \u2028 what?\n"
    run = site.open(agent='system = "Be brief."').run("a", prompt)
    assert [message["content"] for message in server.requests[0]["messages"]] == ["Be brief.", prompt]
    assert (run.status, run.success, run.reward, run.output) == ("completed", True, None, "done")


def test_the_model_is_told_of_its_mistakes_and_the_record_keeps_them(site, server):
    calls = [
        ["workspace__run", '{"a":1}{"a":1}'],
        ["workspace__runn", "{}"],
        ["workspace__run", "[1]"],
        ["workspace__run", {"cmd": "ls"}],
        ["workspace__read", {"path": "missing"}],
        ["workspace__delete", {"path": "f"}],
    ]
    run = site.open(agent='tools = ["workspace.r*"]').run("a", plan({"calls": calls}), allow="*")
    told = ["valid JSON", "Did you mean 'workspace__run'", "not an object", "'cmd'", "No such file", "no tool named"]
    assert all(words in result for words, result in zip(told, tool_results(run), strict=True))
    assert run.status == "completed" and run.messages[1]["tool_calls"][0]["function"]["arguments"] == calls[0][1]
    assert server.requests[1]["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"


def test_every_tool_answers_a_model_and_names_the_account(site, server):
    calls = {
        "write": {"path": "a", "content": "one"},
        "edit": {"path": "a", "old": "one", "new": "two"},
        "move": {"path": "a", "destination": "b"},
        "read": {"path": "b"},
        "search": {"pattern": "tw"},
        "tree": {},
        "run": {"command": "cat b; echo no >&2; false", "timeout": None},
        "delete": {"path": "b"},
    }
    run = site.open().run("a", plan({"calls": [[f"workspace__{n}", a] for n, a in calls.items()]}), allow="*")
    texts, accounts = zip(*(result.split("\n[ran as ") for result in tool_results(run)), strict=True)
    assert texts[3:7] == ("two", "b:1: two", "b (3 bytes)", "two\n[stderr]\nno\n[exit code 1]")
    assert len(set(accounts)) == 1 and not list(site.workspace.iterdir())


def test_denied_tools_are_not_offered(site, server):
    site.open('[policy]\nwrite = "deny"\nshell = "deny"').run("a", "hello")
    offered = [tool["function"]["name"] for tool in server.requests[0]["tools"]]
    assert offered == ["workspace__read", "workspace__tree", "workspace__search"]


@pytest.mark.parametrize(("limit", "turns"), [("max_turns = 2", 2), ("max_cost = 0.25", 3)])
def test_limits_on_turns_and_cost(site, server, limit, turns):
    run = site.open(model=PRICE, agent=limit).run("a", plan(*[{"run": "true"}] * 9), allow="*")
    assert (run.status, run.success, run.turns, len(tool_results(run))) == ("limit", False, turns, turns)
    assert limit.split()[0] in run.reason


def test_the_time_limit_stops_the_command_and_every_call_has_a_result(site, server):
    sleep = unique_sleep()
    [run] = run_batch(site.open(agent="max_seconds = 1"), [plan({"run": [sleep, "true"]})]).runs()
    assert run.status == "limit" and len(tool_results(run)) == 2 and not running(sleep)


def test_an_answer_that_was_cut_off_is_no_success(site, server):
    assert site.open().run("a", plan({"say": "The answer i", "finish": "length"})).status == "limit"


def test_a_cost_limit_needs_a_price(site, server):
    with pytest.raises(ConfigError, match="no known price"):
        site.open(agent="max_cost = 1").run("a", "hello")


def test_a_run_in_a_workspace_loses_none_of_the_users_files_or_processes(site, server):
    scorer = '[agents.a.scorers.s]\ntype = "command"\ncommand = "sh check"\nfiles = { check = "sh new", new = "" }'
    project, sleep = site.open(scorer, agent='files = { notes = "given" }'), unique_sleep()
    project.workspace().run(f"printf mine > notes; printf 'exit 1' > check; {sleep} &")
    run = project.run("a", "hello")
    assert run.reward == 1 and running(sleep)
    assert {path.name: path.read_text() for path in site.workspace.iterdir()} == {"notes": "given", "check": "exit 1"}
    assert project.artifacts(run.run_id)["notes.replaced"] == b"mine" and events(project, "replaced")


def test_agents_can_be_made_and_changed_in_python(site, server):
    project = site.open(agent='system = "Kept."')
    project.run(project.agent("a", prompt="Q: {{ q }}"), {"q": "why"})
    assert [message["content"] for message in server.requests[0]["messages"]] == ["Kept.", "Q: why"]
    new = project.agent("new", tools=[], scorers={"s": {"type": "exact", "value": "done"}})
    assert project.run(new, "hello").reward == 1
    with pytest.raises(InputError, match="Did you mean 'max_turns'"):
        project.agent("a", max_turn=1)
