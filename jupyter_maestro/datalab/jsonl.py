"""Write JSONL that other people's loaders read."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..disk import whole_file
from ..jsontext import Json, dump

# `datasets` takes the columns' types from a file's first 10 MB, and fails on what it meets only later.
SURELY_SEEN = 1 << 20
MOST_MOVED, MOST_SHAPES = 50, 100_000
_LISTS_OF_RECORDS = (".events", ".messages", ".tools", ".conversations", ".artifacts")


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


def write_lines(path: Path, lines: Iterable[Json]) -> str:
    """Gives the file's SHA-256. A late line with a new shape, such as the first reward, is moved to the front."""
    seen: set[object] = set()
    moved: list[bytes] = []
    with whole_file(path) as file, tempfile.TemporaryFile(dir=path.parent) as rest:
        for line in lines:
            data = dump(line) + b"\n"
            if not data.isascii():
                for separator in "\u2028\u2029\x85":  # some readers end a line at these
                    data = data.replace(separator.encode(), b"\\u%04x" % ord(separator))
            shape = set(_shape(line))
            if not shape <= seen and rest.tell() > SURELY_SEEN and len(moved) < MOST_MOVED:
                moved.append(data)
            else:
                rest.write(data)
            if len(seen) < MOST_SHAPES:
                seen |= shape
        rest.seek(0)
        content = hashlib.sha256()
        for chunks in (moved, iter(lambda: rest.read(1 << 20), b"")):
            for chunk in chunks:
                file.write(chunk)
                content.update(chunk)
    return content.hexdigest()
