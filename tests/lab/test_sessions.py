import json

import nbformat
import pytest
from playwright.sync_api import expect

from ..support.machine import running, unique_sleep, until
from ..support.model_server import plan
from ..support.site import run_batch

PRICE = "price = { input = 1.0, output = 5.0 }"


@pytest.mark.parametrize("kind", [None, "docker"], ids=["local", "docker"])
def test_an_approval_is_given_while_the_cell_blocks(site, serve, server, lab, kind):
    """The notebook is in a project below the server's root, which the panels then follow."""
    site.configure(kind=kind)
    site.write("../maestro.toml", "")
    site.write("workspace/notes.md", "# Notes\nold line\n")
    write = ["workspace__write", {"path": "notes.md", "content": "# Notes\nnew line\n"}]
    prompt = plan({"say": "First the notes.", "calls": [write]}, {"run": "rm notes.md"}, {"say": "I left it."})
    cells = map(
        nbformat.v4.new_code_cell,
        ("%load_ext jupyter_maestro", f"%%maestro agent a\n{prompt}", "%maestro call workspace.tree"),
    )
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    site.write("n.ipynb", json.dumps(nbformat.v4.new_notebook(cells=list(cells), metadata=kernel)))
    lab.open(serve(root=site.folder.parent))
    page, panel = lab.page, lab.page.locator("#maestro-sessions")
    lab.command("docmanager:open", path="project/n.ipynb")
    expect(page.get_by_text("| Idle")).to_be_visible()
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    page.get_by_role("button", name="Review").click()
    expect(panel.get_by_label("Project")).to_have_value("project")
    expect(panel.locator("[data-mark='+']")).to_have_text("+new line")
    lab.shoot(f"approval-{kind}")
    panel.get_by_role("button", name="Approve once").click()
    expect(panel.locator(".jp-Maestro-code")).to_have_text("rm notes.md")
    panel.get_by_label("Reason for denying").fill("keep the notes")
    panel.get_by_role("button", name="Deny").click()
    expect(page.locator(".jp-OutputArea table")).to_contain_text("notes.md")
    expect(page.locator(".jp-OutputArea").nth(1)).to_contain_text("keep the notes")
    assert (site.workspace / "notes.md").read_text() == "# Notes\nnew line\n"
    lab.shoot(f"notebook-{kind}")


def test_a_chat_with_an_attachment_a_stop_and_its_record(site, serve, server, lab):
    site.write("workspace/data.csv", "a,b\n1,2\n")
    project, page, sleep = site.open(kind="docker", model=PRICE), lab.page, unique_sleep()
    run_batch(project, ["one row"], name="nightly")
    lab.open(serve())
    lab.command("maestro:show-workspace")
    lab.menu("data.csv", "Attach to Chat")
    expect(lab.tab).to_contain_text("box:data.csv")
    answer = "It has `2` lines. <img src=x onerror='top.ran=1'>\n```\n2 data.csv\n```"
    lab.tab.get_by_label("Message").fill(
        plan({"run": "wc -l data.csv | tee count.txt"}, {"say": answer}, {"run": sleep})
    )
    page.keyboard.press("Enter")
    lab.tab.get_by_role("button", name="Approve for the run").click()
    expect(lab.tab).to_contain_text("It has 2 lines. <img src=x")
    expect(lab.tab.locator(".jp-Maestro-step")).to_contain_text("box · remote")
    expect(lab.item("count.txt")).to_be_visible()

    lab.tab.get_by_label("Message").fill("Now wait.")
    lab.tab.get_by_role("button", name="Send").click()
    lab.tab.get_by_role("button", name="Approve once").click()
    until(lambda: running(sleep))
    lab.reload()
    lab.command("maestro:show-approvals")
    lab.shoot("chat")
    lab.tab.get_by_role("button", name="Stop").click()
    expect(lab.tab).to_contain_text("it was stopped")
    assert not running(sleep) and not page.evaluate("window.ran")

    lab.tab.get_by_role("button", name="count.txt", exact=True).click()
    expect(page.locator(".jp-FileEditor .cm-content")).to_have_text("2 data.csv")
    panel = page.locator("#maestro-sessions")
    panel.get_by_role("button", name="PLAN").click()
    lab.tab.get_by_role("button", name="Record").first.click()
    expect(lab.tab.locator("tr", has_text="workspace.run wc -l")).to_contain_text("box · remoteallowok")
    expect(lab.tab.locator("tr", has_text="model reply").first).to_contain_text("$0.0002")
    lab.shoot("record")
    panel.get_by_role("button", name="nightly").click()
    panel.get_by_role("button", name="one row").click()
    expect(page.get_by_role("heading", name="one row")).to_be_visible()
    panel.get_by_title("Open the audit log").click()
    lab.shoot("log")
    lab.tab.get_by_label("Search the audit log").fill("approved wc")
    expect(lab.tab.locator("tbody tr")).to_have_count(1)
