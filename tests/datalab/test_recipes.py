"""Compression, splits, pairs, parsers and the manifest."""

import ast
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_maestro import InputError, MaestroError
from jupyter_maestro.datalab import compression, summaries
from jupyter_maestro.datalab.formats.common import CannotHold, turns
from jupyter_maestro.datalab.formats.parsers import PARSERS

from ..support.model_server import plan
from ..support.site import lines_of
from ..support.trajectories import TOOLS, call, conversation, imported

LONG = {"messages": conversation(steps=10, result="word " * 80)}


def manifest(site):
    return json.loads((site.folder / "o.jsonl.manifest.json").read_text())


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 200)), max_size=8), st.integers(1, 400), st.booleans())
def test_compression_fits_keeps_the_ends_and_never_parts_a_call_from_its_result(steps, budget, summarize):
    messages = [{"role": "user", "content": "the task"}]
    for calls, size in steps:
        messages.append({"role": "assistant", "content": "a"} | ({"tool_calls": [call()] * calls} if calls else {}))
        messages += [{"role": "tool" if calls else "user", "content": "r" * size}] * (calls or 1)
    messages.append({"role": "assistant", "content": "the end"})
    count = compression.counter(None)
    whole = compression.Conversation(messages, [], count)
    if (removed := whole.to_summarize(budget) if summarize else whole.to_drop(budget)) is not None:
        kept = whole.without(removed, whole.fitted("long summary " * 99, budget) if summarize else "")
        assert compression.Conversation(kept, [], count).tokens <= budget
        assert kept[0]["content"].startswith("the task") and kept[-1] == messages[-1]
        assert all(len(results) == len(message.get("tool_calls", ())) for message, results in turns(kept))
    elif not summarize:
        assert compression.Conversation([messages[0], messages[-1]], [], count).tokens > budget


def test_runs_over_the_budget_are_left_out_unless_compressed(site):
    batch = imported(site, site.open(), [LONG, {"messages": conversation()}, {"messages": conversation("x" * 9000)}])
    out = site.folder / "o.jsonl"
    assert batch.export(out, "sharegpt", max_tokens=400).left_out == {"it is over the token budget": 2}
    report = batch.export(out, "sharegpt", max_tokens=400, compress="drop")
    assert report.left_out == {"its task and ending alone are over the token budget": 1}
    assert manifest(site)["runs"][0]["removed_messages"] == [[n, n + 1] for n in range(2, 16, 2)]
    assert len(lines_of(out)[0]["conversations"]) == 2 + 2 * 3


def test_a_named_tokenizer_counts(site, tokenizer):
    batch = imported(site, site.open(), [{"messages": conversation("a" * 4000, steps=0)}])
    assert batch.export(site.folder / "o.jsonl", "trl", max_tokens=50, tokenizer=tokenizer).exported == 1
    with pytest.raises(InputError, match="cannot be loaded"):
        batch.export(site.folder / "o.jsonl", "trl", max_tokens=50, tokenizer=str(site.folder))


def test_an_export_is_rebuilt_byte_for_byte_without_the_model(site, server, monkeypatch):
    monkeypatch.setattr(summaries, "SECONDS", 1)
    project, out = site.open(), site.folder / "o.jsonl"
    results = plan({"say": "It looked up A0."}, id="ok"), plan({"wait": 30}, id="hangs")
    records = [{"task_id": n, "messages": conversation(steps=10, result=results[n == 1].ljust(400))} for n in range(4)]
    batch = imported(site, project, records)
    report = batch.export(out, "openai", max_tokens=500, compress="summarize", split=0.25)
    assert (report.exported, report.validation) == (4, 1)
    assert report.changed["the summariser failed, so it was kept whole, over the token budget"] == 1
    files = {path.name: path.read_bytes() for path in site.folder.glob("o.*")}
    assert sum(data.count(b"earlier steps:\\nIt looked up A0.") for data in files.values()) == 3
    batch.review_all("rejected")
    requests = len(server.requests)
    assert site.cli("export", "--replay", f"{out}.manifest.json", "--out", "again/o.jsonl").status == 0
    assert {path.name: path.read_bytes() for path in site.folder.glob("again/*")} == files
    assert len(server.requests) == requests
    batch.delete()
    with pytest.raises(MaestroError, match=r"4 run\(s\) are no longer in the store"):
        project.replay_export(f"{out}.manifest.json", site.folder / "third/o.jsonl")
    assert not list(site.folder.glob("third/*"))


def test_a_lost_pseudonym_key_is_named(site):
    project = site.open()
    imported(site, project, [{"messages": conversation(), "user_id": "mia_li_3668"}]).export(site.folder / "o.jsonl")
    (site.folder / ".maestro/pseudonym.key").unlink()
    with pytest.raises(MaestroError, match=r"pseudonym\.key"):
        project.replay_export(site.folder / "o.jsonl.manifest.json", site.folder / "again.jsonl")


def test_a_split_keeps_a_rows_rollouts_together(site):
    batch = imported(site, site.open(), [{"task_id": n // 3, "messages": conversation()} for n in range(60)])
    report = batch.export(site.folder / "o.jsonl", split=0.2)
    train, held = ({line["row"] for line in lines_of(site.folder / name)} for name in ("o.jsonl", "o.validation.jsonl"))
    assert (report.validation, len(held), len(train), train & held) == (12, 4, 16, set())


def test_preference_pairs_are_the_best_and_worst_rollout_of_a_row(site):
    rewards = [(0, 0.5), (0, 1), (0, 0), (1, 1), (1, 1)]
    records = [{"task_id": row, "reward": r, "messages": conversation(answer=f"worth {r}")} for row, r in rewards]
    report = imported(site, site.open(), records).export(site.folder / "o.jsonl", "preference")
    [pair] = lines_of(site.folder / "o.jsonl")
    assert [message["role"] for message in pair["prompt"]] == ["system", "user"] and sum(report.left_out.values()) == 3
    assert (pair["chosen"][-1]["content"], pair["rejected"][-1]["content"]) == ("worth 1", "worth 0")


def between(pattern):
    return lambda text: json.loads(re.search(pattern, text, re.DOTALL)[1])


# How each family's parser finds the arguments: by its marks first, and only then as JSON.
READERS = {
    "hermes": lambda text: between("<tool_call>(.*?)</tool_call>")(text)["arguments"],
    "llama3_json": lambda text: json.loads(text.split("<|python_tag|>")[1])["parameters"],
    "mistral": lambda text: json.loads(text.split("[TOOL_CALLS]")[1])[0]["arguments"],
    "qwen3_coder": lambda text: dict(
        re.findall(r"<parameter=(\w+)>\n(.*?)\n</parameter>", text.split("</tool_call>")[0], re.DOTALL)
    ),
    "deepseek_v3": between("```json\n(.*?)```"),
    "glm45": lambda text: dict(
        re.findall(
            r"<arg_key>(\w+)</arg_key>\s*<arg_value>\s*(.*?)\s*</arg_value>", text.split("</tool_call>")[0], re.DOTALL
        )
    ),
    "kimi_k2": between(r"argument_begin\|>(.*?)<\|"),
    "pythonic": lambda text: {
        k.arg: k.value.value
        for k in ast.parse(text[text.index("[") : text.index("]") + 1]).body[0].value.elts[0].keywords
    },
    "harmony": between(r"json<\|message\|>(.*?)<\|"),
}
marks = [
    "a",
    " ",
    "\n",
    '"',
    "\\",
    "]",
    "```",
    "</tool_call>",
    "</parameter>",
    "</arg_value>",
    "<|call|>",
    "[TOOL_CALLS]",
    "<|python_tag|>",
]


@pytest.mark.parametrize("parser", PARSERS)
@given(st.lists(st.sampled_from(marks), max_size=5).map("".join))
def test_an_argument_survives_its_parser_or_is_reported(parser, value):
    try:
        text = PARSERS[parser]("So.", [call(order=value)], TOOLS)
    except CannotHold:
        assert parser in ("qwen3_coder", "glm45") and ("</" in value or value != value.strip())
    else:
        assert READERS[parser](text) == {"order": value}


def test_a_parser_puts_calls_in_the_text(site):
    batch = imported(site, site.open(), [{"messages": conversation()}])
    batch.export(site.folder / "o.jsonl", "sharegpt", parser="pythonic")
    assert lines_of(site.folder / "o.jsonl")[0]["conversations"][1] == {"from": "gpt", "value": "[lookup(order='A0')]"}
    with pytest.raises(InputError, match="Did you mean 'hermes'"):
        batch.export(site.folder / "o.jsonl", "trl", parser="herms")


def test_a_greeting_is_not_taken_for_the_end_of_the_task():
    said = [("assistant", "Hello"), ("user", "the task " * 50), ("assistant", "ok " * 50), ("user", "thanks")]
    messages = [{"role": role, "content": text} for role, text in [*said, ("assistant", "bye")]]
    whole = compression.Conversation(messages, [], len)
    assert whole.without(whole.to_drop(whole.tokens - 1)) == [*messages[:2], messages[-1]]


def test_an_export_replaces_all_of_an_earlier_one_but_never_with_nothing(site, tmp_path):
    batch = imported(site, site.open(), [{"reward": 1, "messages": conversation(f"q{n}")} for n in range(4)])
    out = tmp_path / "out" / "e.jsonl"
    out.parent.mkdir()
    batch.export(out, "sharegpt", split=0.5)
    batch.export(out, "sharegpt")
    assert not out.with_name("e.validation.jsonl").exists()
    assert list(json.loads(out.with_name("dataset_info.json").read_text())) == ["e"]
    with pytest.raises(InputError, match="No run passes"):
        batch.export(out, "sharegpt", min_reward=5)
    assert len(lines_of(out)) == 4
