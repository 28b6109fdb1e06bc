import json

import pyarrow
import pyarrow.parquet
import pytest

from jupyter_maestro import InputError
from jupyter_maestro.datalab import foreign
from jupyter_maestro.datalab.datasets import read_rows

from ..support.site import lines_of
from ..support.trajectories import TOOLS, call, conversation, imported

RICH = [
    {"role": "system", "content": "Help."},
    {"role": "user", "content": "Two orders\u2028please"},
    {
        "role": "assistant",
        "content": "Looking.",
        "reasoning_content": "both",
        "tool_calls": [call("x", order="1"), call("y", order="2")],
    },
    {"role": "tool", "tool_call_id": "y", "content": "second"},
    {"role": "tool", "tool_call_id": "x", "content": ""},
    {"role": "assistant", "content": None, "tool_calls": [call("x", order="</tool_call>")]},
    {"role": "tool", "tool_call_id": "x", "content": "third"},
    {"role": "assistant", "content": "Done."},
]


def essence(run):
    calls = [[json.loads(c["function"]["arguments"]) for c in m.get("tool_calls", ())] for m in run.messages]
    return [(m["role"], m["content"]) for m in run.messages if m["role"] != "system"], calls, run.tools


@pytest.mark.parametrize("format", ["raw", "openai", "trl", "atif", "sharegpt", "sharegpt-hermes"])
def test_every_format_comes_back_as_it_went_out(site, format):
    project, out = site.open(), site.folder / "out.jsonl"
    [first] = (batch := imported(site, project, [{"messages": RICH, "tools": TOOLS, "reward": 0.5}])).runs()
    assert [m["content"] for m in first.messages if m["role"] == "tool"] == ["", "second", "third"]
    batch.export(out, format)
    [again] = project.import_runs(out, "again").runs()
    assert essence(again) == essence(first)
    if format != "openai":
        assert (again.reward, again.success, again.messages[2]["reasoning"]) == (0.5, False, "both")


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_list_is_read_a_piece_at_a_time(site, indent):
    records = [
        {"traj": conversation("x" * 400_000 + "]"), "task_id": n // 2, "info": {"score": n % 2}} for n in range(6)
    ]
    path = site.write("runs.json", "\ufeff" + json.dumps(records, indent=indent))
    batch = site.open().import_runs(path, "i", reward="info.score")
    assert [(run.row, run.rollout, run.success) for run in batch.runs()] == [(n // 2, n % 2, n % 2) for n in range(6)]
    assert next(batch.runs()).input == {"task_id": 0, "info": {"score": 0}} and batch.status().remaining == 0


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"a": conversation(), "b": conversation()}, "--messages: a, b"),
        ({"messages": "hello"}, "line 301"),
        ({"messages": [{"role": "narrator", "content": ""}]}, "role 'narrator'"),
        ({"messages": [{"role": "user"}, 5]}, "not an object"),
        ({"messages": conversation(), "reward": "high"}, "'high' is not a number"),
    ],
)
def test_a_bad_record_is_named_and_nothing_is_imported(site, record, message):
    project = site.open()
    with pytest.raises(InputError, match=message):
        imported(site, project, [{"messages": conversation()}] * 300 + [record])
    assert not project.batches() and not list(project.log())


def test_a_list_that_is_cut_off_and_a_name_in_use_are_refused(site):
    project = site.open()
    with pytest.raises(InputError, match="cut off"):
        project.import_runs(site.write("a.json", json.dumps([{"messages": conversation()}] * 2)[:-1]), "i")
    imported(site, project, [{"messages": conversation()}])
    with pytest.raises(InputError, match="already"):
        imported(site, project, [{"messages": conversation()}])


def test_images_are_kept_where_a_format_can_hold_them_and_reported_elsewhere(site):
    parts = [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": "data:,x"}}]
    batch = imported(site, site.open(), [{"messages": conversation(parts)}])
    assert not batch.export(site.folder / "o.jsonl", "openai").changed
    assert lines_of(site.folder / "o.jsonl")[0]["messages"][1]["content"] == parts
    assert "images" in str(batch.export(site.folder / "s.jsonl", "sharegpt").changed)


def test_parquet_is_a_dataset(site):
    rows = [{"prompt": "007", "tags": ["a"], "n": None}, {"prompt": "é", "tags": [], "n": 2}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), site.folder / "rows.parquet")
    assert [row for _, row in read_rows(site.folder / "rows.parquet", set())] == rows
    with pytest.raises(InputError, match="Parquet"):
        list(read_rows(site.write("bad.parquet", "text"), set()))


QUESTION, ANSWER = {"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}


@pytest.mark.parametrize(
    "record",
    [
        {"conversations": [{"from": "human", "text": "q"}, {"from": "gpt", "text": "a"}]},
        {"messages": [{"role": "user", "value": "q"}, {"role": "assistant", "content": None, "refusal": "a"}]},
        {"prompt": [QUESTION], "completion": "a"},
        {"prompt": "q", "completion": [ANSWER]},
    ],
)
def test_text_is_found_under_its_other_names(record):
    assert foreign.read(record).messages == [QUESTION, ANSWER]


@pytest.mark.parametrize(
    "turn",
    [
        {"from": "function_call", "value": '{"name": "f", "parameters": {"x": 1}}'},
        {"role": "function_call", "content": '{"name": "f", "arguments": {"x": 1}}'},
        {"from": "gpt", "value": "", "tool_calls": [{"function": {"name": "f", "arguments": {"x": 1}}}]},
    ],
)
def test_calls_are_found_in_their_other_forms(turn):
    [message] = foreign.read({"messages": [turn]}).messages
    assert message["tool_calls"][0]["function"] == {"name": "f", "arguments": '{"x":1}'}


@pytest.mark.parametrize(
    ("message", "cause"),
    [({"role": "model", "parts": [{"text": "a"}]}, "role, parts"), (ANSWER | {"weight": 0}, "weight of 0")],
)
def test_what_would_be_lost_is_refused(message, cause):
    with pytest.raises(ValueError, match=cause):
        foreign.read({"messages": [QUESTION, message]})


def test_a_raw_export_keeps_its_rows_and_reviews(site, tmp_path):
    project = site.open()
    records = [{"task_id": n // 2, "trial": n, "reward": n % 2, "messages": conversation(f"q{n}")} for n in range(4)]
    batch = imported(site, project, records)
    batch.review_all("rejected", max_reward=0)
    batch.export(tmp_path / "raw.jsonl")
    again = project.import_runs(tmp_path / "raw.jsonl", "again")
    assert [(run.row, run.review) for run in again.runs()] == [
        (0, "rejected"),
        (0, "none"),
        (1, "rejected"),
        (1, "none"),
    ]


@pytest.mark.parametrize(
    ("fields", "success"),
    [
        ({}, True),
        ({"reward": 1}, True),
        ({"reward": None}, False),
        ({"resolved": False}, False),
        ({"status": "error"}, False),
    ],
)
def test_a_failed_or_missing_result_is_no_success(fields, success):
    assert foreign.read({"messages": [QUESTION, ANSWER], **fields}).success is success
