import csv
import io

import numpy
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_maestro import InputError
from jupyter_maestro.datalab.checked_rows import Mapper
from jupyter_maestro.datalab.datasets import read_rows

from ..support.site import run_batch

CLEAN = [{"prompt": "a, b; c", "answer": "007"}, {"prompt": "é", "answer": "NA"}]


def rows(site, name, content, wanted=("prompt",), **options):
    return [row for _, row in read_rows(site.write(name, content), set(wanted), **options)]


@pytest.mark.parametrize("wanted", [("prompt",), ()])
@pytest.mark.parametrize(
    "text",
    [
        'prompt,answer\n"a, b; c",007\né,NA\n',
        '\ufeffprompt;answer\r\n"a, b; c";007\r\né;NA\r\n',
        'prompt, answer\n"a, b; c", 007\né, NA\n',
        "prompt\tanswer\ra, b; c\t007\ré\tNA",
        'sep=,\n prompt , answer\n\n"a, b; c",007\n,\né,NA\n\n',
        'My tasks,,\n,,\nprompt,answer,\n"a, b; c",007,\né,NA,\n',
        "Tasks for March\n\nprompt|answer\na, b; c|007\né|NA\n",
    ],
    ids=range(7),
)
def test_csv_as_people_save_it_gives_the_clean_rows(site, text, wanted):
    assert rows(site, "rows.CSV", text, wanted) == CLEAN


cells = st.text(st.sampled_from('ab ,;\t|"\n\r\u2028é0'), max_size=8)


@given(st.lists(st.tuples(cells.map("x{}".format), cells), min_size=1), st.sampled_from(",;\t"))
def test_what_a_csv_writer_wrote_is_read_back(site, table, delimiter):
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=delimiter).writerows([("prompt", "answer"), *table])
    assert [tuple(row.values()) for row in rows(site, "rows.csv", text.getvalue())] == table


def test_cells_are_text_as_typed(site):
    typed = ["007", "NA", "1e5", " x ", "y" * 200_000, "=1+1"]
    assert [row["prompt"] for row in rows(site, "rows.csv", "\n".join(["prompt", *typed]))] == typed


def test_a_jsonl_line_ends_only_at_a_line_break(site):
    text = '\ufeff{"prompt": "a\u2028b\x85c"}\r\n\n{"prompt": NaN}'
    assert rows(site, "rows.jsonl", text) == [{"prompt": "a\u2028b\x85c"}, {"prompt": None}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'prompt,x\n"two\nlines",1\n1,2,3\n', "line 4: it has 3 cells, and the header has 2"),
        ("a.csv", "prompt,x\n1,2\nshort\n", "line 3: it has 1 cells"),
        ("a.csv", "prompt\nhello, you\nhello, me\n", "line 2: it has 2 cells"),
        ("a.csv", 'prompt\nfine\n"never closed\nnext\n', "line 3: a quote"),
        ("a.csv", "prompt,prompt\n1,2\n", "two columns are named 'prompt'"),
        ("a.csv", "prompt\né\n".encode("cp1252"), "--encoding"),
        ("a.csv", "prompt\nx\n".encode("utf-16-le"), "--encoding"),
        ("a.csv", "prompt\n", "no rows"),
        ("a.csv", "question\nx\n", "needs the input 'prompt'.*--map"),
        ("a.csv", "Prompt,PROMPT\n1,2\n", "could be column"),
        ("a.jsonl", '{"prompt": "x"}\n{"prompt": \n', "line 2: it is not JSON"),
        ("a.jsonl", '{"prompt": "x"}\n[1]\n', "line 2: it is not a JSON object"),
        ("a.jsonl", '{"prompt": "x"}\n{"prompt": ""}\n', "line 2: agents.a.prompt is empty"),
        ("a.jsonl", '{"prompt": "\\ud83d"}', "surrogate"),
        ("a.jsonl", '{"prompt": "x", "n": 1e999}', "too large"),
        ("a.jsonl", '{"prompt": ' + "[" * 500 + "]" * 500 + "}", "nested more than"),
        ("a.csv", "question,kind\nq1,a\nq2,prompt\nq3,b\n", "line 2: .*needs the input 'prompt'"),
        ("a.xlsx", "", "not a .csv"),
    ],
    ids=range(18),
)
def test_a_bad_dataset_is_named_before_anything_is_spent(site, server, name, content, message):
    project = site.open()
    with pytest.raises(InputError, match=message):
        project.run_batch(site.write(name, content), agent="a", name="b", allow="*")
    assert not server.requests and not project.batches()


def test_options_settle_what_is_ambiguous(site):
    assert rows(site, "a.csv", "prompt\né, you\n".encode("cp1252"), encoding="cp1252", delimiter=";") == [
        {"prompt": "é, you"}
    ]


def test_columns_are_mapped_and_matched_whatever_their_case():
    inputs = Mapper({"prompt", "gold_answer"}, {"prompt": "question"}).inputs({"Question": "q", "Gold Answer": "a"})
    assert (inputs["prompt"], inputs["gold_answer"]) == ("q", "a")
    with pytest.raises(InputError, match="Did you mean 'prompt'"):
        Mapper({"prompt"}, {"promt": "question"})


def test_a_dataframe_and_a_generator_are_datasets(site, server):
    project = site.open(agent="tools = []")
    frame = pandas.DataFrame(
        {"prompt": ["x"], "n": [numpy.int64(2)], "gap": [numpy.nan], "day": pandas.to_datetime(["2024-05-20"])}
    )
    [run] = project.run_batch(frame, agent="a", name="frame").runs()
    assert run.input == {"prompt": "x", "n": 2, "gap": None, "day": "2024-05-20T00:00:00"}
    assert project.run_batch(({"prompt": p} for p in "xy"), agent="a", name="g").status().completed == 2
    with pytest.raises(InputError, match="Row 0: a set"):
        run_batch(project, [{"prompt": "x", "tags": {1}}])
