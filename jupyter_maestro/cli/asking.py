"""Show a request for approval, and on a terminal take the answer."""

import contextlib
import select
import sys
from typing import TYPE_CHECKING

import click

from ..errors import InputError
from .base import Session, tell

if TYPE_CHECKING:
    from ..policy.approvals import Request


def describe(request: "Request") -> str:
    lines = [f"{request.id}: {request.tool} on {request.backend}, for run {request.run_id}"]
    for name, value in request.arguments.items():
        lines.append(f"  {name}: " + str(value).replace("\n", "\n  | "))
    return "\n".join([*lines, f"  {request.warning}"] if request.warning else lines)


def ask(session: Session, request: "Request", inline: bool = True) -> None:
    tell(f"Approval needed for {describe(request)}", fg="yellow")
    if not (inline and session.interactive):
        tell(f"Answer with `maestro approvals approve {request.id}` or `maestro approvals deny {request.id}`.")
        return
    import termios

    project = session.project
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the question does not answer it
    click.echo("Approve? [y] once, [a] for the rest of the run, or [n] and a reason: ", nl=False, err=True)
    while not select.select([sys.stdin], [], [], 0.2)[0]:
        if all(waiting.id != request.id for waiting in project.approvals()):
            tell("answered elsewhere, or expired")
            return
    answer = sys.stdin.readline().strip()
    with contextlib.suppress(InputError):  # answered elsewhere at the same moment
        if answer.lower() in ("y", "yes", "a"):
            project.approve(request.id, for_run=answer.lower() == "a")
        else:
            word, _, rest = answer.partition(" ")
            project.deny(request.id, rest if word.lower().rstrip(",:") in ("n", "no") else answer)
