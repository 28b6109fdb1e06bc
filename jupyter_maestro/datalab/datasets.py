"""Read a dataset as a stream of rows: CSV, JSON, JSONL, Parquet, a DataFrame, or dicts."""

import contextlib
import csv
import datetime
import decimal
import itertools
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

from ..disk import user_path
from ..errors import InputError
from ..jsontext import MAX_DEPTH, Json, parse, parse_start

MAX_ROW_CHARACTERS = 32 << 20
HEADER_WITHIN = 30
DELIMITERS = ",;\t|"

Dataset = str | os.PathLike[str] | Iterable[Mapping[str, Any]] | Any  # or a DataFrame
Rows = Iterator[tuple[str, Json]]  # each with where it is, for messages


def column_key(name: str) -> str:
    """Names that differ only in letter case or in spaces are the same column."""
    return "_".join(name.casefold().split())


def read_rows(dataset: Dataset, wanted: set[str], encoding: str | None = None, delimiter: str | None = None) -> Rows:
    """`wanted` are the columns that will be used. They tell a CSV file's header from a title above it."""
    if isinstance(dataset, str | os.PathLike):
        return _file(user_path(dataset), wanted, encoding, delimiter)
    if (pandas := sys.modules.get("pandas")) and isinstance(dataset, pandas.DataFrame):
        columns = _columns([str(name) for name in dataset.columns], "The DataFrame")
        dataset = (dict(zip(columns, row, strict=True)) for row in dataset.itertuples(index=False, name=None))
    if isinstance(dataset, Mapping) or not isinstance(dataset, Iterable):
        raise InputError("A dataset is the path of a file, a DataFrame, or a list of dicts.")
    return _objects(dataset)


def _objects(rows: Iterable[Any]) -> Rows:
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InputError(f"Row {index} is a {type(row).__name__}, not a dict.")
        try:
            yield f"Row {index}", plain(row)
        except ValueError as error:
            raise InputError(f"Row {index}: {error}.") from None


def plain(value: Any, depth: int = 0) -> Any:
    """The value as JSON holds it."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal | os.PathLike):
        return str(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return plain(value.tolist(), depth + 1)
    raise ValueError(f"a {type(value).__name__} cannot be stored as JSON. Turn it into text first")


def _file(path: Path, wanted: set[str], encoding: str | None, delimiter: str | None) -> Rows:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        yield from _parquet(path)
        return
    if suffix not in (".csv", ".tsv", ".jsonl", ".ndjson", ".json"):
        raise InputError(f"{path} is not a .csv, .tsv, .jsonl, .json or .parquet file. Save it as one of those.")
    if delimiter is not None and len(delimiter := delimiter.replace("\\t", "\t")) != 1:
        raise InputError(f"A delimiter is one character, not {delimiter!r}.")
    try:
        with path.open(encoding=encoding or "utf-8-sig", newline="") as file:
            if suffix.endswith("sv"):
                yield from _csv(path, _lines(path, file), wanted, delimiter)
            else:
                yield from _document(path, file) if _is_document(file) else _jsonl(path, _lines(path, file))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding: Excel on Windows "
            'saves CSV as cp1252, and "Unicode text" as utf-16.'
        ) from None
    except LookupError:
        raise InputError(f"There is no encoding named {encoding!r}.") from None


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS), ""), 1):
        if len(line) == MAX_ROW_CHARACTERS:
            raise InputError(f"{path}, line {number}: it is longer than {MAX_ROW_CHARACTERS >> 20} MB.")
        if number == 1 and "\0" in line:  # UTF-16 with no byte-order mark decodes as UTF-8
            raise UnicodeError
        yield line.removeprefix("\ufeff")


def _parquet(path: Path) -> Rows:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            names = _columns(file.schema_arrow.names, str(path))
            batches = (batch.rename_columns(names).to_pylist() for batch in file.iter_batches(256))
            yield from _objects(itertools.chain.from_iterable(batches))
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def _is_document(file: TextIO) -> bool:
    """Whether it is one JSON list, or objects that are spread over lines."""
    start = file.read(4096)
    file.seek(0)
    return bool(re.match(r"[\s\ufeff]*(\[\s*[{\]]|\{[ \t]*[\r\n])", start))


def _document(path: Path, file: TextIO) -> Rows:
    """An object at a time, so that a large list is never in memory whole."""
    text, position, number, depth = "", 0, 0, 0
    while True:
        gap = re.compile(r"[\s\ufeff,\[\]]*").match(text, position)
        assert gap
        depth, position = depth + gap[0].count("[") - gap[0].count("]"), gap.end()
        try:
            row, position = parse_start(text, position)
        except ValueError as error:
            more = file.read(max(1 << 20, len(text) - position)) if len(text) - position < MAX_ROW_CHARACTERS else ""
            if not more and position == len(text) and not depth:
                return
            if not more:
                cause = getattr(error, "msg", error)
                raise InputError(f"{path}, object {number + 1}: it is not JSON, or is cut off ({cause}).") from None
            text, position = text[position:] + more, 0
            continue
        number += 1
        if not isinstance(row, dict) or depth > 1:
            raise InputError(f"{path}, object {number}: it is not a JSON object. The file must be a list of them.")
        yield f"{path}, object {number}", row


def _jsonl(path: Path, lines: Iterator[str]) -> Rows:
    for number, line in enumerate(lines, 1):
        if line.strip():
            where = f"{path}, line {number}"
            try:
                row = parse(line)
            except ValueError as error:
                cause = getattr(error, "msg", error)
                raise InputError(f"{where}: it is not JSON ({cause}). Each line must be one whole object.") from None
            if not isinstance(row, dict):
                raise InputError(f"{where}: it is not a JSON object. Each line must be one, as in {{...}}.")
            yield where, row


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _header(sample: list[str], wanted: set[str], delimiter: str) -> tuple[tuple[int, ...], int]:
    """How well the likeliest header fits with this delimiter, and which record it is."""
    records: list[list[str]] = []
    with contextlib.suppress(csv.Error):  # the real reading reports it
        records.extend(itertools.islice(csv.reader(sample, delimiter=delimiter), HEADER_WITHIN))
    widths = Counter(len(cells) for cells in records if _filled(cells))
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    candidates = []
    for position, cells in enumerate(records):
        if filled := _filled(cells):
            named = len(wanted.intersection(map(column_key, cells)))
            # With no name to go by, only a lone cell above a wider table is a title.
            fit = (named, filled > 1 or usual == 1, len(cells) == usual or not named)
            candidates.append((fit, -position, filled))
            if filled >= usual and (usual > 1 or len(candidates) == 3):  # no title: what follows is data
                break
    fit, position, filled = max(candidates, default=((0, False, False), 0, 0))
    return (fit[0], filled > 1, filled > 1 and fit[2], filled), -position


def _padded(sample: list[str], delimiter: str, header: int) -> bool:
    """Whether the file was typed with a space after each separator."""
    with contextlib.suppress(csv.Error):
        records = list(itertools.islice(csv.reader(sample, delimiter=delimiter), header, header + 2))
        cells = records[0][1:] + records[1][1:2] if len(records) == 2 else []
        return len(cells) > 1 and all(cell.startswith(" ") for cell in cells)
    return False


def _columns(cells: list[str], where: str) -> list[str]:
    names = [cell.strip() or f"column_{position}" for position, cell in enumerate(cells, 1)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{where}: two columns are named {twice[0]!r}. Rename one.")
    return names


def _csv(path: Path, lines: Iterator[str], wanted: set[str], delimiter: str | None) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    sample, wanted = list(itertools.islice(lines, 10 * HEADER_WITHIN)), set(map(column_key, wanted))
    choices = delimiter or ("\t" if path.suffix.lower() == ".tsv" else "") + DELIMITERS
    fits = {choice: _header(sample, wanted, choice) for choice in choices}
    delimiter = max(fits, key=lambda choice: fits[choice][0])
    padded = _padded(sample, delimiter, fits[delimiter][1])
    reader = csv.reader(itertools.chain(sample, lines), delimiter=delimiter, strict=True, skipinitialspace=padded)
    columns: list[str] = []
    unnamed: set[str] = set()
    line = 1
    try:
        for position, cells in enumerate(reader):
            where, line = f"{path}, line {line}", reader.line_num + 1
            if position == fits[delimiter][1]:
                header, columns = cells, _columns(cells, where)
                unnamed = {name for name, cell in zip(columns, cells, strict=True) if not cell.strip()}
            elif columns and _filled(cells):
                if len(cells) > len(columns) or not unnamed.issuperset(columns[len(cells) :]):
                    raise InputError(
                        f"{where}: it has {len(cells)} cells, and the header has {len(header)}. Put quotes around "
                        f"a cell that holds {delimiter!r} or a line break, or name the separator with --delimiter."
                    )
                yield (where, {n: cell for n, cell in zip(columns, cells, strict=False) if cell or n not in unnamed})
    except csv.Error as error:
        raise InputError(
            f'{path}, line {line}: a quote is out of place ({error}). Inside quotes, write it as "".'
        ) from None
