"""Call a tool, run an agent, and read the log."""

import functools
import json
import sys
import time
from typing import TYPE_CHECKING, Any

import click

from .asking import ask
from .base import Session, allow_option, backend_option, key_values, maestro, model_option, pairs, plain, tell

if TYPE_CHECKING:
    from ..store.events import Message

EVENTS_SHOWN = 50


def _passed_on(text: str, err: bool = False) -> None:
    """Exact in a pipe, and harmless on a terminal."""
    click.echo(plain(text) if (sys.stderr if err else sys.stdout).isatty() else text, nl=False, err=err, color=True)


@maestro.command()
@click.argument("tool")
@key_values
@backend_option
def call(session: Session, tool: str, words: tuple[str, ...], backend: str | None) -> None:
    """Call a tool yourself, as in: call workspace.run command=ls"""
    from ..tools import catalog

    arguments = pairs(words)
    validated = catalog.validate(catalog.find(tool), arguments)
    result = session.project.call(tool, backend, **arguments)
    if session.as_json or not result.keys() & {"stdout", "content"}:
        session.show(result, validated.show(result))
    elif "content" in result:
        _passed_on(result["content"])
        if result["truncated"]:
            tell("\n[cut: set offset to read on]", dim=True)
    else:
        _passed_on(result["stdout"])
        _passed_on(result["stderr"], err=True)
        note = f"{result['note']}; " if "note" in result else ""
        tell(f"[{note}exit code {result['exit_code']}, ran as {result['ran_as']}]", dim=True)


def _clipped(text: str, size: int) -> str:
    return text if len(text) <= size else text[: size - 1] + "…"


def _narrate(message: "Message") -> None:
    if message["role"] == "assistant":
        if message["content"]:
            tell("")
        for tool_call in message.get("tool_calls", ()):
            tell(_clipped("> {name} {arguments}".format(**tool_call["function"]), 300), fg="cyan")
    elif message["role"] == "tool":
        tell("  " + _clipped(message["content"], 600).replace("\n", "\n  "), dim=True)


@maestro.command()
@click.argument("agent")
@key_values
@backend_option
@model_option
@allow_option
def run(session: Session, agent: str, words: tuple[str, ...], **choices: Any) -> int:
    """Run an agent once, in its backend's workspace, as in: run coder prompt='Add tests'"""
    from ..progress import money

    live = sys.stderr.isatty()
    result = session.project.run(
        agent,
        pairs(words),
        on_text=(lambda text: click.echo(plain(text), nl=False, err=True)) if live else None,
        on_message=_narrate if live else None,
        on_request=functools.partial(ask, session),
        **choices,
    )
    session.show(result, "" if live and sys.stdout.isatty() else result.output)
    facts = [result.status + (f" ({result.reason})" if result.reason else ""), f"{result.turns} turn(s)"]
    facts += [money(result.cost), *([f"reward {result.reward:g}"] if result.reward is not None else [])]
    tell(f"Run {result.run_id}{' (replay)' if result.replay else ''}: {', '.join(facts)}", bold=True)
    return int(result.status == "error")


def _gist(event: dict[str, Any]) -> str:
    match event:
        case {"type": "message", "message": message}:
            calls = ", ".join(call["function"]["name"] for call in message.get("tool_calls", ()))
            return f"{message['role']}: {message['content']}" + (f" [{calls}]" if calls else "")
        case {"type": "call"}:
            unknown = ", outcome unknown" if "outcome" in event else ""
            verdict = f"{event['decision']}: {event['reason']}{unknown}"
            return f"{event['tool']} on {event['backend']} ({verdict}) {json.dumps(event['arguments'])}"
        case {"type": "outcome"}:
            return f"{event['outcome']} on {event['backend']} as {event['ran_as']} {json.dumps(event['result'])}"
        case {"type": "artifacts" | "replaced"}:
            return ", ".join(file["path"] for file in event["files"]) or "no files"
    hidden = ("id", "run_id", "time", "type", "tools")
    return " ".join(f"{key}={value}" for key, value in event.items() if key not in hidden and value not in ("", None))


@maestro.command()
@click.option("--run", "run_id", metavar="ID", help="Only this run's events.")
@click.option("--last", type=click.IntRange(0), metavar="N", help=f"The last N.  [default: {EVENTS_SHOWN}, or all]")
def log(session: Session, run_id: str | None, last: int | None) -> None:
    """Show the audit log. With --run or --json, all events are listed."""
    if last is None and not run_id and not session.as_json:
        last = EVENTS_SHOWN
    events = session.project.log(run_id, last)
    if session.as_json:
        separator = "["
        for event in events:
            sys.stdout.write(separator + json.dumps(event))
            separator = ",\n"
        click.echo("[]" if separator == "[" else "]")
        return
    for event in events:
        when = time.strftime("%m-%d %H:%M:%S", time.localtime(event["time"]))
        where = "" if run_id else f"{event['run_id'] or '-':21} "
        click.echo(plain(f"{when} {where}{event['type']:13} {_clipped(' '.join(_gist(event).split()), 200)}"))


@maestro.command()
@click.argument("run_id", metavar="RUN")
@click.option("--out", type=click.Path(file_okay=False), metavar="DIR", help="Write the files to this folder.")
def artifacts(session: Session, run_id: str, out: str | None) -> None:
    """List or save the files that a batch's run made."""
    from pathlib import Path

    from ..datalab.export import write_artifacts

    trajectory = session.project.trajectory(run_id)
    if out:
        write_artifacts(session.project.runtime, trajectory, Path(out))
    session.show(trajectory.artifacts, (f"{file['size']:>12,}  {file['path']}" for file in trajectory.artifacts))
