import pytest

from jupyter_maestro import InputError

from ..support.machine import IMAGE, need
from ..support.model_server import plan
from ..support.site import events, run_batch

STORE = '[backends.store]\nroot = "data"\n'
SHOW = plan({"run": "cat PATH"}, {"repeat": True})


def test_a_row_gets_its_file_from_another_backend(site, server):
    need("docker")
    for n in range(2):
        site.write(f"data/in/{n}.txt", f"text {n}")
    prompt = "prompt = \"{{ prompt | replace('PATH', file) }}\""
    project = site.open(f'{STORE}[backends.far]\nimage = "{IMAGE}"', agent=prompt)
    rows = [{"prompt": SHOW, "file": f"store:in/{n}.txt", "unused": "docker:latest"} for n in range(2)]
    runs = list(run_batch(project, rows, backend="far").runs())
    assert [run.output[:6] for run in runs] == ["text 0", "text 1"] and not runs[0].artifacts
    assert {(call["tool"], call["backend"]) for call in events(project, "call", runs[0].run_id)} == {
        ("workspace.read", "store"),
        ("workspace.run", "far"),
    }


def test_a_file_in_the_runs_own_workspace_is_not_copied(site, server):
    site.write("workspace/notes.txt", "mine")
    site.configure()
    assert site.cli("run", "a", "prompt=Read it.", "file=box:notes.txt").status == 0
    assert server.requests[0]["messages"][0]["content"].endswith("workspace:\n- notes.txt")
    assert [path.name for path in site.workspace.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("value", ["store:missing", "store:../maestro.toml"])
def test_a_bad_reference_is_found_before_anything_is_spent(site, server, value):
    project, rows = site.open(STORE, agent='prompt = "{{ file }}"'), [{"file": value}]
    with pytest.raises(InputError, match="references = false"):
        run_batch(project, rows)
    assert not server.requests
    run_batch(project, rows, agent=project.agent("a", references=False))
    assert server.requests[0]["messages"][0]["content"] == value
