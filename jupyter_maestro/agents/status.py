"""How each backend stands. Finding out starts no sandbox."""

from dataclasses import dataclass
from typing import Literal

from ..errors import MaestroError, PolicyError
from ..policy import trust
from .runtime import Runtime


@dataclass(frozen=True)
class BackendStatus:
    name: str
    type: str
    default: bool
    state: Literal["ready", "running", "untrusted", "unavailable"]
    detail: str = ""
    confinement: str = ""
    enforces: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()


async def backend_statuses(runtime: Runtime) -> list[BackendStatus]:
    terms = runtime.terms()
    config, statuses = terms.config, []
    default = await runtime.backends.default(config)
    for name, settings in config.backends.items():
        known = name, settings.type, name == default
        try:
            terms.spec(name)
            found = await runtime.backends.confinement(config, name)
        except MaestroError as error:
            untrusted = isinstance(error, PolicyError) and trust.untrusted(config, trust.backend_claims(config, name))
            statuses.append(BackendStatus(*known, "untrusted" if untrusted else "unavailable", str(error)))
        else:
            state: Literal["running", "ready"] = "running" if runtime.workspaces.running(name) else "ready"
            statuses.append(BackendStatus(*known, state, found.refusal or "", found.name, found.enforces, found.gaps))
    return statuses
