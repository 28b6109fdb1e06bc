"""The plain way from a raw export to ShareGPT. It reads in chunks, to bound its memory."""

import json
import sys

import pandas


def conversations(messages: list[dict]) -> list[dict]:
    turns = []
    for message in messages[1:]:
        if calls := message.get("tool_calls"):
            function = calls[0]["function"]
            call = {"name": function["name"], "arguments": json.loads(function["arguments"])}
            turns.append({"from": "function_call", "value": json.dumps(call)})
        else:
            role = {"user": "human", "assistant": "gpt", "tool": "observation"}[message["role"]]
            turns.append({"from": role, "value": message["content"]})
    return turns


with open(sys.argv[2], "w") as out:
    for chunk in pandas.read_json(sys.argv[1], lines=True, chunksize=2000):
        messages = chunk[chunk.success].messages
        columns = {"conversations": messages.map(conversations), "system": messages.map(lambda m: m[0]["content"])}
        pandas.DataFrame(columns).to_json(out, orient="records", lines=True)
