"""First steps: the demo, a new project, and a check of the machine."""

import os
import shlex
import sys
from pathlib import Path

import click

from ..errors import InputError
from .base import maestro
from .datalab import describe_export
from .session import Session, plain

_MARKS = {"ok": "green", "warn": "yellow", "fail": "red"}


@maestro.command()
@click.argument("folder", type=Path, default=".")
def init(session: Session, folder: Path) -> None:
    """Write a commented project, for a provider's key in the environment or for Ollama."""
    from ..scaffold import init as write_project

    folder = (session.start / folder).expanduser().resolve()
    choice = write_project(folder)
    lines = [f"Wrote {folder / 'maestro.toml'}, set up for {choice.model} at {choice.base_url}."]
    lines += [choice.advice] if choice.advice else []
    lines += ["", "Next:", *([f"  cd {shlex.quote(str(folder))}"] if folder != Path.cwd() else []), "  maestro doctor"]
    lines.append("  maestro batch run tasks.jsonl --agent coder --name first --allow 'workspace.*'")
    session.show({"project": str(folder), **vars(choice)}, lines)


@maestro.command()
def doctor(session: Session) -> int:
    """Say what works here, and how to mend the rest."""
    from ..doctor import examine

    findings = list(examine(session.start))
    healthy = all(finding.state != "fail" for finding in findings)
    session.show({"ok": healthy, "checks": findings}, "")
    width = max(len(finding.name) for finding in findings)
    for finding in () if session.as_json else findings:
        mark = click.style(f"{finding.state:4}", fg=_MARKS[finding.state], bold=True)
        click.echo(f"{mark}  " + plain(f"{finding.name:{width}}  {finding.detail}"))
        if finding.fix:
            click.echo(plain(f"{'':{width + 8}}{finding.fix}"))
    return int(not healthy)


@maestro.command()
@click.argument("folder", type=Path, default="maestro-demo")
def demo(session: Session, folder: Path) -> int:
    """Replay a recorded model in live sandboxes, score it and export it. Needs no key and no Docker."""
    from ..demo import BATCH, RECORDED_FROM, prepare
    from ..progress import summary

    folder = session.start / folder
    with prepare(folder) as project:
        session.tell(f"This is a replay: the model's turns were recorded from {RECORDED_FROM}.", bold=True)
        session.tell("Its tool calls and the hidden tests run now, each row in a clean sandbox.")
        if project.claims():
            session.tell(
                "This machine cannot confine commands, so the recording's fixed ones run unconfined.", fg="yellow"
            )
        batch = project.run_batch(folder / "tasks.jsonl", agent="coder", name=BATCH, allow="workspace.*", check=False)
        lines = [""]
        for run in batch.runs():
            task = run.input["task"].removeprefix("It defines a function ")
            lines.append(f"  {'pass' if run.success else 'FAIL'}  {run.turns} turns  {task}")
        status = batch.status()
        reports = [batch.export(folder / "raw.jsonl"), batch.export(folder / "train.jsonl", "sharegpt", success=True)]
    lines += ["", summary(status), *(line for report in reports for line in describe_export(report))]
    lines += [
        "",
        f"See what happened:   maestro -C {shlex.quote(str(folder))} log",
        "Use a real model:    maestro init my-project",
    ]
    session.show({**vars(status), "exports": reports}, lines)
    return int(status.completed != status.total)


@maestro.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def lab(session: Session, arguments: tuple[str, ...]) -> None:
    """Open JupyterLab on the project. Other arguments are passed on to it."""
    if session.in_notebook:
        raise InputError("Run `maestro lab` in a terminal.")
    os.chdir(session.project.folder)
    os.execv(sys.executable, [sys.executable, "-P", "-m", "jupyterlab", *arguments])
