"""The Chat Completions format: requests, replies, streamed pieces and errors."""

import contextlib
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from ..errors import ModelError
from ..jsontext import Json, dump, parse
from ..store.events import Message, ToolCall
from .base import Fatal, OutOfRoom, Passing, Reply, Usage

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_ABSURD_TOKENS = 100_000_000
_KEY_REFUSED = re.compile(
    r"api[ _]key (is )?(not valid|invalid|expired)|(invalid|incorrect)[ _]api[ _]key", re.IGNORECASE
)
_CONTEXT_FULL = re.compile(
    r"context[_ ](length|size|window)|prompt is too long|input is too long|maximum (allowed|prompt|model) length"
    r"|exceeds the maximum number of tokens|too many (input )?tokens.{0,40}(context|model)|max_model_len",
    re.IGNORECASE,
)
_QUOTA_SPENT = re.compile(
    r"insufficient[_ ](quota|balance|credits?|funds)|credit[_ ]balance|(spend|usage)_limit_exceeded"
    r"|exceeded your current quota|billing_hard_limit|quota (is |has been )?(spent|exhausted|used up)",
    re.IGNORECASE,
)


def arguments_of(call: ToolCall) -> Json:
    """Raises ValueError unless the model sent one JSON object. Sending nothing counts as an empty one."""
    arguments = parse(call["function"]["arguments"].strip() or "{}")
    if not isinstance(arguments, dict):
        raise ValueError("they are not an object")
    return arguments


def _sendable(call: ToolCall, extra: Json) -> Json:
    # Servers refuse a history that holds broken arguments. The tool's answer says what they were.
    try:
        arguments = call["function"]["arguments"] if arguments_of(call) else "{}"
    except ValueError:
        arguments = "{}"
    return {**call, **extra, "function": {"name": call["function"]["name"] or "unnamed", "arguments": arguments}}


def to_wire(message: Message) -> Json:
    wire: Json = {"role": message["role"], "content": message["content"]}
    echo = message.get("echo", {})
    if calls := message.get("tool_calls"):
        wire["content"] = message["content"] or None
        wire["tool_calls"] = [_sendable(call, echo.get("calls", {}).get(call["id"], {})) for call in calls]
    if "tool_call_id" in message:
        wire["tool_call_id"] = message["tool_call_id"]
    if "reasoning" in message and "reasoning_field" in echo:  # only to a server that uses this field itself
        wire[echo["reasoning_field"]] = message["reasoning"]
    return wire


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return str(content or "")


class Assembly:
    """Builds a reply from a stream's pieces. A reply that is not streamed is one piece."""

    def __init__(self, turn: int) -> None:
        self._turn = turn
        self._content: list[str] = []
        self._reasoning: list[str] = []
        self._echo: Json = {}
        self._calls: list[Json] = []
        self._by_index: dict[object, Json] = {}
        self._usage: Usage | None = None
        self.finish_reason = ""

    def add(self, piece: Json) -> str:
        """Take a piece, and give its new text."""
        if (usage := piece.get("usage")) and 0 < (usage.get("prompt_tokens") or 0) < _ABSURD_TOKENS:
            prompt, completion = int(usage["prompt_tokens"]), int(usage.get("completion_tokens") or 0)
            details = usage.get("prompt_tokens_details") or {}
            cached = int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0)
            # Some servers count reasoning tokens in the total alone.
            output = max(completion, int(usage.get("total_tokens") or 0) - prompt, 0)
            self._usage = Usage(prompt, min(output, _ABSURD_TOKENS), max(0, min(cached, prompt)))
        for choice in (piece.get("choices") or [])[:1]:
            self.finish_reason = str(choice.get("finish_reason") or self.finish_reason)
            if choice.get("error") or self.finish_reason in ("error", "abort", "insufficient_system_resource"):
                raise Passing(f"the server broke off its reply ({self.finish_reason or 'error'})", maybe_billed=True)
            if not choice.keys() & {"message", "delta"} and not self._content:
                continue
            whole = choice.get("message")
            part = whole or choice.get("delta") or {}
            if field := next((name for name in _REASONING_FIELDS if part.get(name)), None):
                self._reasoning.append(_text(part[field]))
                self._echo["reasoning_field"] = field
            for call in part.get("tool_calls") or ():
                self._add_call(call, bool(whole))
            self._content.append(_text(part.get("content") or part.get("refusal")))
            return self._content[-1]
        return ""

    def _add_call(self, piece: Json, whole: bool) -> None:
        function = piece.get("function") or {}
        call = self._by_index.get(piece.get("index"))
        # Some servers give every call the index 0, and tell them apart by id.
        if whole or not call or (function.get("name") and call["name"] and piece.get("id") != call["id"]):
            call = self._by_index[piece.get("index")] = {"id": None, "name": "", "arguments": []}
            self._calls.append(call)
        call["id"] = call["id"] or piece.get("id")
        call["name"] = call["name"] or str(function.get("name") or "")
        if (arguments := function.get("arguments")) is not None:
            call["arguments"].append(arguments if isinstance(arguments, str) else dump(arguments).decode())
        if "extra_content" in piece:
            call["extra_content"] = piece["extra_content"]

    def reply(self) -> Reply:
        if not self._content:
            raise ValueError("it has no choices")
        message: Message = {"role": "assistant", "content": "".join(self._content)}
        if self._reasoning:
            message["reasoning"] = "".join(self._reasoning)
        for position, call in enumerate(self._calls):
            call_id = str(call["id"] or f"call_{self._turn}_{position}")
            message.setdefault("tool_calls", []).append(
                {
                    "id": call_id,
                    "type": "function",
                    "function": {"name": call["name"], "arguments": "".join(call["arguments"])},
                }
            )
            if "extra_content" in call:
                self._echo.setdefault("calls", {})[call_id] = {"extra_content": call["extra_content"]}
        if self._echo:
            message["echo"] = self._echo
        return Reply(message, self._usage, self.finish_reason)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def failure(status: int, body: str, headers: Mapping[str, str]) -> ModelError:
    """The error for a refusal. `body` must be free of secrets already, since it is cut here."""
    detail = body
    with contextlib.suppress(ValueError, LookupError, TypeError):
        error = parse(body)["error"]
        detail = error if isinstance(error, str) else str(error["message"])
    message = f"HTTP {status}: {' '.join(detail.split())[:500]}"
    # Google words a limit for one minute like a spent quota, and says when to retry.
    if status == 402 or (status < 500 and _QUOTA_SPENT.search(body) and "retry in" not in body.lower()):
        return Fatal(f"its quota is spent. {message}")
    if status == 401 or (status in (400, 403) and _KEY_REFUSED.search(body)):
        return Fatal(f"it refused the API key. {message}")
    if status == 404 or 300 <= status < 400:
        return Fatal(f"check its base_url and model. {message}")
    if status in (400, 413, 422, 500) and _CONTEXT_FULL.search(body):
        asked, room = (re.search(p, body) for p in (r"too large: (\d+)|(\d+) in the completion", r"length is (\d+)"))
        if asked and room and int(asked[1] or asked[2]) >= int(room[1]):
            return Fatal(f"max_tokens leaves no room for any prompt. {message}")
        return OutOfRoom(f"the context is full. {message}")
    if status in (408, 409, 425, 429) or status >= 500:
        return Passing(message, _retry_after(headers))
    return ModelError(message)
