"""Batches in processes of their own, stopped and killed."""

import json
import random
import signal
import time

import pytest

from ..support.machine import running, unique_sleep, until
from ..support.model_server import plan
from ..support.site import events

RUN = ("batch", "run", "rows.jsonl", "--agent", "a", "--name", "b", "--allow", "*", "--repeat-effects", "--json")


def completed(project):
    return sum(batch.status().completed for batch in project.batches())


def test_identical_rows_are_each_run_once_across_a_kill(site, server):
    project = site.open()
    site.dataset([{"prompt": plan({"wait": 0.5})}] * 3)
    process = site.start(*RUN, "--concurrency", 1)
    until(lambda: completed(project))
    process.kill()
    process.wait()
    assert project.batch("b").status().state == "interrupted"
    assert site.cli(*RUN).json["completed"] == 3
    assert [run.row for run in project.batch("b").runs()] == [0, 1, 2]


def test_no_finished_row_reaches_the_model_again_however_often_it_is_killed(site, server):
    project, chance = (
        site.open('[agents.a.scorers.s]\ntype = "command"\ncommand = "test $(cat f) = x"'),
        random.Random(1),
    )
    site.dataset([{"prompt": plan({"run": "echo x >> f", "wait": 0.1}, id=str(n))} for n in range(60)])
    when_finished = {}
    for round in range(6):
        before, process = completed(project), site.start(*RUN, "--concurrency", 3)
        if round % 2 == 0:
            until(lambda: completed(project) > before)  # noqa: B023 - it is called at once
        time.sleep(chance.uniform(0, 0.2 if round % 2 == 0 else 0.7))  # the odd rounds die while starting
        process.kill()
        process.wait()
        for run in project.batch("b").runs():
            when_finished.setdefault(str(run.row), server.seen[str(run.row)])
    assert site.cli(*RUN).json["succeeded"] == 60
    assert when_finished and all(server.seen[row] == count for row, count in when_finished.items())
    assert [run.row for run in project.batch("b").runs()] == list(range(60))


def test_a_request_lost_to_a_kill_still_counts_toward_cost(site, server):
    project = site.open(model="price = { input = 1000.0, output = 0.0 }")
    site.dataset([{"prompt": "hello"}])
    server.open = False
    process = site.start(*RUN)
    until(lambda: server.requests)
    process.kill()
    process.wait()
    server.open, lost = True, project.batch("b").status().cost
    assert lost > 0 and site.cli(*RUN).json["cost"] == pytest.approx(lost + 0.1)


@pytest.mark.parametrize("how", ["ctrl-c", "batch stop"])
def test_stopping_lets_the_rows_under_way_finish(site, server, how):
    site.configure()
    site.dataset([{"prompt": plan({"wait": 1}, {"run": "true"}, id=str(n))} for n in range(40)])
    process = site.start(*RUN, "--concurrency", 2)
    until(lambda: server.requests)
    if how == "ctrl-c":
        process.send_signal(signal.SIGINT)
    else:
        assert site.cli("batch", "stop", "b", "--json").json["state"] == "stopped"
    status = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, status["state"], status["failed"]) == (1, "stopped", 0)
    assert 0 < status["completed"] == len(server.seen) < 40


@pytest.mark.parametrize("how", ["ctrl-c twice", "batch stop --now", "policy change"])
def test_stopping_at_once_leaves_nothing_running(site, server, tmp_path, how):
    project, sleep = site.open(), unique_sleep()
    site.dataset([{"prompt": plan({"run": sleep})}] * 2)
    process = site.start(*RUN)
    until(lambda: running(sleep) == 2)
    if how == "policy change":
        site.configure('[policy]\nshell = "deny"')
    elif how == "ctrl-c twice":
        process.send_signal(signal.SIGINT)
        assert any("again" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
    else:
        site.cli("batch", "stop", "b", "--now")
    process.wait(15)
    assert project.batch("b").status().remaining == 2 and not running(sleep)
    assert [event["status"] for event in events(project, "run_ended")] == ["interrupted"] * 2
    assert not list((tmp_path / "tmp").iterdir())


def test_a_detached_batch_is_checked_first_and_has_one_owner(site, server):
    project = site.open()
    site.write("rows.jsonl", "not json")
    refused = site.cli(*RUN, "--detach")
    assert refused.status == 2 and "line 1" in refused.json["error"]
    site.dataset([{"prompt": "hello"}] * 2)
    server.open = False
    assert site.cli(*RUN, "--detach").json["state"] == "running"
    for words in (RUN, ("batch", "delete", "b")):
        second = site.cli(*words)
        assert second.status == 1 and "already running" in second.stderr
    server.open = True
    until(lambda: not project.runtime.batches.is_running("b"))
    assert project.batch("b").status().completed == len(server.requests) == 2
