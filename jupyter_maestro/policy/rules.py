"""Decide a call: allow, ask or deny."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from ..config.load import Config
from ..config.schema import PolicyConfig, Rule, Verdict
from ..guest.paths import within
from .forbidden import forbidden
from .shell import read_script

Kind = Literal["read", "write", "shell"]
_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}


@dataclass(frozen=True)
class Decision:
    decision: Verdict
    reason: str
    # A rule that singles out a command asks even where its tool has been granted.
    grantable: bool = True


def _strictest(decisions: list[Decision]) -> Decision:
    return max(decisions, key=lambda found: (_STRICTNESS[found.decision], not found.grantable))


def _by_rule(rule: Rule) -> Decision:
    subject = f"the command {rule.command!r}" if rule.command else rule.tool
    reason = f"a rule says {rule.decision} for {subject}" + (f": {rule.reason}" if rule.reason else "")
    return Decision(rule.decision, reason, grantable=rule.command is None)


def _matches(text: str, pattern: str) -> bool:
    return fnmatchcase(text, pattern) or (pattern.endswith(" *") and fnmatchcase(text, pattern[:-2]))


def _common(first: list[str], second: list[str]) -> list[str]:
    return [a if within(a, b) else b for a in first for b in second if within(a, b) or within(b, a)]


class Policy:
    """The project's policy and the profile's. Where both have a say, the stricter wins."""

    def __init__(self, config: Config) -> None:
        self._layers = (config.project.policy, config.profile.policy)
        writable = ["/"]
        for layer in self._layers:
            writable = _common(writable, [str(Path("/", path)) for path in layer.write_paths])
        self._read_only = any(layer.write == "deny" for layer in self._layers)
        outermost = {path for path in writable if not any(p != path and within(path, p) for p in writable)}
        self.write_paths = () if self._read_only else tuple(sorted(path[1:] or "." for path in outermost))
        readable = [[str(config.path(path)) for path in layer.read_paths] for layer in self._set("read_paths")]
        self.read_paths = tuple(sorted(set(_common(readable[0], readable[-1])))) if readable else ()
        self.approval_timeout = min(p.approval_timeout for p in self._set("approval_timeout") or self._layers)

    def _set(self, key: str) -> list[PolicyConfig]:
        return [layer for layer in self._layers if key in layer.model_fields_set]

    def decide(self, tool: str, kind: Kind, command: str | None = None) -> Decision:
        if kind == "write" and not self.write_paths:
            why = 'policy.write is "deny"' if self._read_only else "write_paths allows nothing"
            return Decision("deny", f"the workspace is read-only: {why}")
        if command is None:
            return self._step(tool, kind, None)
        script = read_script(command)
        if harm := forbidden(script):
            return Decision("deny", f"{harm} is never allowed")
        decisions = [self._step(tool, kind, step) for step in dict.fromkeys(script.steps or [command])]
        # Only rules that restrict look through wrappers and paths: `sudo ./pytest` is not `pytest`.
        if restricting := [rule for rule in self._command_rules(tool) if rule.decision != "allow"]:
            forms = {command.strip(), *(" ".join([c.name, *c.words[1:]]) for c in script.commands)}
            decisions += [_by_rule(r) for r in restricting if any(_matches(f, r.command or "") for f in forms)]
        if script.doubt:
            decisions.append(Decision("ask", script.doubt))
        return _strictest(decisions)

    def _command_rules(self, tool: str) -> list[Rule]:
        return [r for layer in self._layers for r in layer.rules if r.command and fnmatchcase(tool, r.tool)]

    def allows_some_commands(self, tool: str, verdicts: tuple[Verdict, ...]) -> bool:
        return any(rule.decision in verdicts for rule in self._command_rules(tool))

    def _step(self, tool: str, kind: Kind, step: str | None) -> Decision:
        opinions: list[Decision] = []
        for layer in self._layers:
            rules = [
                rule
                for rule in layer.rules
                if fnmatchcase(tool, rule.tool)
                and (rule.command is None or (step is not None and _matches(step, rule.command)))
            ]
            opinions += map(_by_rule, rules)
            if not rules and kind in layer.model_fields_set:
                opinions.append(Decision(getattr(layer, kind), f'policy.{kind} is "{getattr(layer, kind)}"'))
        if opinions:
            return _strictest(opinions)
        if kind == "read":
            return Decision("allow", "workspace reads run at once")
        return Decision("ask", f'policy.{kind} is "ask"')
