"""A trajectory as LLaMA-Factory's dialect of ShareGPT."""

import json
import re

from ..jsontext import Json, dump
from ..models.openai_wire import arguments_of
from ..store.events import Message
from ..store.trajectory import Trajectory

# The converter's own way of joining the results of parallel calls.
BETWEEN_RESULTS = "\n</tool_response>\n<tool_response>\n"
_TAGS = re.compile(r"<(?=/?(tool_call|think)>)")
DATASET_INFO = {
    "formatting": "sharegpt",
    "columns": {"messages": "conversations", "system": "system", "tools": "tools"},
}


class CannotHold(Exception):
    """The format has no faithful form for this run."""


def _assistant(message: Message, keep_reasoning: bool) -> Json:
    reasoning = message.get("reasoning") if keep_reasoning else None
    text = (f"<think>\n{reasoning}\n</think>\n\n" if reasoning else "") + message["content"]
    if not (calls := message.get("tool_calls")):
        return {"from": "gpt", "value": text}
    try:
        objects = [{"name": call["function"]["name"], "arguments": arguments_of(call)} for call in calls]
        for call in calls:  # NaN, infinity and half of a surrogate pair would not come back the same
            json.dumps(
                json.loads(call["function"]["arguments"].strip() or "0"), allow_nan=False, ensure_ascii=False
            ).encode()
    except ValueError:
        raise CannotHold("a tool call's arguments are not a JSON object") from None
    if re.search(r"</?tool_call>", text):
        raise CannotHold("the text beside a tool call holds a <tool_call> tag")
    # The reader looks for tags before it parses. As JSON escapes they reach it unseen, and come out the same.
    value = _TAGS.sub(r"\\u003c", json.dumps(objects[0] if len(objects) == 1 else objects, ensure_ascii=False))
    return {"from": "function_call", "value": f"{text}<tool_call>{value}</tool_call>" if text else value}


def _observation(results: list[str]) -> Json:
    if len(results) > 1 and any("</tool_response>" in result for result in results):
        raise CannotHold("one of several parallel results holds a </tool_response> tag")
    return {"from": "observation", "value": BETWEEN_RESULTS.join(results)}


def convert(run: Trajectory, keep_reasoning: bool) -> tuple[Json, list[str]]:
    """The line, and what had to be changed for it."""
    system, turns, changes = "", list[Json](), []
    results: list[str] = []
    # Results follow their own turn's calls in order, so ids, which models reuse, play no part.
    for message in run.messages:
        if message["role"] == "tool":
            results.append(message["content"])
            continue
        if results:
            turns.append(_observation(results))
            results = []
        if message["role"] == "system":
            system = message["content"]
        elif message["role"] == "user":
            turns.append({"from": "human", "value": message["content"]})
        else:
            turns.append(_assistant(message, keep_reasoning))
    if results:
        changes.append("the last tool results were dropped, since a conversation must end on the model's turn")
    if not any(turn["value"].strip() for turn in turns[1::2]):
        raise CannotHold("the model never replied")
    line = {
        "conversations": turns,
        "system": system,
        "tools": dump([tool["function"] for tool in run.tools]).decode() if run.tools else "",
        "run_id": run.run_id,
        "reward": run.reward,
        "replay": run.replay,
    }
    return line, changes
