"""Find well-known shapes of credentials in JSON text, where a line break is an escape."""

import re

REMOVED = b"[credential removed]"
# What may stand just before a word: also an escape, a terminal's colour code, or a URL's encoding.
_BOUNDARY = re.compile(rb"(?:[^\w\\]|\\\\|\\[nrt]|\[[\d;]*m|%[0-9A-F]{2})\Z")
_KEY_MARK = rb"[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_KEY_LINES = rb"(?:(?:\\+[nrt]|[ \d:>|+-]){1,20}+[A-Za-z0-9+/=]{16,}+)+"
# Each has lower-case text that is quick to look for first. What a group matches stays.
_SHAPES = [
    (hint, re.compile(pattern))
    for hint, pattern in (
        (b"sk-", rb"sk-(?:(?:ant|proj|or|svcacct|admin)-[\w-]{20,}|[A-Za-z0-9]{20,})"),
        (b"k_", rb"[sr]k_live_\w{16,}|gsk_[A-Za-z0-9]{30,}"),
        (b"ghp_", rb"ghp_\w{30,}"),
        (b"gho_", rb"gho_\w{30,}"),
        (b"ghs_", rb"ghs_\w{30,}"),
        (b"github_pat_", rb"github_pat_\w{30,}"),
        (b"glpat-", rb"glpat-[\w-]{20,}"),
        (b"hf_", rb"hf_[A-Za-z0-9]{30,}"),
        (b"xox", rb"xox[abeprs]-[\w-]{10,}"),
        (b"xapp-", rb"xapp-\d-[\w-]{10,}"),
        (b"hooks.slack.com", rb"(hooks\.slack\.com/services/)[\w/]{20,}"),
        (b":aa", rb"(bot)?\d{8,10}:AA[\w-]{33}"),
        (b"akia", rb"AKIA[A-Z0-9]{16}\b"),
        (b"asia", rb"ASIA[A-Z0-9]{16}\b"),
        (b"access", rb"(?i)((?:aws_)?secret_?access_?key[\\\"' :=]{1,12})[a-z0-9/+]{40}"),
        (b"aiza", rb"AIza[\w-]{35}"),
        (b"eyj", rb"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"),
        (b"bearer ", rb"([Bb]earer )(?=[a-z_./-]*+.?[a-z_./-]*+[A-Z\d])[\w.~+/-]{20,}=*"),
        (b"authorization", rb"(?i)(authorization[\\\"' :=]{1,12}basic )[a-z0-9+/]{8,}=*"),
        (
            b"private key",
            rb"-----BEGIN %b(?:(?:[\w+/=:,.>| -]|\\+[nrt]){0,16000}?-----END %b|%b)"
            % (_KEY_MARK, _KEY_MARK, _KEY_LINES),
        ),
    )
]
_PASSWORD_IN_URL = re.compile(rb"(://[^\s\"\\/:@]{0,100}:)(?![$<{]|\d+[?#,])[^\s\"\\/]{3,200}(?=@\w)")


def starts_word(data: bytes, position: int) -> bool:
    return not position or bool(_BOUNDARY.search(data, max(0, position - 12), position))


def _removed(found: re.Match[bytes]) -> bytes:
    return b"".join(found.groups(b"")) + REMOVED if starts_word(found.string, found.start()) else found[0]


def remove(data: bytes) -> bytes:
    lower = data.lower()
    for hint, pattern in _SHAPES:
        if hint in lower:
            data = pattern.sub(_removed, data)
    return _PASSWORD_IN_URL.sub(rb"\1" + REMOVED, data) if b"://" in data else data
