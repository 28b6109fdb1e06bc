"""An authorizer that maps users to Maestro's permissions."""

from typing import Any

from jupyter_server.auth.authorizer import Authorizer
from jupyter_server.auth.identity import User
from jupyter_server.base.handlers import JupyterHandler
from traitlets import Dict, List, TraitError, Unicode, validate

HOST = "jupyter:host"
PERMISSIONS = ("workspace:read", "workspace:write", "maestro:approve", "maestro:admin", HOST)
# What JupyterLab reads just to start.
_HARMLESS_READS = ("api", "config", "kernelspecs", "kernels", "sessions", "terminals")


class MaestroAuthorizer(Authorizer):
    """Jupyter's own kernels, terminals and files are outside the policy, so they need a permission too."""

    permissions = Dict(
        value_trait=List(Unicode()),
        config=True,
        help=f"For each user name, or '*' for all others, some of {PERMISSIONS}. Unset, every user has them all.",
    )

    @validate("permissions")
    def _known(self, proposal: Any) -> Any:
        if unknown := {name for names in proposal["value"].values() for name in names} - set(PERMISSIONS):
            raise TraitError(f"{min(unknown)!r} is not a permission. Choose from: {', '.join(PERMISSIONS)}.")
        return proposal["value"]

    def is_authorized(self, handler: JupyterHandler, user: User, action: str, resource: str) -> bool:
        if not self.permissions:
            return True
        held = self.permissions.get(user.username, self.permissions.get("*", []))
        if resource in ("workspace", "maestro"):
            return f"{resource}:{action}" in held
        harmless = action == "read" and (resource in _HARMLESS_READS or resource.startswith("jupyterlab:"))
        return HOST in held or (bool(held) and harmless)
