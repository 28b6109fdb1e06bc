"""The host's side of a guest that misbehaves, and the guest's side of a host that goes quiet."""

import asyncio
import struct

import pytest

from jupyter_maestro import BackendError
from jupyter_maestro.backends import connection, replies
from jupyter_maestro.backends.base import Launch, Spec
from jupyter_maestro.backends.sandbox import Sandbox
from jupyter_maestro.guest.frames import encode

from ..support.machine import running, unique_sleep, until

ESCAPING = {"path": "../f", "size": 0, "executable": False, "inline": True}


class Liar:
    name = "liar"

    def __init__(self, answer):
        self._answers, self._queue = [encode(0, {"account": "x"}), answer], asyncio.Queue()

    async def launch(self, spec):
        return Launch(self, {}, reusable=True)

    def write(self, data):
        self._queue.put_nowait(self._answers.pop(0))

    async def read(self):
        return await self._queue.get()

    async def close(self):
        return ""


@pytest.mark.parametrize(
    "answer",
    [
        b"this is not a frame at all",
        struct.pack(">III", 1, 2, 0) + b"[]",
        struct.pack(">III", 1, 200_000, 0) + b"[" * 200_000,
        encode(99, {}),
        encode(1, {"files": "none"}),
        encode(1, {"error": 5}),
        encode(1, {"files": [ESCAPING], "deleted": [], "left_out": [], "left_out_count": 0}),
    ],
    ids=range(7),
)
def test_a_bad_reply_ends_the_guest(answer, tmp_path):
    async def ask():
        sandbox = Sandbox(Liar(answer), Spec(tmp_path, (), (), (), tmp_path))
        with pytest.raises(BackendError, match=r"garbage|wrong shape"):
            await sandbox.ask(replies.Collected, {"op": "collect"})
        assert not sandbox.running
        await sandbox.close()

    asyncio.run(ask())


def test_the_guest_ends_without_a_heartbeat(site, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE_SECONDS", 1)
    box, sleep = site.open().workspace(), unique_sleep()
    box.run(f"{sleep} &")
    until(lambda: running(sleep))
    until(lambda: not running(sleep))


def test_heartbeats_keep_a_quiet_command_alive(site, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE_SECONDS", 1)
    monkeypatch.setattr(connection, "HEARTBEAT_SECONDS", 0.1)
    assert site.open().workspace().run("sleep 1.5; echo alive").stdout == "alive\n"
