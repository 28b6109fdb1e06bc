"""Made-up trajectories, as other programs write them."""

import json
import random

TOOLS = [
    {
        "type": "function",
        "function": {"name": "lookup", "parameters": {"type": "object", "properties": {"order": {"type": "string"}}}},
    }
]


def call(call_id="c", name="lookup", **arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def conversation(task="Where is my order?", steps=1, answer="It has shipped.", result="shipped"):
    messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": task}]
    for n in range(steps):
        messages.append({"role": "assistant", "content": None, "tool_calls": [call(order=f"A{n}")]})
        messages.append({"role": "tool", "tool_call_id": "c", "content": result})
    return [*messages, {"role": "assistant", "content": answer}]


def imported(site, project, records, name="i", **options):
    return project.import_runs(site.dataset(records, f"{name}-source.jsonl"), name, **options)


def support_chat(number):
    """About 20 KB: a long system prompt, 30 messages and 7 calls. A quarter of them succeed."""
    chance = random.Random(number)
    words = "the order flight seat refund policy bag fare card date please confirm change cabin member total".split()  # noqa: SIM905

    def prose(size):
        return " ".join(chance.choices(words, k=size // 6))

    user = f"pat_lee_{number % 9000 + 1000}"
    messages = [{"role": "system", "content": "Follow the policy. " * 320}]
    for turn in range(7):
        record = {"user_id": user, "items": [{"code": f"X{turn}{n}", "note": prose(70)} for n in range(7)]}
        messages += [
            {"role": "user", "content": prose(150)},
            {"role": "assistant", "content": None, "tool_calls": [call(order=f"B{number}-{turn}", user_id=user)]},
            {
                "role": "tool",
                "tool_call_id": "c",
                "content": "Error: not found" if chance.random() < 0.05 else json.dumps(record),
            },
            {"role": "assistant", "content": prose(450)},
        ]
    return {"task_id": number // 4, "reward": float(chance.random() < 0.25), "messages": messages, "tools": TOOLS}
