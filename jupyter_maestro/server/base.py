"""What all handlers share: who may call them, the project that they act on, and errors."""

import functools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from tornado import web

from ..errors import ConfigError, Conflict, InputError, MaestroError, Missing, PolicyError, ToolError
from ..jsontext import Json, dump, parse
from .hub import Hub

if TYPE_CHECKING:
    from .desk import Desk

T = TypeVar("T")
Method = Callable[..., Awaitable[None]]
# The first that fits, or else 500. Never 503: JupyterLab takes that to mean that the server itself has gone.
_STATUSES = {Missing: 404, Conflict: 409, PolicyError: 403, InputError: 400, ConfigError: 400, ToolError: 400}


def needs(permission: str) -> Callable[[Method], Method]:
    """Authenticate, ask Jupyter's authorizer, and turn Maestro's errors into statuses."""
    resource, action = permission.split(":")

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        async def translating(*arguments: Any) -> None:
            try:
                await method(*arguments)
            except MaestroError as error:
                status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
                raise web.HTTPError(status, "%s", str(error)) from None

        checked = authorized(action, resource, f"You lack the permission {permission}.")(translating)  # type: ignore
        return web.authenticated(checked)  # type: ignore[return-value]

    return decorate


class Handler(APIHandler):
    def initialize(self, hub: Hub) -> None:
        self.hub = hub

    @property
    def user(self) -> str | None:
        """The name for the log. A lone user's is made up by Jupyter, and the account's name says more."""
        return None if self.current_user.name.startswith("Anonymous ") else self.current_user.username

    async def desk(self) -> "Desk":
        return await self.hub.desk(self.get_query_argument("project", ""))

    def number(self, name: str, default: int) -> int:
        text = self.get_query_argument(name, str(default))
        if not text.isdecimal() or len(text) > 15:
            raise InputError(f"{name} must be a whole number, not {text!r}.")
        return int(text)

    @functools.cached_property
    def body(self) -> Json:
        try:
            body = parse(self.request.body.decode() or "{}")
        except ValueError as error:
            raise InputError(f"The request is not JSON: {error}.") from None
        if not isinstance(body, dict):
            raise InputError("The request must be a JSON object.")
        return body

    def field(self, name: str, kind: type[T], default: T | None = None) -> T:
        value = default if self.body.get(name) is None else self.body[name]
        if not isinstance(value, kind):
            raise InputError(f"The request needs {name!r}, of type {kind.__name__}.")
        return value

    def reply(self, value: object, status: int = 200) -> None:
        self.set_status(status)
        self.finish(None if status == 204 else dump(value))

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details.get("exc_info", (None, None))[1]
        if isinstance(error, web.HTTPError) and error.log_message == "%s":
            self.reply({"message": error.get_message()}, status_code)
        else:
            super().write_error(status_code, **details)
