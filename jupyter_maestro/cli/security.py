"""Policy checks, approvals, the vault and trust."""

import click

from ..errors import PolicyError
from .asking import describe
from .base import backend_option, key_values, maestro, pairs
from .session import Session


@maestro.group()
def policy() -> None:
    """Ask what the policy would decide."""


@policy.command()
@click.argument("tool")
@key_values
@backend_option
def check(session: Session, tool: str, words: tuple[str, ...], backend: str | None) -> None:
    """Show the decision on an agent's call. Nothing runs."""
    arguments = pairs(words)
    found = session.project.check(tool, arguments.pop("backend", backend), **arguments)
    session.show({"decision": found.decision, "reason": found.reason}, f"{found.decision}: {found.reason}")


@maestro.group()
def approvals() -> None:
    """See and answer the calls that wait for a person."""


@approvals.command("list")
def list_approvals(session: Session) -> None:
    """List the waiting calls."""
    waiting = session.project.approvals()
    session.show(waiting, "\n\n".join(map(describe, waiting)) or "Nothing is waiting for approval.")


@approvals.command()
@click.argument("request_id", metavar="ID")
@click.option("--for-run", is_flag=True, help="Also grant this tool for the rest of the run.")
def approve(session: Session, request_id: str, for_run: bool) -> None:
    """Let a waiting call run."""
    session.project.approve(request_id, for_run)
    session.show({"id": request_id, "answer": "run" if for_run else "once"}, f"Approved {request_id}.")


@approvals.command()
@click.argument("request_id", metavar="ID")
@click.option("--reason", default="", help="What the model is told.")
def deny(session: Session, request_id: str, reason: str) -> None:
    """Refuse a waiting call."""
    session.project.deny(request_id, reason)
    session.show({"id": request_id, "answer": "denied"}, f"Denied {request_id}.")


@maestro.group()
def vault() -> None:
    """Keep secrets, for use as "vault:NAME"."""


@vault.command("set")
@click.argument("name")
def set_secret(session: Session, name: str) -> None:
    """Store a secret, read from stdin."""
    from ..policy.vault import Vault

    Vault().set(name, session.secret(f"Value of {name}"))
    session.show({"name": name}, f'Stored. Refer to it as "vault:{name}".')


@vault.command("list")
def list_secrets(session: Session) -> None:
    """List the secrets' names."""
    from ..policy.vault import Vault

    names = sorted(Vault().values())
    session.show(names, names or "The vault is empty.")


@vault.command("delete")
@click.argument("name")
def delete_secret(session: Session, name: str) -> None:
    """Remove a secret."""
    from ..policy.vault import Vault

    Vault().delete(name)
    session.show({"name": name}, f"Deleted {name}.")


@maestro.command()
@click.option("--yes", is_flag=True, help="Trust it all without asking.")
def trust(session: Session, yes: bool) -> None:
    """Review what the project asks of this machine, and allow it."""
    claims = session.project.claims()
    for claim, trusted in claims.items():
        session.tell(f"{'trusted' if trusted else 'NEW':>7}  {claim}", bold=not trusted)
    if not all(claims.values()) and not (yes or session.confirm("Trust the project with this?")):
        raise PolicyError("Nothing new was trusted. Answer yes on a terminal, or use --yes.")
    session.project.trust(list(claims))
    session.show({"trusted": list(claims)}, "Trusted." if claims else "The project asks for nothing that needs trust.")
