"""The gate: validate, decide, get approval, commit the intent, run, and record the outcome."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from ..backends.base import Backend
from ..backends.connection import GuestLost
from ..backends.places import Place
from ..backends.registry import Backends
from ..backends.sandbox import Sandbox
from ..config.load import Config, pick
from ..errors import MaestroError, PolicyError
from ..jsontext import Json
from ..policy.approvals import Answer, Request, whoami
from ..policy.rules import Decision
from ..policy.secrets import Redactor
from ..store.events import Actor, Approval, Outcome
from ..store.journal import Journal, new_id
from .base import Context, Tool
from .catalog import validate
from .terms import Terms

PERSON_OUTPUT_SIZE = 1_000_000
LONGEST_RECORDED_ARGUMENT, LONGEST_RECORDED_OUTPUT = 1_000_000, 4000


@dataclass
class Caller:
    actor: Actor
    journal: Journal
    place: Place
    terms: Callable[[], Terms]
    backend: str | None = None  # for the tools that name none of their own
    grants: set[str] = field(default_factory=set)
    ask: Callable[[Request], Awaitable[Answer]] | None = None
    output_size: int = PERSON_OUTPUT_SIZE
    user: str = field(default_factory=whoami)


class Gate:
    def __init__(self, backends: Backends, redactor: Callable[[Config], Redactor]) -> None:
        self._backends, self._redactor = backends, redactor

    async def backend_for(self, config: Config, tool: str, fallback: str | None) -> str:
        override = config.tools.get(tool)
        return (override and override.backend) or fallback or await self._backends.default(config)

    def decide(self, terms: Terms, call: Tool, backend: str) -> tuple[Tool, Decision]:
        pick("backend", backend, terms.config.backends)
        try:
            return terms.judge(call, str(terms.spec(backend).folder))
        except PolicyError as error:
            return call, Decision("deny", str(error).rstrip("."))

    async def check(self, terms: Terms, tool: type[Tool], arguments: Json, backend: str | None) -> Decision:
        """The decision alone. Arguments that have no bearing on it may be left out."""
        backend = backend or await self.backend_for(terms.config, tool.name, None)
        if not arguments:
            return terms.policy.decide(tool.name, tool.kind)
        required = [name for name, about in tool.model_fields.items() if about.is_required()]
        fillers = dict.fromkeys(set(required) - {"command", *tool.paths}, "-")
        return self.decide(terms, validate(tool, fillers | arguments), backend)[1]

    def backend(self, terms: Terms, name: str) -> Backend:
        return self._backends.get(terms.config, name)

    async def sandbox(self, terms: Terms, place: Place, backend: str, write_all: bool = False) -> Sandbox:
        """For the files that a run is given and leaves behind. No command goes this way."""
        spec = replace(terms.spec(backend), write_paths=(".",)) if write_all else terms.spec(backend)
        return await place.sandbox(self.backend(terms, backend), spec)

    async def call(self, caller: Caller, call: Tool, backend: str | None = None) -> Json:
        terms, journal = caller.terms(), caller.journal
        backend = backend or await self.backend_for(terms.config, call.name, caller.backend)
        call, decision = self.decide(terms, call, backend)
        confined = True
        if decision.decision != "deny" and call.kind == "shell":
            confinement = await self._backends.confinement(terms.config, backend)
            confined = confinement.confined
            decision = Decision("deny", confinement.refusal) if confinement.refusal else decision
        if decision.decision == "ask":
            decision = await self._approve(caller, call, backend, decision, confined)
            if (now := caller.terms()) is not terms:  # the policy changed during the wait
                terms, (call, again) = now, self.decide(now, call, backend)
                decision = again if again.decision == "deny" else decision
        allowed, call_id = decision.decision == "allow", new_id()
        journal.note(
            {
                "type": "call",
                "call": call_id,
                "tool": call.name,
                "arguments": _recorded(call),
                "backend": backend,
                "remote": terms.config.backends[backend].type != "local",
                "actor": caller.actor,
                "by": caller.user,
                "decision": "allow" if allowed else "deny",
                "reason": decision.reason,
            }
        )
        if allowed and not confined:
            journal.update(effects=True)
        await journal.commit()
        if not allowed:
            raise PolicyError(self._redactor(terms.config).scrub(f"Refused: {decision.reason.rstrip('.')}."))
        return await self._run(caller, terms, call, call_id, backend)

    async def _approve(self, caller: Caller, call: Tool, backend: str, asked: Decision, confined: bool) -> Decision:
        if caller.actor != "agent":
            return Decision("allow", "a person's own action" if caller.actor == "person" else "the agent's scorer")
        if asked.grantable and call.name in caller.grants:
            return Decision("allow", "granted")
        if not caller.ask:
            return Decision("deny", f"it needs approval, and nobody can be asked in this run ({asked.reason})")
        terms = caller.terms()
        redactor = self._redactor(terms.config)
        diff = await call.preview(Context(await self.sandbox(terms, caller.place, backend), redactor, 0))
        request = Request(
            id=new_id()[-8:],
            run_id=caller.journal.run,
            tool=call.name,
            backend=backend,
            arguments=redactor.scrub(call.model_dump(exclude_unset=True)),
            diff=diff,
            warning=_warning(terms, confined) if call.kind == "shell" else "",
            expires=time.time() + terms.policy.approval_timeout,
        )

        def note(state: str, by: str | None = None) -> None:
            caller.journal.note(
                Approval(type="approval", approval=request.id, tool=call.name, backend=backend, state=state, by=by)
            )

        note("asked")
        await caller.journal.commit()
        answer = await caller.ask(request)
        note(answer.choice, answer.by)
        if answer.choice == "unanswered":
            return Decision("deny", f"nobody approved it within {terms.policy.approval_timeout:g} seconds")
        if answer.choice == "denied":
            return Decision("deny", f"denied by {answer.by}" + (f": {answer.reason}" if answer.reason else ""))
        if answer.choice == "run":
            caller.grants.add(call.name)
        return Decision("allow", f"approved by {answer.by}")

    async def _run(self, caller: Caller, terms: Terms, call: Tool, call_id: str, backend: str) -> Json:
        started, redactor = time.monotonic(), self._redactor(terms.config)
        context = Context(await self.sandbox(terms, caller.place, backend), redactor, caller.output_size)
        outcome: Literal["ok", "failed", "refused", "interrupted", "unknown"] = "unknown"
        summary: Json = {}
        try:
            await context.sandbox.connect()
            result = redactor.scrub(await call.perform(context))
            outcome = "unknown" if result.pop("lost", False) else "ok"
            summary = _summary(result, with_output=caller.actor == "person")
            return result | {"ran_as": context.sandbox.account}
        except asyncio.CancelledError:
            outcome = "interrupted"
            raise
        except MaestroError as error:
            if not isinstance(error, GuestLost):
                outcome = "refused" if isinstance(error, PolicyError) else "failed"
            summary = {"error": redactor.scrub(str(error))}
            raise type(error)(summary["error"]) from None
        finally:
            caller.journal.note(
                Outcome(
                    type="outcome",
                    call=call_id,
                    tool=call.name,
                    backend=backend,
                    outcome=outcome,
                    ran_as=context.sandbox.account,
                    bytes_sent=context.sent,
                    bytes_received=context.received,
                    seconds=round(time.monotonic() - started, 4),
                    result=summary,
                )
            )
            if caller.actor == "person":  # a run commits it with its next step
                await caller.journal.commit()


def _warning(terms: Terms, confined: bool) -> str:
    if not confined:
        return "The command runs unconfined: it can do all that your account can."
    paths = ["the whole workspace" if path == "." else f"{path}/" for path in terms.policy.write_paths]
    return f"The command can write to {', '.join(paths)}." if paths else "The workspace is read-only."


def _recorded(call: Tool) -> Json:
    arguments = call.model_dump(exclude_unset=True)
    for name, value in arguments.items():
        if isinstance(value, bytes) or (isinstance(value, str) and len(value) > LONGEST_RECORDED_ARGUMENT):
            data = value if isinstance(value, bytes) else value.encode(errors="replace")
            arguments[name] = {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    return arguments


def _summary(result: Json, with_output: bool) -> Json:
    """A result's small facts. What a model was shown is in its message, and is not stored twice."""
    summary = {key: value for key, value in result.items() if isinstance(value, int) or key == "note"}
    if with_output:
        summary |= {key: result[key][:LONGEST_RECORDED_OUTPUT] for key in ("stdout", "stderr") if key in result}
    return summary
