"""List and search the workspace."""

from __future__ import annotations

import collections
import contextlib
import os
import re

from .frames import CHUNK
from .paths import Failed, Workspace, open_regular

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

SKIPPED = frozenset((".git", "node_modules"))
SHOWN_OF_A_LINE = 400


def walk(top: str, closed: frozenset[str], depth: int | None = None) -> Iterator[os.DirEntry[str]]:
    """Entries level by level, so that a cut list still shows the top. Links are not followed."""
    queue = collections.deque([(top, 1)])
    while queue:
        folder, level = queue.popleft()
        try:
            with os.scandir(folder) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError:
            if folder == top:
                raise
            continue
        for entry in entries:
            yield entry
            if entry.is_dir(follow_symlinks=False) and entry.name not in closed and level != depth:
                queue.append((entry.path, level + 1))


def tree(workspace: Workspace, path: str, depth: int | None, limit: int) -> tuple[dict[str, Any], bytes]:
    entries: list[dict[str, Any]] = []
    truncated = False
    for entry in walk(workspace.resolve(path), SKIPPED, depth):
        if entry.name in SKIPPED:
            continue
        if len(entries) == limit:
            truncated = True
            break
        kind = "link" if entry.is_symlink() else "folder" if entry.is_dir() else "file"
        with contextlib.suppress(OSError):  # it went away meanwhile
            size = entry.stat().st_size if kind == "file" else 0
            entries.append({"path": workspace.name(entry.path), "type": kind, "size": size})
    entries.sort(key=lambda entry: entry["path"].split("/"))
    return {"entries": entries, "truncated": truncated}, b""


def search(
    workspace: Workspace, path: str, pattern: str, glob: str | None, ignore_case: bool, limit: int
) -> dict[str, Any]:
    try:
        expression = re.compile(pattern, re.MULTILINE | (re.IGNORECASE if ignore_case else 0))
    except re.error as error:
        raise Failed(f"the pattern is not a regular expression: {error}") from None
    matches: list[dict[str, Any]] = []
    for real in _files(workspace, path, glob):
        with contextlib.suppress(OSError, Failed):
            for number, line, position in _matching_lines(real, expression):
                if len(matches) == limit:
                    return {"matches": matches, "truncated": True}
                start = max(0, min(position - SHOWN_OF_A_LINE // 4, len(line) - SHOWN_OF_A_LINE))
                end = start + SHOWN_OF_A_LINE
                place = {"path": workspace.name(real), "line": number}
                matches.append({**place, "text": line[start:end], "before": start > 0, "after": end < len(line)})
    return {"matches": matches, "truncated": False}


def _files(workspace: Workspace, path: str, glob: str | None) -> Iterator[str]:
    from fnmatch import fnmatchcase

    top = workspace.resolve(path)
    if os.path.isfile(top):
        yield top
        return
    globs = {glob, glob.replace("**/", "")} if glob else {"*"}
    for entry in walk(top, SKIPPED):
        names = (entry.name, entry.path[len(top) + 1 :], workspace.name(entry.path))
        if entry.is_file(follow_symlinks=False) and any(fnmatchcase(n, g) for n in names for g in globs):
            yield entry.path


def _matching_lines(path: str, expression: re.Pattern[str]) -> Iterator[tuple[int, str, int]]:
    with open_regular(path) as file:
        first = 1
        for block in iter(lambda: file.read(CHUNK) + file.readline(16 * CHUNK), b""):
            if b"\0" in block:
                return
            text = block.decode(errors="replace").replace("\r\n", "\n")
            if expression.search(text):
                lines = (text[:-1] if text.endswith("\n") else text).split("\n")
                for number, line in enumerate(lines, first):
                    found = expression.search(line)
                    if found:
                        yield number, line, found.start()
            first += text.count("\n")
