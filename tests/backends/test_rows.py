"""Sandboxes are reused, and rows are not mixed."""

import tempfile
from pathlib import Path

import pytest

from jupyter_maestro.backends import connection
from jupyter_maestro.backends.sandbox import Sandbox

from ..support.machine import BACKENDS, CONFINED, running, unique_sleep
from ..support.model_server import plan
from ..support.site import run_batch

LOOK = "find . $HOME -mindepth 1; ls -ld . | cut -c1-10"


@pytest.fixture
def starts(monkeypatch):
    started, start = [], Sandbox._start
    monkeypatch.setattr(Sandbox, "_start", lambda self: (started.append(self), start(self))[1])
    return started


def outputs(project, *commands, **options):
    prompts = [plan({"run": command}, {"repeat": True}) for command in commands]
    return [run.output for run in run_batch(project, prompts, concurrency=1, **options).runs()]


@pytest.mark.parametrize("kind", BACKENDS)
def test_a_row_finds_nothing_of_the_row_before(site, server, starts, kind):
    sleep, kept = unique_sleep(), site.write("workspace/kept", "mine")
    look = LOOK + ("; ls -A /tmp/x /dev/shm" if kind in ("bubblewrap", "docker") else "")
    mess = (
        f"setsid {sleep} & touch f .hidden ~/h; mkdir -p a/b; touch a/b/c; chmod 0 a/b a; ln -s {kept.parent} link;"
        "python3 -c \"import os; [(os.mkdir('deep' * 20), os.chdir('deep' * 20)) for _ in range(200)]\";"
        + ("touch /tmp/x /dev/shm/x" if kind in ("bubblewrap", "docker") else "")
    )
    before, messy, after = outputs(site.open(kind=kind), look, mess, look)
    assert "exit code 0" in messy and before == after and "kept" not in before
    assert running(sleep) == 0 and kept.read_text() == "mine"
    assert len(starts) == (4 if kind == "unconfined" else 1)


@pytest.mark.parametrize("kind", ["bubblewrap", "docker"])
def test_a_folder_mounted_under_tmp_survives_resets(site, server, starts, kind):
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        (data := Path(top, "a/data")).mkdir(parents=True)
        (data / "f").write_text("kept")
        project = site.open(f'[policy]\nread_paths = ["{data}"]', kind=kind)
        project.trust()
        look = f"cat {data}/f; ls {top} {top}/a"
        before, _, after = outputs(project, look, f"touch {top}/x {top}/a/y", look)
    assert before == after and before.startswith("kept") and len(starts) == 1


@pytest.mark.parametrize("kind", CONFINED)
def test_a_sandbox_that_cannot_be_made_new_is_replaced(site, server, starts, kind):
    before, _, after = outputs(site.open(kind=kind), LOOK, "chmod 707 .", LOOK)
    assert before == after and len(starts) == 2


@pytest.mark.parametrize("kind", ["bubblewrap", "docker"])
def test_shared_memory_and_devices_do_not_carry_over(site, server, kind):
    look = "ls /dev; wc -l < /proc/sysvipc/shm"
    before, _, after, _, last = outputs(site.open(kind=kind), look, "ipcmk -M 100", look, "touch /dev/x", look)
    assert before == after == last


@pytest.mark.parametrize("kind", CONFINED)
def test_a_row_goes_on_after_its_guest_was_killed(site, server, kind):
    prompt = plan({"run": "echo kept > f; kill -9 $PPID; sleep 9"}, {"run": "cat f"}, {"repeat": True})
    first, second = run_batch(
        site.open(kind=kind), [prompt, plan({"run": "ls"}, {"repeat": True})], concurrency=1
    ).runs()
    assert first.output.startswith("kept") and second.output.startswith("[exit code 0]")


@pytest.mark.parametrize("kind", CONFINED)
def test_rows_get_their_files_though_the_agent_may_only_write_a_folder(site, server, starts, kind):
    scorer = '[agents.a.scorers.s]\ntype = "command"\ncommand = "sh check"\nfiles = { check = "grep -q x out/f" }\n'
    project = site.open(f'{scorer}[policy]\nwrite_paths = ["out"]', kind=kind, agent='files = { given = "x" }')
    prompt = plan({"run": "ls . out; cp given out/f; echo > given"}, {"repeat": True})
    runs = list(run_batch(project, [prompt] * 3, concurrency=1).runs())
    assert [run.reward for run in runs] == [1, 1, 1] and len({run.output for run in runs}) == 1
    assert "exit code 1" in runs[0].output and [a["path"] for a in runs[0].artifacts] == ["out/f"]
    assert len(starts) == 2


@pytest.mark.parametrize("kind", CONFINED)
def test_fresh_isolation_makes_a_sandbox_for_each_row(site, server, starts, kind, tmp_path):
    assert len(set(outputs(site.open(kind=kind), *["ls; touch f"] * 3, isolation="fresh"))) == 1
    assert len(starts) == 1 + 3 and not list((tmp_path / "tmp").iterdir())


def test_a_run_that_needs_no_sandbox_starts_none(site, server, starts):
    assert run_batch(site.open(agent="tools = []"), ["hello"]).status().succeeded == 1
    assert not starts and "tools" not in server.requests[0]


@pytest.mark.parametrize("kind", ["bubblewrap", "docker"])
def test_ports_and_the_guests_priority_do_not_carry_over(site, server, kind):
    serve = "s = socket.socket(); s.bind(a); s.listen(); c = socket.create_connection(a); s.accept()[0].close()"
    listen = f"""python3 -c "import socket; a = ('127.0.0.1', 8765); {serve}" """
    found = outputs(site.open(kind=kind), listen, listen, "nice", "renice -n 15 -p $PPID", "nice")
    assert "exit code 0" in found[0] and found[0] == found[1] and found[2] == found[4]


@pytest.mark.parametrize("kind", CONFINED)
def test_a_row_whose_guest_gave_up_on_a_sleeping_host_is_an_error(site, server, monkeypatch, kind):
    monkeypatch.setattr(connection, "PATIENCE_SECONDS", 0.7)
    [run] = run_batch(site.open(kind=kind), [plan({"run": "touch f"}, {"wait": 1.5, "run": "ls"})]).runs()
    assert (run.status, run.reason) == ("error", "the row's sandbox was lost")
