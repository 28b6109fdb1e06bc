"""Write JSONL that other people's loaders read."""

import contextlib
import hashlib
import itertools
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from ..disk import whole_file
from ..jsontext import Json, dump

# `datasets` takes the columns' types from a file's first 10 MB, and fails on what it meets only later.
SURELY_SEEN = 1 << 20
MOST_MOVED, MOST_SHAPES = 50, 100_000
_LISTS_OF_RECORDS = (
    ".events",
    ".messages",
    ".tools",
    ".conversations",
    ".artifacts",
    ".steps",
    ".prompt",
    ".chosen",
    ".rejected",
)


def _shape(value: object, place: str = "") -> Iterator[object]:
    yield place, type(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _shape(item, f"{place}.{key}")
    elif isinstance(value, list):
        if place in _LISTS_OF_RECORDS:  # their keys say enough, and there are many of them
            yield from ((place, key) for key in set[str]().union(*value))
        else:
            for item in value:
                yield from _shape(item, f"{place}[]")


class LineWriter(contextlib.ExitStack):
    """The file takes its place when this is left without an error, after `finish`.

    A late line with a new shape, such as the first with a reward, is moved to the front.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._file = self.enter_context(whole_file(path))
        self._rest = self.enter_context(tempfile.TemporaryFile(dir=path.parent))  # noqa: SIM115 - this is its stack
        self._size = 0
        self._seen: set[object] = set()
        self._moved: list[bytes] = []

    def add(self, line: Json) -> str:
        """Gives a short hash of the line."""
        data = dump(line) + b"\n"
        if not data.isascii():
            for separator in "\u2028\u2029\x85":  # some readers end a line at these
                data = data.replace(separator.encode(), b"\\u%04x" % ord(separator))
        shape = set(_shape(line))
        if not shape <= self._seen and self._size > SURELY_SEEN and len(self._moved) < MOST_MOVED:
            self._moved.append(data)
        else:
            self._size += self._rest.write(data)
        if len(self._seen) < MOST_SHAPES:
            self._seen |= shape
        return f"{zlib.crc32(data):08x}"

    def finish(self) -> str:
        """Gives the file's SHA-256."""
        self._rest.seek(0)
        content = hashlib.sha256()
        for chunk in itertools.chain(self._moved, iter(lambda: self._rest.read(1 << 20), b"")):
            self._file.write(chunk)
            content.update(chunk)
        self._file.flush()
        return content.hexdigest()
