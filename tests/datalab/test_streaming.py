import json

import pytest

from jupyter_maestro import MaestroError
from jupyter_maestro.datalab import streaming
from jupyter_maestro.policy.vault import Vault

from ..support.machine import until
from ..support.model_server import plan
from ..support.receiver import receiving
from ..support.trajectories import conversation, imported
from .conftest import WORDS


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr(streaming, "FIRST_DELAY", 0.01)
    with receiving() as server:
        yield server


def test_an_outage_stalls_no_batch_and_the_stream_catches_up_even_after_a_kill(site, server, receiver):
    project, stream = site.open(), ("stream", "b", "--to", receiver.url, "--json")
    site.dataset([{"prompt": plan({"wait": 0.2})}] * 12)
    site.cli("batch", "run", "rows.jsonl", "--agent=a", "--name=b", "--allow=*", "--concurrency=1", "--detach")
    refused = site.cli(*stream)
    assert refused.status == 2 and "external data boundary" in refused.stderr and not receiver.seen
    receiver.answer = lambda _: (503 if receiver.seen else 200, {})
    sender = site.start(*stream, "--yes")
    until(lambda: project.batch("b").status().state == "done" and receiver.seen)
    sender.kill()
    sender.wait()
    receiver.answer = lambda _: (200, {})
    assert site.cli(*stream, "--yes").status == 0
    assert sorted(set(receiver.taken())) == sorted(project.batch("b").select().ids())
    assert site.cli(*stream, "--yes").json["sent"] == 0


def test_what_is_sent_is_cleaned_and_a_retry_has_the_same_key(site, receiver):
    Vault().set("trainer", "a-bearer-token")
    records = [{"messages": conversation("user_id: mia_li_3668"), "reward": 1}, {"messages": conversation()}]
    batch = imported(site, project := site.open(), records)
    project.review(batch.select().ids()[1], "rejected")
    receiver.answer = lambda _: (200 if receiver.seen else 500, {})
    assert batch.stream(receiver.url, token="vault:trainer")["sent"] == 1
    (*_, first), (_, _, body, second) = receiver.seen
    assert first["Idempotency-Key"] == second["Idempotency-Key"] and second["Authorization"] == "Bearer a-bearer-token"
    assert body["runs"][0]["reward"] == 1 and "mia_li" not in json.dumps(body)
    receiver.answer = lambda _: (422, "a-bearer-token is wrong")
    with pytest.raises(MaestroError, match=r"422: .\[secret removed\] is wrong"):
        batch.stream(f"{receiver.url}/other", token="vault:trainer")


def test_atropos_gets_each_rows_rollouts_as_tokens_masks_and_scores(site, receiver, tokenizer):
    records = [{"task_id": n // 2, "reward": n % 2, "messages": conversation("go", answer="shipped")} for n in range(4)]
    started = {"status": "success", "env_id": 3}
    receiver.answer = lambda path: (200, started if receiver.seen else {"status": "wait for trainer to start"})
    assert (
        imported(site, site.open(), records).stream(receiver.url, protocol="atropos", tokenizer=tokenizer)["sent"] == 4
    )
    assert [path for _, path, _, _ in receiver.seen] == ["/register-env", "/register-env", "/scored_data_list"]
    assert receiver.seen[1][2]["group_size"] == 2
    first, _ = receiver.seen[2][2]
    assert (first["scores"], first["env_id"], len(first["masks"][0])) == ([0, 1], 3, len(first["tokens"][0]))
    assert [WORDS[token] for token in first["masks"][0] if token != -100] == ["lookup", "<end>", "shipped", "<end>"]
