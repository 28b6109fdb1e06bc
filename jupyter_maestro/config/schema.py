"""The tables and keys of `maestro.toml`."""

import json
import posixpath
import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from ..errors import InputError, suggestion

Verdict = Literal["allow", "ask", "deny"]
OPENAI_URL = "https://api.openai.com/v1"
LONGEST_COMMAND_SECONDS = 3600


def _size(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d*[kmg]b?", text, re.IGNORECASE):
        raise ValueError(f"{text!r} is not a size such as '512m' or '4g'")
    return text


def _inside(path: str) -> str:
    clean = posixpath.normpath(path)
    if clean.split("/")[0] in ("", "..", "~") or "\0" in clean:
        raise ValueError(f"{path!r} must be relative to the workspace, and inside it")
    if re.search(r"[*?]", clean):
        raise ValueError(f"{path!r} is a pattern. Name a folder")
    if re.search(r"[^/]\.[a-z]{1,5}$", path):
        raise ValueError(f"{path!r} looks like a file, and only folders can be granted. If it is one, end it with '/'")
    return clean


def _reference(text: str) -> str:
    if not re.fullmatch(r"(vault|env):[\w.-]+", text):
        raise ValueError('a secret is written as "vault:NAME" or "env:NAME", never as its value')
    return text


def _params(params: dict[str, Any]) -> dict[str, Any]:
    if taken := params.keys() & {"model", "messages", "tools", "stream", "stream_options", "n"}:
        raise ValueError(f"{min(taken)!r} is set by Maestro, and cannot be a sampling parameter")
    try:
        json.dumps(params, allow_nan=False)
    except TypeError as error:
        raise ValueError(f"it cannot be sent as JSON: {error}") from None
    return params


def check_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.username or parts.password:
        raise ValueError("an address must hold no credentials. Refer to a secret instead")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"{url!r} is not an address such as 'http://127.0.0.1:11434/v1'")
    return url.rstrip("/")


Size = Annotated[str, AfterValidator(_size)]
Secret = Annotated[str, AfterValidator(_reference)]
Params = Annotated[dict[str, Any], AfterValidator(_params)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(gt=0)]


class Table(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False, defer_build=True)

    # Keys that have a meaning in the design and no code behind them.
    unbuilt: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: object) -> object:
        for key in table if isinstance(table, dict) else ():
            if key in cls.unbuilt:
                raise ValueError(f"{key!r} is not supported yet. Remove it")
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggestion(key, cls.model_fields)}")
        return table


class Arguments(Table):
    """Options from the command line, a widget or a program."""

    model_config = ConfigDict(strict=False)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        given = {key: value for key, value in given.items() if value is not None}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InputError(explain(error, given)) from None


class _Backend(Table):
    unbuilt = ("gpus", "mounts", "shell_init", "checkouts", "tags", "user", "workdir", "writable_root")

    root: str = Field("workspace", min_length=1)
    env: dict[str, str] = {}

    @field_validator("env")
    @classmethod
    def _plain(cls, env: dict[str, str]) -> dict[str, str]:
        for name, value in env.items():
            if not re.fullmatch(r"[A-Za-z_]\w*", name) or "\0" in value:
                raise ValueError(f"{name!r} cannot be an environment variable")
            if value.startswith(("vault:", "env:")):
                raise ValueError(f"{name!r} refers to a secret, and secrets are never put in a sandbox")
        return env


class LocalConfig(_Backend):
    type: Literal["local"] = "local"
    confine: Literal[True, False, "bubblewrap", "landlock"] = True


class DockerConfig(_Backend):
    type: Literal["docker"] = "docker"
    image: str = Field("python:3.12", min_length=1)
    memory: Size = "4g"
    cpus: float = Field(2, ge=0.01)
    pids: int = Field(512, ge=8)
    shm_size: Size = "256m"
    platform: str | None = None

    @field_validator("image")
    @classmethod
    def _fixed(cls, image: str) -> str:
        if "{" in image:
            raise ValueError("an image from a template is not supported yet. Name one image")
        return image


BackendConfig = LocalConfig | DockerConfig


class Rule(Table):
    tool: str = "*"
    command: str | None = None
    decision: Verdict
    reason: str | None = None


class PolicyConfig(Table):
    shell: Verdict = "ask"
    write: Verdict = "ask"
    write_paths: list[Annotated[str, AfterValidator(_inside)]] = ["."]
    read_paths: list[str] = []
    network: list[str] = []
    approval_timeout: Positive = 600
    rules: list[Rule] = []

    @field_validator("network")
    @classmethod
    def _none(cls, domains: list[str]) -> list[str]:
        if domains:
            raise ValueError("granting domains is not supported yet: commands have no network. Leave it empty")
        return domains


class Ceiling(PolicyConfig):
    """An administrator's limits. They only ever tighten."""

    unconfined: bool = False


class Price(Table):
    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(None, ge=0)


class OpenAIConfig(Table):
    unbuilt = ("tags",)

    provider: Literal["openai"] = "openai"
    base_url: Annotated[str, AfterValidator(check_address)] = OPENAI_URL
    model: str = Field(min_length=1)
    api_key: Secret | None = None
    params: Params = {}
    price: Price | None = None
    stream: bool | None = None
    timeout: Positive = 600
    max_retries: int = Field(6, ge=0)
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None

    @property
    def key_reference(self) -> str | None:
        return self.api_key or ("env:OPENAI_API_KEY" if self.base_url == OPENAI_URL else None)


class ReplayConfig(Table):
    provider: Literal["replay"]
    batch: str | None = None
    file: str | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.batch is None) == (self.file is None):
            raise ValueError("give either 'batch', a recorded batch's name, or 'file', a raw export")
        return self


ModelConfig = OpenAIConfig | ReplayConfig


class _Scorer(Table):
    weight: float = Field(1, ge=0)


class CommandScorer(_Scorer):
    type: Literal["command"]
    command: str
    files: dict[str, str] = {}
    timeout: float = Field(60, gt=0, le=LONGEST_COMMAND_SECONDS)
    marker: bool = False


class TextScorer(_Scorer):
    type: Literal["contains", "exact", "regex"]
    value: str
    ignore_case: bool = False


class NumberScorer(_Scorer):
    type: Literal["number"]
    value: Annotated[str, Field(strict=False, coerce_numbers_to_str=True)]
    tolerance: float = Field(0, ge=0)


ScorerConfig = CommandScorer | TextScorer | NumberScorer


class AgentConfig(Table):
    unbuilt = ("task", "require_tags", "setup", "setup_network", "repository", "commit")

    model: str | None = None
    backend: str | None = None
    system: str = ""
    prompt: str = "{{ prompt }}"
    tools: list[str] = ["workspace.*"]
    files: dict[str, str] = {}
    references: bool = True
    params: Params = {}
    max_turns: Count = 30
    max_seconds: Positive | None = None
    max_cost: Positive | None = None
    max_output_chars: int = Field(20_000, ge=100, le=1_000_000)
    max_artifact_bytes: int = Field(50_000_000, ge=0)
    pass_at: float = Field(1, ge=0, le=1)
    scorers: dict[str, Annotated[ScorerConfig, Field(discriminator="type")]] = {}

    @model_validator(mode="after")
    def _some_weight(self) -> Self:
        if self.scorers and not any(scorer.weight for scorer in self.scorers.values()):
            raise ValueError("at least one scorer needs a weight above 0")
        return self


class ToolConfig(Table):
    unbuilt = ("python",)

    backend: str | None = None


class ConfigFile(Table):
    unbuilt = ("routing", "mcp", "runners", "workflows", "channels", "web")

    default_backend: str | None = None
    backends: dict[str, Annotated[BackendConfig, Field(discriminator="type")]] = {}
    policy: PolicyConfig = Field(default_factory=PolicyConfig)
    models: dict[str, Annotated[ModelConfig, Field(discriminator="provider")]] = {}
    agents: dict[str, AgentConfig] = {}
    tools: dict[str, ToolConfig] = {}

    @field_validator("backends", mode="before")
    @classmethod
    def _default_type(cls, backends: Any) -> Any:
        for name, table in _tables(backends):
            table.setdefault("type", "docker" if name == "docker" or "image" in table else "local")
        return backends

    @field_validator("models", mode="before")
    @classmethod
    def _default_provider(cls, models: Any) -> Any:
        for _, table in _tables(models):
            table.setdefault("provider", "openai")
        return models

    @field_validator("tools", mode="before")
    @classmethod
    def _dotted_names(cls, tools: Any) -> Any:
        """Without quotes, TOML reads [tools.workspace.run] as a table inside a table."""
        for name, table in _tables(dict(_tables(tools)).get("workspace")):
            tools[f"workspace.{name}"] = table
            del tools["workspace"][name]
            if not tools["workspace"]:
                del tools["workspace"]
        return tools


def _tables(value: Any) -> list[tuple[str, dict[str, Any]]]:
    return [item for item in value.items() if isinstance(item[1], dict)] if isinstance(value, dict) else []


_UNBUILT_KINDS = {"ssh", "modal", "daytona", "anthropic", "http", "judge", "script", "python"}


def explain(error: ValidationError, given: object) -> str:
    """Name each wrong key, and what would be right."""
    lines: dict[str, str] = {}
    for problem in error.errors():
        keys, here = [], given
        for position, key in enumerate(problem["loc"], 1):
            if isinstance(here, list) or (isinstance(here, dict) and key in here):
                here = here[key]  # type: ignore[index]
            elif problem["type"] != "missing" or position < len(problem["loc"]):
                continue  # the name of a union's member, not a key
            keys.append(str(key))
        message, context = problem["msg"].removeprefix("Value error, "), problem.get("ctx", {})
        if problem["type"].startswith("union_tag"):
            keys.append(context["discriminator"].strip("'"))
            message = "it is missing"
        if problem["type"] in ("literal_error", "union_tag_invalid"):
            value = context.get("tag", problem["input"])
            choices = re.findall(r"(?!or\b)\b\w+", context.get("expected") or context["expected_tags"])
            fault = "not supported yet" if "tag" in context and value in _UNBUILT_KINDS else "not valid"
            message = f"{value!r} is {fault}. {suggestion(value, map(str.lower, choices))}"
        elif problem["type"] == "missing":
            message = "it is missing"
        lines.setdefault(".".join(keys), message)  # each member of a union has a complaint
    return "\n".join(f"{key}: {message}" if key else message for key, message in lines.items())
