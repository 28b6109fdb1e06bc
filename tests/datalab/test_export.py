import hashlib
import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_maestro import InputError
from jupyter_maestro.datalab.formats import sharegpt
from jupyter_maestro.datalab.formats.common import CannotHold

from ..support.model_server import plan
from ..support.site import lines_of, run_batch

HALVES = "".join(f'[agents.a.scorers.{x}]\ntype = "contains"\nvalue = "{x}"\n' for x in "xy")
ERROR = plan({"first": [{"status": 400}] * 999}, id="error")


def calls_in(value):
    """As the trainer reads them: the first pair of tags if there is one, then JSON."""
    tagged = re.search(r"<tool_call>(.*?)</tool_call>", value, re.DOTALL)
    found = json.loads(tagged[1] if tagged else value)
    return found if isinstance(found, list) else [found]


def test_raw_has_every_run_that_the_filters_pass(site, server):
    prompts = [plan({"say": "xy\u2028"}), plan({"say": "x"}), plan({"say": "no"}), ERROR]
    batch, out = run_batch(site.open(HALVES), prompts), site.folder / "out/raw.jsonl"
    batch.export(out)
    lines = lines_of(out)
    assert [(line["row"], line["status"], line["success"], line["reward"]) for line in lines] == [
        (0, "completed", True, 1),
        (1, "completed", False, 0.5),
        (2, "completed", False, 0),
        (3, "error", False, None),
    ]
    first = lines[0]
    assert (first["input"], first["output"]) == ({"prompt": prompts[0]}, "xy\u2028")
    assert [m["role"] for m in first["messages"]] == ["user", "assistant"] and first["events"][-1][
        "type"
    ] == "run_ended"
    manifest = json.loads((site.folder / "out/raw.jsonl.manifest.json").read_text())
    assert manifest["sha256"]["train"] == hashlib.sha256(out.read_bytes()).hexdigest()
    assert [run["id"] for run in manifest["runs"]] == [line["run_id"] for line in lines]
    counts = [batch.export(out, **f).exported for f in ({"success": True}, {"min_reward": 0.5}, {"min_reward": 0})]
    assert counts == [1, 2, 3]


def test_sharegpt_pairs_each_turns_calls_with_its_results(site, server):
    project, out = site.open(agent='system = "Work."'), site.folder / "train.jsonl"
    turns = {"say": "Two.", "run": ["echo 1", "echo 2"]}, {"think": "hm", "run": "echo 3"}, {"say": "Done."}
    site.write("dataset_info.json", '{"mine": {"file_name": "mine.json"}}')
    batch = run_batch(project, [plan(*turns)])
    batch.export(out, "sharegpt")
    [line] = lines_of(out)
    roles, values = zip(*((turn["from"], turn["value"]) for turn in line["conversations"]), strict=True)
    assert roles == ("human", "function_call", "observation", "function_call", "observation", "gpt")
    assert values[1].startswith("Two.<tool_call>") and values[3].startswith("<think>\nhm\n</think>")
    assert [call["arguments"]["command"] for n in (1, 3) for call in calls_in(values[n])] == [
        "echo 1",
        "echo 2",
        "echo 3",
    ]
    assert [result[0] for n in (2, 4) for result in values[n].split(sharegpt.BETWEEN_RESULTS)] == ["1", "2", "3"]
    assert line["system"] == "Work." and json.loads(line["tools"])[0]["name"] == "workspace__run"
    info = json.loads((site.folder / "dataset_info.json").read_text())
    assert info.keys() == {"mine", "train"} and info["train"]["columns"]["tools"] == "tools"
    batch.export(out, "sharegpt", reasoning="drop")
    assert lines_of(out)[0]["conversations"][3]["value"].startswith("{")


def test_what_sharegpt_cannot_hold_is_reported(site, server):
    prompts = [ERROR, plan({"calls": [["workspace__run", "{}{}"]]}), plan(*[{"run": "true"}] * 3), "hello"]
    report = run_batch(site.open(agent="max_turns = 2"), prompts).export(site.folder / "t.jsonl", "sharegpt")
    assert report.exported == 2 and list(report.changed.values()) == [1]
    assert report.left_out == {"the run ended in an error": 1, "a tool call's arguments are not a JSON object": 1}


texts = st.lists(
    st.sampled_from(["a", "\\", '"', "\n", "<tool_call>", "</tool_call>", "</tool_response>", "<think>"])
).map("".join)


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["", "So. ", "<tool_call>"]), st.lists(st.tuples(texts, texts), min_size=1, max_size=3)
        ),
        max_size=3,
    )
)
def test_calls_and_results_survive_sharegpt_or_the_run_is_reported(turns):
    messages = [{"role": "user", "content": "go"}]
    for text, pairs in turns:
        calls = [{"id": "same", "function": {"name": "f", "arguments": json.dumps({"s": s})}} for s, _ in pairs]
        messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        messages += [{"role": "tool", "content": result} for _, result in pairs]
    messages.append({"role": "assistant", "content": "end"})
    try:
        line = sharegpt.llama_factory(
            SimpleNamespace(messages=messages, tools=[], run_id="", reward=0, replay=False), []
        )
    except CannotHold:
        assert any("<" in text or any("</tool_response>" in r for _, r in pairs) for text, pairs in turns)
        return
    values = [turn["value"] for turn in line["conversations"]]
    assert len(values) == 2 + 2 * len(turns)
    for (_, pairs), calls, results in zip(turns, values[1:-1:2], values[2::2], strict=True):
        assert [call["arguments"]["s"] for call in calls_in(calls)] == [s for s, _ in pairs]
        assert results == sharegpt.BETWEEN_RESULTS.join(result for _, result in pairs)


def test_datasets_loads_exports_whose_first_rewards_are_null_or_whole(site, server, tmp_path):
    later = [plan({"run": "touch f"}, {"say": "x", "think": "hm"})]
    project, padding = site.open(HALVES), " " * 250_000
    batch = run_batch(project, [ERROR + padding] * 12 + [plan({"say": "xy"}) + padding] * 12 + later)
    for format in ("raw", "sharegpt"):
        batch.export(site.folder / f"{format}.jsonl", format)
    program = (
        "import datasets\nfor name in 'raw.jsonl', 'sharegpt.jsonl':\n"
        "    rows = datasets.load_dataset('json', data_files=name, chunksize=2 << 20)['train']\n"
        "    print(len(rows), min(filter(None, rows['reward'])))"
    )
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hf")}
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=site.folder, env=offline, capture_output=True, text=True
    )
    assert result.stdout == "25 0.5\n13 0.5\n", result.stderr


def test_an_export_does_not_replace_other_data_unasked(site, server):
    batch, dataset = run_batch(site.open(), ["hello"]), site.write("rows.jsonl", "precious")
    with pytest.raises(InputError, match="not an earlier export"):
        batch.export(dataset)
    with pytest.raises(InputError, match="Did you mean 'sharegpt'"):
        batch.export(site.folder / "f", "sharegtp")
    assert dataset.read_text() == "precious" and batch.export(dataset, overwrite=True).exported == 1
    dataset.write_text("an export, edited by its owner")
    with pytest.raises(InputError, match="as it was written"):
        batch.export(dataset)
