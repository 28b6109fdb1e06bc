"""Run an agent once, in its backend's own workspace, with someone watching."""

from collections.abc import Callable

from ..backends.places import Workspaces
from ..jsontext import Json
from ..policy.approvals import Request
from ..policy.secrets import StreamRedactor
from ..store.events import Message
from ..store.journal import RunJournal
from .agent import ReadyAgent
from .run import AgentRun, Surroundings
from .runtime import Runtime


async def run_once(
    runtime: Runtime,
    agent: ReadyAgent,
    inputs: Json,
    on_text: Callable[[str], None] | None,
    on_message: Callable[[Message], None] | None,
    on_request: Callable[[Request], None] | None,
) -> str:
    """Gives the run's id."""
    stream = StreamRedactor(runtime.redactor())

    def show_text(text: str, last: bool = False) -> None:
        if on_text and (safe := stream.feed(text, last)):
            on_text(safe)

    def show_message(message: Message) -> None:
        show_text("", last=True)
        if on_message:
            on_message(message)

    # Guests of its own, so that ending the agent's processes spares the user's.
    place, journal = Workspaces(), RunJournal(runtime.database, runtime.scrub)
    around = Surroundings(
        journal=journal,
        place=place,
        terms=runtime.terms,
        ask=lambda request: runtime.approvals.ask(request, on_request),
        on_text=show_text if on_text else None,
        on_message=show_message,
    )
    try:
        backends = await agent.choose_backends(runtime)
        run = AgentRun(runtime, agent, inputs, inputs, around)
        for backend in backends:  # a sandbox that cannot start shows before a model is paid
            await (await runtime.gate.sandbox(agent.terms, place, backend)).connect()
        await run.perform()
    finally:
        await place.close()
    return journal.run
