"""Bring a file of trajectories into the store as a batch. It arrives whole or not at all."""

import asyncio
from pathlib import Path

from ..agents.runtime import Runtime
from ..bridge import wait
from ..errors import InputError
from ..jsontext import digest, dump
from ..policy.approvals import whoami
from ..store.events import RunEnded
from ..store.journal import RunJournal, Slot
from . import foreign
from .batch import record
from .datasets import read_rows
from .plan import Options

CHUNK = 200


def _journal(runtime: Runtime, slot: Slot, run: foreign.Foreign, source: str) -> tuple[RunJournal, RunEnded]:
    journal, facts = RunJournal(runtime.database, runtime.scrub, slot), run.facts
    prompt = next((message["content"] for message in run.messages if message["role"] == "user"), "")
    who = str(facts.get("agent") or "imported"), str(facts.get("model") or "unknown")
    journal.start_plain(*who, prompt, run.input, dump(runtime.scrub(run.tools)), bool(facts.get("replay")))
    journal.note({"type": "imported", "source": source, "messages": run.messages})
    if facts.get("review") in ("approved", "rejected"):
        journal.note({"type": "review", "verdict": facts["review"], "note": f"as in {source}", "by": whoami()})
        journal.update(review=facts["review"])
    replies = [message["content"] for message in run.messages if message["role"] == "assistant"]
    journal.turns = len(replies)
    journal.cost = facts["cost"] if isinstance(facts.get("cost"), float) else None
    output = next(filter(None, reversed(replies)), "")
    reason = str(facts.get("reason") or "")
    return journal, RunEnded(
        type="run_ended", status=run.status, reason=reason, output=output, reward=run.reward, success=run.success
    )


async def _commit(chunk: list[tuple[RunJournal, RunEnded]]) -> None:
    await asyncio.gather(*(journal.finish(end) for journal, end in chunk))


def import_file(
    runtime: Runtime, path: Path, name: str, messages: str | None, reward: str | None, encoding: str | None
) -> None:
    batches = runtime.batches
    Options.of({"name": name})
    runtime.redactor()
    with batches.owning(name):
        if earlier := batches.find(name):
            if earlier.state != "running" or "imported" not in earlier.definition:
                raise InputError(f"There is a batch named {name!r} already. Choose another name, or delete it.")
            wait(batches.delete(earlier.id))  # an import that was killed
        batch = wait(batches.begin(name, {"imported": path.name}, {}, 0, 1, {}))
        places: dict[str, tuple[int, int]] = {}  # for each group, its row and how many rollouts it has
        chunk: list[tuple[RunJournal, RunEnded]] = []
        try:
            for where, line in read_rows(path, set(), encoding):
                try:
                    run = foreign.read(line, messages, reward)
                except ValueError as error:
                    raise InputError(f"{where}: {error}.") from None
                row, rollout = places.get(group := digest(run.group)[:32], (len(places), 0))
                places[group] = row, rollout + 1
                chunk.append(_journal(runtime, Slot(batch.id, row, rollout, group), run, path.name))
                if len(chunk) == CHUNK:
                    wait(_commit(chunk))
                    chunk = []
            if not places:
                raise InputError(f"{path} has no trajectories.")
            wait(_commit(chunk))
        except BaseException:
            wait(batches.delete(batch.id))
            raise
        wait(batches.end(batch.id, "done", ""))
        wait(record(runtime, name, "imported", file=path.name, runs=sum(count for _, count in places.values())))
