"""Fit a conversation into a token budget. The task and the ending stay, and a call never loses its result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..jsontext import Json, dump
from ..store.events import Message
from ..store.measures import CHARACTERS_IN_A_TOKEN, is_failure, text_of

Count = Callable[[str], int]
FRAMING = 4  # the tokens that a chat template puts around a message
LONGEST_SUMMARY = 300
SUMMARY_HEADING = "\n\nSummary of the earlier steps:\n"


def load_tokenizer(name: str) -> Any:
    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise InputError("A named tokenizer needs transformers: pip install 'transformers>=4.45'") from None
    try:
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"The tokenizer {name!r} cannot be loaded: {str(error).splitlines()[0]}") from None


def counter(tokenizer: str | None) -> Count:
    if tokenizer:
        loaded = load_tokenizer(tokenizer)
        return lambda text: len(loaded.encode(text, add_special_tokens=False, verbose=False))
    # By bytes, since other scripts take more tokens for each character than English does.
    return lambda text: -(-len(text.encode(errors="replace")) // CHARACTERS_IN_A_TOKEN)


@dataclass(frozen=True)
class Step:
    """One turn of the model's, with the results or the user's words that follow it."""

    start: int
    messages: list[Message]
    tokens: int

    @property
    def importance(self) -> int:
        """A failed call goes first, then other calls, then what was said with the user."""
        if any(message["role"] == "user" for message in self.messages):
            return 2
        return 0 if any(map(is_failure, self.messages)) else 1


class Conversation:
    def __init__(self, messages: list[Message], tools: list[Json], count: Count) -> None:
        self._count, self._messages = count, messages
        sizes = [FRAMING + count(text_of(message)) for message in messages]
        asked = next((n for n, message in enumerate(messages) if message["role"] == "user"), -1)  # after any greeting
        starts = [n for n, message in enumerate(messages) if message["role"] == "assistant" and n > asked]
        self._task_ends = starts[0] if starts else len(messages)
        # Up to the last turn, which is the ending.
        self.steps = [Step(a, messages[a:b], sum(sizes[a:b])) for a, b in zip(starts, starts[1:], strict=False)]  # noqa: RUF007
        self.tokens = sum(sizes) + (count(dump(tools).decode()) if tools else 0)

    def _enough(self, steps: list[Step], budget: int) -> list[Step] | None:
        excess, taken = self.tokens - budget, []
        for step in steps:
            if excess <= 0:
                break
            taken.append(step)
            excess -= step.tokens
        return sorted(taken, key=lambda step: step.start) if excess <= 0 else None

    def to_drop(self, budget: int) -> list[Step] | None:
        """The least important steps whose removal is enough, or None if the task and the ending alone are too long."""
        return self._enough(sorted(self.steps, key=lambda step: step.importance), budget)

    def summary_room(self, budget: int) -> int:
        return min(LONGEST_SUMMARY, budget - self.tokens + sum(step.tokens for step in self.steps), budget // 4)

    def to_summarize(self, budget: int) -> list[Step] | None:
        """The earliest steps, so that their summary can stand after the task."""
        room = self.summary_room(budget)
        return (
            self._enough(self.steps, budget - room) if room > self._count(SUMMARY_HEADING) and self._task_ends else None
        )

    def fitted(self, summary: str, budget: int) -> str:
        """The summary, cut if the model wrote more than there is room for."""
        while self._count(SUMMARY_HEADING + summary) >= self.summary_room(budget) and summary:
            summary = summary[: len(summary) * 9 // 10].rpartition(" ")[0]
        return summary

    def without(self, steps: list[Step], summary: str = "") -> list[Message]:
        gone = {step.start + n for step in steps for n in range(len(step.messages))}
        kept = [message for n, message in enumerate(self._messages) if n not in gone]
        if summary:
            task = kept[self._task_ends - 1]
            kept[self._task_ends - 1] = {**task, "content": task["content"] + SUMMARY_HEADING + summary}
        return kept
