from ..support.machine import running, unique_sleep, until
from ..support.model_server import plan
from ..support.site import run_batch

ALLOW = '[policy]\nshell = "allow"\nwrite = "allow"\n'


def finished(jupyter, session):
    return until(
        lambda: (news := jupyter("GET", f"maestro/sessions/{session}").json) and not news["stoppable"] and news
    )


def test_a_session_has_turns_attachments_and_the_agents_files(site, serve, server):
    site.write("data/table.csv", "a,b")
    site.configure(ALLOW + '[backends.store]\nroot = "data"', agent='system = "Be brief."\nprompt = "{{ task }}"')
    jupyter = serve()
    text = plan({"run": "cp attachments/store/table.csv copy.csv"}, {"say": "Copied."}, {"say": "Again."})
    first = jupyter("POST", "maestro/sessions", {"agent": "a", "text": text, "attachments": ["store:table.csv"]}).json
    [made] = [event for event in finished(jupyter, first["session"])["events"] if event["type"] == "artifacts"]
    assert [file["path"] for file in made["files"]] == ["copy.csv"] and (site.workspace / "copy.csv").exists()
    assert jupyter("GET", f"maestro/runs/{first['run_id']}/artifacts/copy.csv").body == b"a,b"
    second = jupyter("POST", f"maestro/sessions/{first['session']}", {"text": "More?"}).json
    news = finished(jupyter, first["session"])
    sent = server.requests[-1]["messages"]
    assert [message["role"] for message in sent] == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert sent[1]["content"].endswith("- attachments/store/table.csv") and server.requests[-1]["stream"]
    assert sum(event["type"] == "message" for event in news["events"]) == 7
    assert [session["id"] for session in jupyter("GET", "maestro/sessions").json] == [first["session"]]
    assert jupyter("GET", f"maestro/runs/{second['run_id']}").json["status"] == "completed"
    for body in (
        {"agent": "b", "text": "x"},
        {"agent": "a", "text": " "},
        {"agent": "a", "text": "x", "attachments": ["store:no"]},
    ):
        assert jupyter("POST", "maestro/sessions", body).status == 400


def test_stop_ends_the_command_and_the_session_can_go_on(site, serve, server):
    site.configure(ALLOW)
    jupyter, sleep = serve(), unique_sleep()
    session = jupyter("POST", "maestro/sessions", {"agent": "a", "text": plan({"run": [sleep, "true"]})}).json[
        "session"
    ]
    until(lambda: running(sleep))
    assert jupyter("POST", f"maestro/sessions/{session}", {"text": "too soon"}).status == 400
    jupyter("POST", f"maestro/sessions/{session}/stop", {})
    assert not running(sleep) and finished(jupyter, session)["events"][-1]["status"] == "interrupted"
    jupyter("POST", f"maestro/sessions/{session}", {"text": "Go on."})
    finished(jupyter, session)
    assert [message["role"] for message in server.requests[-1]["messages"][2:]] == ["tool", "tool", "user"]


def test_a_request_from_the_command_line_arrives_with_its_diff_and_goes_with_its_process(site, serve, server):
    site.write("workspace/f", "one\ntwo\n")
    site.configure()
    jupyter, edit = serve(), ["workspace__edit", {"path": "f", "old": "two", "new": "2"}]
    process = site.start("run", "a", "prompt=" + plan({"calls": [edit]}, {"run": "true"}))
    [request] = until(lambda: jupyter("GET", "maestro/approvals").json)
    assert request["diff"] == "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
    assert jupyter("POST", f"maestro/approvals/{request['id']}", {"answer": "yes"}).status == 400
    jupyter("POST", f"maestro/approvals/{request['id']}", {"answer": "once"})
    until(lambda: [r for r in jupyter("GET", "maestro/approvals").json if r["tool"] == "workspace.run"])
    process.kill()
    process.wait()
    assert jupyter("GET", "maestro/approvals").json == [] and (site.workspace / "f").read_text() == "one\n2\n"


def test_the_log_is_searched_and_paged_and_batches_are_listed(site, serve, server):
    project, jupyter = site.open(), serve()
    run_batch(project, [plan({"run": f"echo 'Row \"{n}\" 50%'"}) for n in range(30)])
    project.workspace().write("big", "x" * 100_000 + " needle")
    [found] = jupyter("GET", "maestro/log?search=granted+ROW+%227%22+50%25").json
    assert found["arguments"]["command"] == "echo 'Row \"7\" 50%'"
    assert [event["arguments"]["path"] for event in jupyter("GET", "maestro/log?search=needle").json] == ["big"]
    ids = []
    while page := jupyter("GET", f"maestro/log?before={ids[-1] if ids else 0}").json:
        ids += [event["id"] for event in page]
    assert ids == [event["id"] for event in project.log()][::-1]
    assert jupyter("GET", "maestro/batches").json[0]["completed"] == 30
    assert [run["row"] for run in jupyter("GET", "maestro/batches/b/runs?row=28").json] == [28, 29]
