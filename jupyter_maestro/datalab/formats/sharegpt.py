"""The two dialects of ShareGPT: LLaMA-Factory's, and the one of the Hermes function-calling data."""

import re

from ...jsontext import Json, dump
from ...store.trajectory import Trajectory
from .common import CannotHold, arguments, note_lost_parts, tagless_json, turns, until_last_reply, with_reasoning
from .parsers import hermes as hermes_calls

# The converter's own way of joining the results of parallel calls.
BETWEEN_RESULTS = "\n</tool_response>\n<tool_response>\n"
DATASET_INFO = {
    "formatting": "sharegpt",
    "columns": {"messages": "conversations", "system": "system", "tools": "tools"},
}


def _about(run: Trajectory) -> Json:
    tools = dump([tool["function"] for tool in run.tools]).decode() if run.tools else ""
    return {"tools": tools, "run_id": run.run_id, "reward": run.reward, "replay": run.replay}


def llama_factory(run: Trajectory, changes: list[str]) -> Json:
    system, said = "", list[tuple[str, str]]()
    note_lost_parts(run.messages, changes)
    for message, results in turns(until_last_reply(run.messages, changes)):
        role, text = message["role"], with_reasoning(message)
        if role == "system" and not said and not system:
            system = text
        elif role == "user" and said and said[-1][0] == "human":
            said[-1] = "human", f"{said[-1][1]}\n\n{text}"
            changes.append("user messages in a row were joined")
        elif calls := message.get("tool_calls"):
            if re.search(r"</?tool_call>", text):
                raise CannotHold("the text beside a tool call holds a <tool_call> tag")
            objects = [{"name": call["function"]["name"], "arguments": arguments(call)} for call in calls]
            value = tagless_json(objects[0] if len(objects) == 1 else objects)
            said.append(("function_call", f"{text}<tool_call>{value}</tool_call>" if text else value))
        else:
            said.append(({"user": "human", "assistant": "gpt"}.get(role, role), text))
        if len(results) > 1 and any("</tool_response>" in result["content"] for result in results):
            raise CannotHold("one of several parallel results holds a </tool_response> tag")
        if results:
            said.append(("observation", BETWEEN_RESULTS.join(result["content"] for result in results)))
    if {r for r, _ in said[::2]} - {"human", "observation"} or {r for r, _ in said[1::2]} - {"gpt", "function_call"}:
        raise CannotHold("its turns do not alternate between the model and the user or a tool")
    return {"conversations": [{"from": role, "value": text} for role, text in said], "system": system, **_about(run)}


def hermes(run: Trajectory, changes: list[str]) -> Json:
    said: list[tuple[str, str]] = []
    note_lost_parts(run.messages, changes)
    for message, results in turns(until_last_reply(run.messages, changes)):
        role, text = {"user": "human", "assistant": "gpt"}.get(message["role"], "system"), with_reasoning(message)
        said.append((role, hermes_calls(text, calls, run.tools) if (calls := message.get("tool_calls")) else text))
        if any("</tool_response>" in result["content"] for result in results):
            raise CannotHold("a result holds a </tool_response> tag")
        if results:
            said.append(
                ("tool", f"<tool_response>\n{BETWEEN_RESULTS.join(r['content'] for r in results)}\n</tool_response>")
            )
    if run.tools and not (said[0][0] == "system" and "</tools>" in said[0][1]):
        system = said.pop(0)[1] + "\n\n" if said[0][0] == "system" else ""
        how = "Call these functions by writing a JSON object with a name and arguments in <tool_call></tool_call> tags."
        said.insert(0, ("system", f"{system}{how}\n<tools>\n{tagless_json(run.tools)}\n</tools>"))
    return {"conversations": [{"from": role, "value": text} for role, text in said], **_about(run)}
