import pytest

from jupyter_maestro import ConfigError, InputError

from ..support.model_server import plan
from ..support.site import lines_of, run_batch, tool_results

SCORER = '[agents.a.scorers.s]\ntype = "command"\ncommand = "test -e made"\n'
ROWS = [plan({"run": "touch made"}, {"say": "first"}), plan({"run": "true"}, {"say": "second"})]


@pytest.mark.parametrize("source", ['batch = "b"', 'file = "b.jsonl"'])
def test_a_replay_tries_a_new_policy_on_live_sandboxes_for_free(site, server, source):
    again = f'[models.again]\nprovider = "replay"\n{source}\n'
    project = site.open(SCORER + again, model="price = { input = 1.0, output = 1.0 }")
    run_batch(project, ROWS).export(site.folder / "b.jsonl")
    requests = len(server.requests)
    same = run_batch(project, ROWS[::-1], name="same", model="again")
    assert [(run.output, run.reward, run.replay, run.cost) for run in same.runs()] == [
        ("second", 0, True, 0),
        ("first", 1, True, 0),
    ]
    site.configure(SCORER + again + '[[policy.rules]]\ncommand = "touch *"\ndecision = "deny"')
    strict = next(run_batch(project, ROWS, name="strict", model="again").runs())
    assert strict.reward == 0 and "Refused" in tool_results(strict)[0]
    assert len(server.requests) == requests and same.status().replay
    assert same.export(site.folder / "s.jsonl", "sharegpt").replays == 2
    assert all(line["replay"] for line in lines_of(site.folder / "s.jsonl"))
    with pytest.raises(InputError, match="no recording of any row"):
        run_batch(project, ["new"], name="other", model="again")
    partly = run_batch(project, [ROWS[0], "new"], name="other", model="again")
    assert [run.status for run in partly.runs()] == ["completed", "error"]


def test_a_recording_that_ends_early_is_a_limit(site, server):
    project = site.open('[models.again]\nprovider = "replay"\nbatch = "b"')
    run_batch(project, ROWS[:1], agent=project.agent("a", max_turns=1))
    [run] = run_batch(project, ROWS[:1], name="again", model="again").runs()
    assert (run.status, run.reason) == ("limit", "the recording ends here")


def test_a_file_that_is_no_recording_is_named(site, server):
    site.write("b.jsonl", '\n{"conversations": []}\n')
    with pytest.raises(ConfigError, match="line 2"):
        site.open('[models.again]\nprovider = "replay"\nfile = "b.jsonl"').run("a", "hello", model="again")
