import base64
import json

import keyring
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_maestro import InputError, MaestroError, ModelError
from jupyter_maestro.policy.secrets import MASK, Redactor, StreamRedactor
from jupyter_maestro.policy.vault import Vault

from ..support.model_server import plan
from ..support.site import run_batch

SECRET = "tok-9f8e7d6c5b4a"
pieces = st.lists(st.sampled_from(["ABCABD", "BDXYZA", "A", "AB", "ABC", "BD", "é", " "])).map("".join)


@given(pieces, st.integers(1, 9))
def test_a_stream_is_redacted_like_the_whole(text, step):
    redactor = Redactor(["ABCABD", "BDXYZA"])
    stream = StreamRedactor(redactor)
    result = "".join(stream.feed(text[i : i + step]) for i in range(0, len(text), step)) + stream.feed("", last=True)
    assert result == redactor.scrub(text) and "ABCABD" not in result and "BDXYZA" not in result


@given(st.lists(st.sampled_from(["ABCDAB", "x", "y"])).map("".join), st.integers(0, 30), st.integers(6, 30))
def test_a_cut_never_shows_part_of_a_secret(text, start, size):
    redactor, data = Redactor(["ABCDAB"]), text.encode()
    excerpt = redactor.trim(data[start : start + size], start > 0, start + size < len(data))
    assert set(redactor.mask(excerpt).replace(MASK, b"")) <= set(b"xy")


def test_common_encodings_and_lines_of_a_key_are_removed():
    secret, key = 'p@ss/"word"&more', "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQ\n-----END KEY-----"
    redactor = Redactor([secret, key])
    for text in (
        json.dumps(secret),
        "p%40ss%2F%22word%22%26more",
        base64.b64encode(b"user:" + secret.encode()).decode(),
    ):
        assert "secret removed" in redactor.scrub(text)
    assert redactor.scrub("2: MIIEvQIBADANBgkqhkiG9w0BAQ") == "2: [secret removed]"


def test_a_secret_is_in_no_stored_byte_request_or_export(site, server):
    Vault().set("token", SECRET)
    project = site.open(agent="max_output_chars = 100")
    make = f"printf %s {SECRET[:8]}; sleep 0.05; echo {SECRET[8:]}"
    commands = [f"({make}) | tee leak", "printf %040d; cat leak; seq 100; cat leak; printf %040d"]
    prompt = plan({"run": commands}, {"calls": [["workspace__read", {"path": "leak"}]]}, {"say": "ok"})
    batch = run_batch(project, [{"prompt": f"{SECRET} {prompt}"}], out=site.folder / "out")
    batch.export(site.folder / "out/s.jsonl", "sharegpt")
    assert project.workspace().run(f"echo {SECRET} | tee f").stdout == "[secret removed]\n"
    assert project.workspace().read("f") == f"{SECRET}\n".encode()
    [run] = batch.runs()
    assert project.artifacts(run.run_id) == {"leak": b"[secret removed]\n"}
    cut = run.messages[3]["content"]
    assert "bytes cut" in cut and "tok-" not in cut and "5b4a" not in cut
    exported = b"".join(path.read_bytes() for path in (site.folder / "out").rglob("*") if path.is_file())
    assert SECRET.encode() not in site.stored_bytes() + exported + json.dumps(server.requests).encode()


def test_a_key_that_a_401_echoes_is_removed(site, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", SECRET)
    project = site.open(model='api_key = "env:MY_KEY"')
    refusal = {"status": 401, "body": {"error": {"message": "x" * 490 + "KEY"}}}
    original = server._respond

    async def echoing(request):
        status, headers, body = await original(request)
        return status, headers, body.replace("KEY", server.headers[-1]["authorization"][7:])

    server._respond = echoing
    with pytest.raises(ModelError, match="401") as caught:
        run_batch(project, [plan({"first": [refusal]})])
    assert server.headers[0]["authorization"] == f"Bearer {SECRET}"
    assert SECRET[:8].encode() not in site.stored_bytes() + str(caught.value).encode()


@pytest.mark.parametrize("placeholder", ["EMPTY", "ollama"])
def test_a_placeholder_key_stays_in_the_data(site, server, monkeypatch, placeholder):
    monkeypatch.setenv("MY_KEY", placeholder)
    Vault().set("key", placeholder)
    run = site.open(model='api_key = "env:MY_KEY"').run("a", plan({"say": f"it is {placeholder}"}))
    assert run.output == f"it is {placeholder}"


def test_a_secret_that_is_a_word_of_the_record_does_not_break_it(site, server):
    for word in ("content", "completed", "assistant", "stdout"):
        Vault().set(word, word)
    [run] = run_batch(site.open(), [plan({"run": "true"}, {"say": "the content"})]).runs()
    assert (run.status, run.output) == ("completed", "the [secret removed]")


def test_a_secret_added_later_is_left_out_of_exports(site, server):
    batch = run_batch(site.open(), [plan({"say": SECRET})])
    Vault().set("late", SECRET)
    batch.export(site.folder / "raw.jsonl")
    assert SECRET not in (site.folder / "raw.jsonl").read_text()


def test_the_vault_is_encrypted_and_private(private_home):
    Vault().set("token", SECRET)
    assert Vault().values() == {"token": SECRET}
    for name in ("vault.json", "vault.key"):
        assert SECRET not in (private_home / name).read_text() and (private_home / name).stat().st_mode & 0o77 == 0
    with pytest.raises(InputError, match="6 to"):
        Vault().set("pin", "123")
    (private_home / "vault.key").unlink()
    with pytest.raises(MaestroError, match="cannot be opened"):
        Vault().set("other", SECRET)


def test_the_vaults_key_goes_to_the_keyring_where_there_is_one(private_home):
    class Memory(keyring.backend.KeyringBackend):
        priority, kept = 0, {}

        def get_password(self, *place):
            return self.kept.get(place)

        def set_password(self, service, name, value):
            self.kept[service, name] = value

    before = keyring.get_keyring()
    keyring.set_keyring(Memory())
    try:
        Vault().set("token", SECRET)
        assert Vault().values() == {"token": SECRET} and not (private_home / "vault.key").exists()
    finally:
        keyring.set_keyring(before)
    with pytest.raises(MaestroError, match="keyring, which is locked"):
        Vault().values()
