"""Jupyter's terminal API, for terminals on backends."""

import asyncio
import contextlib
import json
from typing import Any

from jupyter_server._tz import utcnow
from jupyter_server.auth.decorator import authorized, ws_authenticated
from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from terminado.websocket import TermSocket
from tornado.websocket import WebSocketClosedError

from .base import Handler, needs
from .hub import Hub


class Terminals(Handler):
    @needs("workspace:read")
    async def get(self) -> None:
        self.reply(self.hub.terminal_models())

    @needs("workspace:write")
    async def post(self) -> None:
        desk, project = await self.desk(), self.get_query_argument("project", "")
        place = self.field("backend", str, ""), self.field("cwd", str, "") or "."
        self.reply(await self.hub.terminals.open(desk.runtime, project, *place, self.user))


class Terminal(Handler):
    @needs("workspace:write")
    async def patch(self, name: str) -> None:
        model = self.hub.terminals.get_terminal(name).model
        model["title"] = self.field("title", str).strip()[:100] or model["title"]
        self.reply(model)

    @needs("workspace:write")
    async def delete(self, name: str) -> None:
        await self.hub.terminals.get_terminal(name).end()
        self.reply(None, 204)


class Socket(WebSocketMixin, JupyterHandler, TermSocket):
    terminal: Any

    def initialize(self, hub: Hub) -> None:  # type: ignore[override]
        self._hub = hub

    @ws_authenticated
    @authorized("write", "workspace")  # type: ignore[untyped-decorator]
    async def get(self, name: str) -> None:  # type: ignore[override]
        self._hub.terminals.get_terminal(name)
        TermSocket.initialize(self, self._hub.terminals)  # type: ignore[arg-type]
        await super().get(name)

    def open(self, name: str) -> None:  # type: ignore[override]
        self.set_nodelay(True)
        super().open(name)

    async def stdin_to_ptyproc(self, text: str) -> None:
        if self.terminal and isinstance(text, str):
            self.settings["terminal_last_activity"] = utcnow()
            self.terminal.type(text)

    async def show(self, text: str, patience: float) -> None:
        """Waits until the output has left, which holds back a flood. A viewer that stalls is let go."""
        with contextlib.suppress(WebSocketClosedError):
            sent = self.write_message(json.dumps(["stdout", text]))
            sent.add_done_callback(lambda future: future.cancelled() or future.exception())
            if not sent.done() and (await asyncio.wait([sent], timeout=patience))[1]:
                self.close()
