"""Tool calls as the text that each model family writes, and that a server's parser of that name reads back."""
# ruff: noqa: RUF001 - DeepSeek's tokens have full-width bars

import contextlib
import hashlib
import json
import keyword
import re
from collections.abc import Callable

from ...jsontext import Json
from ...store.events import ToolCall
from .common import CannotHold, arguments, tagless_json

Writer = Callable[[str, list[ToolCall], list[Json]], str]


def _name(call: ToolCall) -> str:
    if not re.fullmatch(r"[\w.-]+", name := call["function"]["name"]):
        raise CannotHold("a tool's name has characters that the parser does not take")
    return name


def _after(text: str, marks: str, calls: str, joint: str = "\n") -> str:
    if re.search(marks, text):
        raise CannotHold("the text beside a tool call holds one of the parser's own marks")
    return f"{text}{joint}{calls}" if text else calls


def hermes(text: str, calls: list[ToolCall], _: list[Json]) -> str:
    objects = (tagless_json({"name": _name(call), "arguments": arguments(call)}) for call in calls)
    return _after(text, "</?tool_call>", "\n".join(f"<tool_call>\n{o}\n</tool_call>" for o in objects))


def llama3_json(text: str, calls: list[ToolCall], _: list[Json]) -> str:
    if len(calls) > 1:
        raise CannotHold("Llama 3 takes one call in a turn")
    call = tagless_json({"name": _name(calls[0]), "parameters": arguments(calls[0])})
    return _after(text, r"<\|python_tag\|>", call, "<|python_tag|>")


def mistral(text: str, calls: list[ToolCall], _: list[Json]) -> str:
    ids = (hashlib.sha256(f"{n}{call}".encode()).hexdigest()[:9] for n, call in enumerate(calls))
    objects = [{"name": _name(c), "arguments": arguments(c), "id": id} for c, id in zip(calls, ids, strict=True)]
    listed = tagless_json(objects).replace("[TOOL_CALLS]", "\\u005bTOOL_CALLS]")
    return _after(text, r"\[TOOL_CALLS\]", f"[TOOL_CALLS] {listed}", "")


def _bare_values(call: ToolCall, tools: list[Json], closers: str, knows_null: bool) -> list[tuple[str, str]]:
    """For formats that write strings without quotes, whose parsers go by the schema or else guess."""
    function: Json = next((tool["function"] for tool in tools if tool["function"].get("name") == _name(call)), {})
    schemas, found = (function.get("parameters") or {}).get("properties") or {}, []
    for key, value in arguments(call).items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        declared = schemas.get(key, {}).get("type")
        if re.search(closers, key + text) or re.search(r"[<>\n]", key):
            raise CannotHold("an argument holds one of the parser's closing tags")
        ambiguous = declared is not None and (declared == "string") != isinstance(value, str)
        ambiguous &= not (value is None and knows_null)
        if isinstance(value, str):
            ambiguous |= value.strip().lower() in ("null", "none")
            with contextlib.suppress(ValueError):
                json.loads(value)
                ambiguous |= declared != "string"
        if ambiguous:
            raise CannotHold("an argument would come back with another type")
        found.append((key, text))
    return found


def qwen3_coder(text: str, calls: list[ToolCall], tools: list[Json]) -> str:
    blocks = []
    for call in calls:
        values = _bare_values(call, tools, r"</?(tool_call|function|parameter)[>=]", knows_null=True)
        parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values)
        blocks.append(f"<tool_call>\n<function={_name(call)}>\n{parameters}</function>\n</tool_call>")
    return _after(text, "</?tool_call>|<function=", "\n".join(blocks), "\n\n")


def glm45(text: str, calls: list[ToolCall], tools: list[Json]) -> str:
    blocks = []
    for call in calls:
        values = _bare_values(call, tools, r"</?(tool_call|arg_key|arg_value)>", knows_null=False)
        if any(value != value.strip() for _, value in values):
            raise CannotHold("an argument begins or ends with space, which the parser strips")
        pairs = "".join(f"<arg_key>{key}</arg_key>\n<arg_value>{value}</arg_value>\n" for key, value in values)
        blocks.append(f"<tool_call>{_name(call)}\n{pairs}</tool_call>")
    return _after(text, "</?tool_call>", "\n".join(blocks))


def deepseek_v3(text: str, calls: list[ToolCall], _: list[Json]) -> str:
    bodies = ((_name(call), tagless_json(arguments(call)).replace("```", "\\u0060``")) for call in calls)
    blocks = (
        f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>{n}\n```json\n{a}\n```<｜tool▁call▁end｜>" for n, a in bodies
    )
    return _after(text, "<｜tool▁", "<｜tool▁calls▁begin｜>" + "\n".join(blocks) + "<｜tool▁calls▁end｜>", "")


def kimi_k2(text: str, calls: list[ToolCall], _: list[Json]) -> str:
    blocks = "".join(
        f"<|tool_call_begin|>functions.{_name(call)}:{n}"
        f"<|tool_call_argument_begin|>{tagless_json(arguments(call))}<|tool_call_end|>"
        for n, call in enumerate(calls)
    )
    return _after(text, r"<\|tool_call", f"<|tool_calls_section_begin|>{blocks}<|tool_calls_section_end|>", "")


def _literal(value: object) -> str:
    """Parsers count brackets without minding quotes, so those inside strings are escaped."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(key)}: {_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_literal, value)) + "]"
    return re.sub(r"[\[\]]|<(?=\|)", lambda found: f"\\x{ord(found[0]):02x}", repr(value))


def pythonic(text: str, calls: list[ToolCall], _: list[Json]) -> str:
    written = []
    for call in calls:
        given = arguments(call)
        if not all(word.isidentifier() and not keyword.iskeyword(word) for word in (_name(call), *given)):
            raise CannotHold("a tool's or an argument's name is not a name in Python")
        written.append(f"{_name(call)}({', '.join(f'{key}={_literal(value)}' for key, value in given.items())})")
    return _after(text, r"\[\s*\w+\(", f"[{', '.join(written)}]")


def harmony(text: str, calls: list[ToolCall], _: list[Json]) -> str:
    start = "<|start|>assistant<|channel|>commentary"
    blocks = "".join(
        f"{start} to=functions.{_name(call)} <|constrain|>json<|message|>{tagless_json(arguments(call))}<|call|>"
        for call in calls
    )
    return (f"{start}<|message|>" if text else "") + _after(text, r"<\|\w+\|>", blocks, "<|end|>")


_ALL = (hermes, llama3_json, mistral, qwen3_coder, deepseek_v3, glm45, kimi_k2, pythonic, harmony)
PARSERS: dict[str, Writer] = {writer.__name__: writer for writer in _ALL}
