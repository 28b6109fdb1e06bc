"""Find well-known shapes of credentials in JSON text, where a line break is an escape."""

import re

REMOVED = b"[credential removed]"
# What may stand just before a word: also an escape, a terminal's colour code, or a URL's encoding.
_BOUNDARY = re.compile(rb"(?:[^\w\\]|\\\\|\\[nrt]|\[[\d;]*m|%[0-9A-F]{2})\Z")
_KEY_MARK = rb"[A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_KEY_LINES = rb"(?:(?:\\+[nrt]|[ \d:>|+-]){1,20}+[A-Za-z0-9+/=]{16,}+)+"
_GAP = rb"[\\\"' :=]{1,12}"
# Each starts with plain letters, for a quick search. A group is a label that stays, and may start inside a word.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        rb"sk-(?:(?:ant|proj|or|svcacct|admin)-[\w-]{20,}|[A-Za-z0-9]{20,})",
        rb"(k_live_)\w{16,}",
        rb"gsk_[A-Za-z0-9]{30,}",
        rb"gh[opsu]_\w{30,}",
        rb"github_pat_\w{30,}",
        rb"glpat-[\w-]{20,}",
        rb"hf_[A-Za-z0-9]{30,}",
        rb"x(?:ox[abeprs]|app-\d)-[\w-]{10,}",
        rb"(k\.com/services/)T\w+/B\w+/\w{20,}",  # a Slack webhook
        rb"(:)(?<=\d{8}:)AA[\w-]{33}",  # a Telegram bot
        rb"A(?:[KS]IA[A-Z0-9]{16}\b|Iza[\w-]{35})",
        rb"(cret_?[aA]ccess_?[kK]ey%b)[A-Za-z0-9/+]{40}" % _GAP,
        rb"(SECRET_ACCESS_KEY%b)[A-Za-z0-9/+]{40}" % _GAP,
        rb"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
        rb"(rer )(?<=[Bb]earer )(?=[a-z_./-]*+.?[a-z_./-]*+[A-Z\d])[\w.~+/-]{20,}=*",
        rb"(zation%b[Bb]asic )(?=[a-z]*+[A-Z\d]\w*?[A-Z\d])[A-Za-z0-9+/]{8,}=*" % _GAP,
        rb"-----BEGIN %b(?:(?:[\w+/=:,.>| -]|\\+[nrt]){0,16000}?-----END %b|%b)" % (_KEY_MARK, _KEY_MARK, _KEY_LINES),
        rb"(://[^\s\"\\/:@]{0,100}:)(?![$<{]|\d+[?#,])[^\s\"\\/]{3,200}(?=@\w)",  # a password in a URL
    )
]


def starts_word(data: bytes, position: int) -> bool:
    return not position or bool(_BOUNDARY.search(data, max(0, position - 12), position))


def _removed(found: re.Match[bytes]) -> bytes:
    if found.lastindex:
        return found[1] + REMOVED
    return REMOVED if starts_word(found.string, found.start()) else found[0]


def remove(data: bytes) -> bytes:
    for shape in _SHAPES:
        data = shape.sub(_removed, data)
    return data
