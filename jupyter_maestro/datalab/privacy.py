"""What leaves the store loses people's platform ids, well-known credentials, and the user's own account name.

This works on stored JSON as bytes, before it is parsed, so every format gets the same result at little cost.
All that it writes is plain ASCII, which keeps the JSON valid.
"""

import contextlib
import hmac
import json
import os
import re
from pathlib import Path

from ..disk import whole_file
from ..jsontext import dump
from ..policy.approvals import whoami
from ..policy.secrets import Redactor

KEY_FILE = "pseudonym.key"
SHORTEST_IN_TEXT = 5  # a shorter id, such as 7, is replaced only where a field names it
_REMOVED = b"[credential removed]"
_START = rb"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt]))"
# Each has a piece of text that is quick to look for first.
_CREDENTIALS = [
    (hint, re.compile(_START + pattern))
    for hint, pattern in (
        (b"sk-", rb"sk-(?:(?:ant|proj|or|svcacct)-[\w-]{20,}|[A-Za-z0-9]{20,})"),
        (b"k_live_", rb"[sr]k_live_\w{16,}"),
        (b"ghp_", rb"ghp_\w{30,}"),
        (b"gho_", rb"gho_\w{30,}"),
        (b"ghs_", rb"ghs_\w{30,}"),
        (b"github_pat_", rb"github_pat_\w{30,}"),
        (b"glpat-", rb"glpat-[\w-]{20,}"),
        (b"hf_", rb"hf_[A-Za-z0-9]{30,}"),
        (b"xox", rb"xox[abeprs]-[\w-]{10,}"),
        (b"AKIA", rb"AKIA[A-Z0-9]{16}\b"),
        (b"ASIA", rb"ASIA[A-Z0-9]{16}\b"),
        (b"AIza", rb"AIza[\w-]{35}"),
        (b"eyJ", rb"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"),
        (b"Bearer ", rb"(?<=Bearer )[\w.~+/-]{20,}=*"),
        (
            b"PRIVATE KEY",
            rb"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w+/=:, -]|\\+[nr])*?-----END [A-Z ]*PRIVATE KEY-----",
        ),
    )
]
_PASSWORD_IN_URL = re.compile(rb"(://[^\s\"\\/:@]{1,100}:)[^\s\"\\/@$<{]{3,200}(?=@\w)")
# The end of a field's name, and its value, in JSON, in JSON inside a string, or in prose.
_ID_FIELD = re.compile(
    rb"(?:_id|Id|ID|_ID| id|ername|er_name|erName)\\*[\"']?(?: ?[:=] ?| is )\\*([\"']?)-?(@?[\w.@+-]*\w)"
)
_OWNER = re.compile(rb"(?:user|sender|author|chat|member|customer|slack|discord|telegram) ?$|us$", re.IGNORECASE)
_NOT_DISTINCT = re.compile(rb"[a-z_]+|\d+[.eE][\d.eE+-]*")  # an ordinary word or key, or a fraction
_MENTION = re.compile(rb"<@!?([UW][A-Z0-9]{8,}|\d{15,20})[>|]")
_WORD = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")


def _key(store: Path) -> bytes:
    with contextlib.suppress(FileNotFoundError):
        return (store / KEY_FILE).read_bytes()
    fresh = store / f"{KEY_FILE}.{os.urandom(4).hex()}"
    with whole_file(fresh, 0o600) as file:
        file.write(os.urandom(32))
    with contextlib.suppress(FileExistsError):  # another process was first
        os.link(fresh, store / KEY_FILE)
    fresh.unlink()
    return (store / KEY_FILE).read_bytes()


def _replace_word(data: bytes, word: bytes, new: bytes) -> bytes:
    pieces = data.split(word)
    result = [pieces[0]]
    for before, after in zip(pieces, pieces[1:], strict=False):  # noqa: RUF007 - one list, not an iterator
        joined = before[-1:] and before[-1] in _WORD and before[-2:] not in (b"\\n", b"\\t", b"\\r")
        joined = joined or (after[:1] and after[0] in _WORD)
        in_a_number = word.isdigit() and (re.search(rb"\d\.$", before[-2:]) or re.match(rb"\.\d", after))
        result += (word if joined or in_a_number else new, after)
    return b"".join(result)


class Cleaner:
    def __init__(self, store: Path, redactor: Redactor, keep_identifiers: bool = False) -> None:
        self._redactor, self._key = redactor, None if keep_identifiers else _key(store)
        name = whoami().encode()
        self._home = b"/" + name, re.compile(rb"(/(?:home|Users)/)" + re.escape(name) + rb"(?![\w.-])")
        self.key_id = self._key and hmac.digest(self._key, b"", "sha256").hex()[:12]

    def _pseudonym(self, value: bytes) -> bytes:
        """A number stays a number, so that a field keeps its type."""
        hashed = hmac.digest(self._key or b"", value.removeprefix(b"@"), "sha256")
        return (
            b"%d" % (10**11 + int.from_bytes(hashed[:8]) % (9 * 10**11))
            if value.isdigit()
            else b"user_" + hashed[:6].hex().encode()
        )

    def _identifiers(self, data: bytes) -> bytes:
        values = set(_MENTION.findall(data)) if b"<@" in data else set()
        short: list[re.Match[bytes]] = []
        for found in _ID_FIELD.finditer(data):
            quoted, value = found.groups()
            # Unquoted, only what looks like an id: not the next word of a sentence, or a variable.
            plausible = quoted or value.isdigit() or re.match(rb"[A-Za-z@].*\d.*\d", value)
            if plausible and _OWNER.search(data, max(0, found.start() - 9), found.start()):
                if len(value) >= SHORTEST_IN_TEXT and not _NOT_DISTINCT.fullmatch(value):
                    values.add(value)
                else:
                    short.append(found)
        for found in reversed(short):
            data = data[: found.start(2)] + self._pseudonym(found[2]) + data[found.end(2) :]
        for value in sorted(values, key=lambda value: (-len(value), value)):
            data = _replace_word(data, value, self._pseudonym(value))
        return data

    def clean(self, data: bytes, changes: list[str]) -> bytes:
        def step(new: bytes, change: str) -> bytes:
            if new != data and change not in changes:
                changes.append(change)
            return new

        if self._redactor.may_occur_in(data):  # the vault may have grown since the run
            data = step(dump(self._redactor.scrub(json.loads(data))), "secrets were removed")
        for hint, pattern in _CREDENTIALS:
            if hint in data:
                data = step(pattern.sub(_REMOVED, data), "credentials were removed")
        if b"://" in data:
            data = step(_PASSWORD_IN_URL.sub(rb"\1" + _REMOVED, data), "credentials were removed")
        if self._home[0] in data:
            data = step(self._home[1].sub(rb"\1user", data), "your account's name was taken out of home paths")
        return step(self._identifiers(data), "user ids were pseudonymized") if self._key else data
