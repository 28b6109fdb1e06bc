"""The seam that every provider implements."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ..errors import ModelError
from ..jsontext import Json
from ..store.events import Message


@dataclass
class Conversation:
    messages: list[Message]
    tools: list[Json]
    params: Json
    # Which run this is, for a provider that plays a recording.
    input: Json
    row: int | None = None
    rollout: int = 0
    on_text: Callable[[str], None] | None = None


@dataclass(frozen=True)
class Usage:
    input: int  # including the cached tokens
    output: int
    cached: int = 0


@dataclass(frozen=True)
class Reply:
    message: Message
    usage: Usage | None
    finish_reason: str


class Passing(ModelError):
    """A failure that is worth another try."""

    def __init__(self, message: str, retry_after: float | None = None, maybe_billed: bool = False) -> None:
        super().__init__(message)
        self.retry_after, self.maybe_billed = retry_after, maybe_billed


class Fatal(ModelError):
    """Every other request would fail in the same way."""


class OutOfRoom(ModelError):
    """The model cannot take another turn: its context is full, or its recording has ended."""


class Provider(Protocol):
    async def reply(self, conversation: Conversation) -> Reply:
        """Make one attempt."""

    async def close(self) -> None: ...
