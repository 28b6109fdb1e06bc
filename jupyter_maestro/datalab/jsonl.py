"""Write JSONL that other people's loaders read."""

import hashlib
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..disk import whole_file
from ..jsontext import Json, dump

# `datasets` takes the columns' types from a file's first 10 MB, and fails on what it meets only later.
SURELY_SEEN = 1 << 20
MOST_MOVED = 50


def _shape(line: Json) -> set[object]:
    shape: set[object] = set()
    for column, value in line.items():
        if isinstance(value, dict):
            shape.update((column, key, type(item), item in ([], {})) for key, item in value.items())
        elif isinstance(value, list):
            shape.update((column, key) for key in set[str]().union(*value))
        else:
            shape.add((column, type(value)))
    return shape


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
            shape = _shape(line)
            if not shape <= seen and rest.tell() > SURELY_SEEN and len(moved) < MOST_MOVED:
                moved.append(data)
            else:
                rest.write(data)
            seen |= shape
        rest.seek(0)
        content = hashlib.sha256()
        for chunks in (moved, iter(lambda: rest.read(1 << 20), b"")):
            for chunk in chunks:
                file.write(chunk)
                content.update(chunk)
    return content.hexdigest()
