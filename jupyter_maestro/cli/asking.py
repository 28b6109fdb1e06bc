"""Show a request for approval, and take a typed answer."""

import contextlib
from typing import TYPE_CHECKING

from ..errors import InputError

if TYPE_CHECKING:
    from ..policy.approvals import Request
    from .session import Session

QUESTION = "Approve? [y] once, [a] for the rest of the run, or [n] and a reason: "


def describe(request: "Request") -> str:
    lines = [f"{request.id}: {request.tool} on {request.backend}, for run {request.run_id}"]
    for name, value in request.arguments.items():
        if not (request.diff and name in ("content", "old", "new")):
            lines.append(f"  {name}: " + str(value).replace("\n", "\n  | "))
    lines += [f"  {line}" for line in request.diff.split("\n")[2:-1]]
    return "\n".join([*lines, f"  {request.warning}"] if request.warning else lines)


def elsewhere(request: "Request") -> str:
    return f"Answer with `maestro approvals approve {request.id}` or `maestro approvals deny {request.id}`."


def apply_answer(session: "Session", request: "Request", answer: str) -> None:
    word, _, rest = answer.strip().partition(" ")
    with contextlib.suppress(InputError):  # answered elsewhere meanwhile
        if not rest and word.lower() in ("y", "yes", "a"):
            session.project.approve(request.id, for_run=word.lower() == "a")
        else:
            session.project.deny(request.id, rest if word.lower().rstrip(",:") in ("n", "no") else answer.strip())
