import os

import pytest

from jupyter_maestro import ConfigError, InputError, MaestroError, PolicyError
from jupyter_maestro.models import client

from ..support.model_server import plan
from ..support.site import events, lines_of, run_batch, tool_results

PRICE = "price = { input = 1000.0, output = 0.0 }"  # ten cents a reply


def numbered(count, *turns):
    return [plan(*turns, id=str(n)) for n in range(count)]


def offered(server):
    return {tool["function"]["name"].removeprefix("workspace__") for tool in server.requests[-1]["tools"]}


def test_a_batch_runs_each_row_and_rollout_and_gives_a_table(site, server):
    project = site.open('[agents.a.scorers.s]\ntype = "contains"\nvalue = "{{ expected }}"', model=PRICE)
    rows = [{"q": plan({"run": f"echo {n} >> f; cat f"}, {"repeat": True}), "expected": "1\n["} for n in range(3)]
    batch = run_batch(project, rows, map={"prompt": "q"}, rollouts=2)
    status, table = batch.status(), batch.to_pandas()
    assert (status.total, status.completed, status.failed, status.remaining, status.succeeded) == (6, 6, 0, 0, 2)
    assert (status.state, status.cost) == ("done", pytest.approx(1.2))
    assert list(zip(table.row, table.rollout, table["score.s"], strict=True)) == [
        (row, rollout, row == 1) for row in range(3) for rollout in range(2)
    ]
    assert list(table["input.q"][::2]) == [row["q"] for row in rows]


def test_a_higher_limit_or_more_rollouts_run_only_what_is_new(site, server):
    project, rows = site.open(), numbered(4)
    assert run_batch(project, rows, limit=2).status().total == 2
    assert run_batch(project, rows, limit=3).status().completed == 3
    assert run_batch(project, rows, limit=1).status().total == 3
    assert run_batch(project, rows, rollouts=2).status().completed == 8
    assert set(server.seen.values()) == {2}


def test_changed_files_are_kept_as_artifacts_up_to_a_cap(site, server):
    files = 'files = { same = "s", edited = "e", gone = "g" }\nmax_artifact_bytes = 3000000'
    project = site.open(agent=files)
    work = (
        "printf E > edited; rm gone; mkdir -p d .git; head -c 2000000 /dev/urandom > d/big; touch .git/x;"
        "head -c 2000000 /dev/zero > d/too-much; ln -s /etc/hosts link; mkfifo pipe; cksum < d/big"
    )
    [run] = run_batch(project, [plan({"run": work})], out=site.folder / "out").runs()
    kept, [event] = project.artifacts(run.run_id), events(project, "artifacts")
    assert (kept.keys(), kept["edited"], event["deleted"]) == ({"edited", "d/big"}, b"E", ["gone"])
    assert {entry["path"] for entry in event["left_out"]} == {".git", "link", "pipe", "d/too-much"}
    with os.popen(f"cksum < {site.folder}/out/artifacts/{run.run_id}/d/big") as checksum:
        assert tool_results(run)[0].startswith(checksum.read())
    assert lines_of(site.folder / "out/b.jsonl")[0]["run_id"] == run.run_id


def test_a_batch_must_be_told_how_to_treat_tools_that_ask(site, server):
    project = site.open()
    with pytest.raises(PolicyError, match=r"--allow.*--ask"):
        run_batch(project, ["hello"], allow=[])
    with pytest.raises(InputError, match="no tool named"):
        run_batch(project, ["hello"], allow="workspace.rum")
    assert not server.requests
    run_batch(project, ["hello"], allow="workspace.run")
    assert offered(server) == {"run", "read", "tree", "search"}
    assert events(project, "batch")[0]["detail"]["grants"] == ["workspace.run"]
    run_batch(project, ["hello"], name="asked", allow=[], confirm=lambda question: "workspace.write" in question)
    assert len(offered(server)) == 8


def test_with_ask_calls_go_to_the_queue_and_no_answer_pauses_the_batch(site, server):
    project = site.open('[policy]\napproval_timeout = 1\n[agents.a.scorers.s]\ntype = "exact"\nvalue = "done"')
    rows, options = numbered(3, {"run": "true"}), {"allow": [], "ask": True, "concurrency": 1}
    status = run_batch(project, rows, on_request=lambda _: None, **options).status()
    assert (status.state, status.remaining) == ("paused", 3) and "nobody answered" in status.reason
    assert not events(project, "score")
    assert run_batch(project, rows, on_request=lambda r: project.approve(r.id), **options).status().succeeded == 3


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"agent": 'system = "New."'}, r"the agent \(system\)"),
        ({"model": "params = { temperature = 1 }"}, r"the routing \(params\)"),
        ({"text": '[policy]\nwrite = "allow"'}, r"the policy \(write\)"),
        ({"backend": 'env = { A = "b" }'}, r"the backend \(box\)"),
    ],
)
def test_a_change_is_named_and_needs_accepting(site, server, change, named):
    project, rows = site.open(), numbered(2)
    run_batch(project, rows, limit=1)
    site.configure(**change)
    with pytest.raises(MaestroError, match=named):
        run_batch(project, rows)
    assert len(server.requests) == 1
    assert run_batch(project, rows, accept_changes=True).status().completed == len(server.requests) == 2
    assert events(project, "batch")[-2]["detail"]["accepted_changes"] == [named.replace("\\", "")]
    assert run_batch(project, rows).status().state == "done"


def test_finished_rows_are_followed_through_a_changed_dataset(site, server):
    project, (a, b, c, d) = site.open(), numbered(4)
    run_batch(project, [a, b, c, a])
    with pytest.raises(MaestroError, match=r"the dataset \(rows\).*1 row\(s\) that ran are no longer"):
        run_batch(project, [d, c, a, a, a])
    batch = run_batch(project, [d, c, a, a, a], accept_changes=True)
    assert [(run.row, run.input["prompt"]) for run in batch.runs()] == list(enumerate([d, c, a, a, a]))
    assert server.seen == {"0": 3, "1": 1, "2": 1, "3": 1}
    assert run_batch(project, [c], accept_changes=True).status().remaining == 0


def test_a_row_with_effects_outside_a_sandbox_runs_again_only_with_consent(site, server, tmp_path):
    project = site.open(kind="unconfined", model="max_retries = 0")
    failing = {"first": [{"status": 500}]}
    rows = [plan({"run": f"echo >> {tmp_path}/effects"}, failing, id="effects"), plan(failing, id="none")]
    assert run_batch(project, rows).status().failed == 2
    status = run_batch(project, rows).status()
    assert (status.completed, status.failed) == (1, 1) and "--repeat-effects" in status.reason
    assert (tmp_path / "effects").read_text() == "\n"
    assert run_batch(project, rows, repeat_effects=True).status().completed == 2


@pytest.mark.parametrize("concurrency", [1, 16])
def test_a_spent_budget_pauses_with_whole_rows(site, server, concurrency):
    project, rows = site.open(model=PRICE), numbered(20, {"run": "true"})
    status = run_batch(project, rows, max_cost=1.1, concurrency=concurrency).status()
    assert (status.state, status.completed, status.cost) == ("paused", 5, pytest.approx(1))
    assert len(server.requests) == 10 and "--max-cost" in status.reason
    assert run_batch(project, rows, max_cost=1.1).status().completed == 5
    status = run_batch(project, rows, max_cost=4, concurrency=concurrency).status()
    assert (status.state, status.cost) == ("done", pytest.approx(4))


def test_one_long_row_cannot_overrun_the_budget(site, server):
    status = run_batch(site.open(model=PRICE), [plan(*[{"run": "true"}] * 20)], max_cost=0.55).status()
    assert (status.state, status.remaining, status.cost) == ("paused", 1, pytest.approx(0.5))


def test_a_request_that_is_plainly_over_the_budget_is_not_sent(site, server):
    assert run_batch(site.open(model=PRICE), ["word " * 8000], max_cost=0.5).status().state == "paused"
    assert not server.requests


def test_other_grants_on_resume_are_a_change_if_the_agent_would_lose_tools(site, server):
    run_batch(project := site.open(), numbered(2), limit=1)
    with pytest.raises(MaestroError, match="offered tools"):
        run_batch(project, numbered(2), allow="workspace.read")


def test_a_budget_on_a_model_with_no_price_is_refused(site, server):
    with pytest.raises(ConfigError, match="no known price"):
        run_batch(site.open(), ["hello"], max_cost=1)


def test_a_nearly_full_disk_pauses_the_batch(site, server):
    status = run_batch(site.open(), numbered(3), min_free_mb=1 << 40).status()
    assert (status.state, status.remaining) == ("paused", 3) and "nearly full" in status.reason


def test_a_dead_service_pauses_the_batch_instead_of_failing_every_row(site, server, monkeypatch):
    monkeypatch.setattr(client, "FIRST_DELAY", 0)
    project = site.open(model="max_retries = 0", agent="tools = []")
    status = run_batch(project, numbered(200, {"first": [{"status": 503}]})).status()
    assert status.state == "paused" and "503" in status.reason and status.failed < 40


def test_delete_frees_the_space_and_spares_other_batches(site, server):
    project = site.open()
    shared = plan({"run": "seq 100000 > shared"})
    run_batch(project, [shared, plan({"run": "head -c 5000000 /dev/urandom > big"}), *["x" * 50_000] * 40])
    [kept] = run_batch(project, [shared], name="other").runs()
    before = len(site.stored_bytes())
    assert project.batch("b").delete() > 8_000_000 and len(site.stored_bytes()) < before - 8_000_000
    assert project.artifacts(kept.run_id)["shared"].endswith(b"\n100000\n")
    assert [batch.name for batch in project.batches()] == ["other"]
    assert {event["run_id"] for event in project.log()} == {None, kept.run_id}
