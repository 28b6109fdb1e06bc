"""Write a batch's runs as a file, with a manifest beside it."""

import contextlib
import hashlib
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..agents.runtime import Runtime
from ..disk import whole_file
from ..errors import InputError, MaestroError, suggestion
from ..jsontext import Json
from ..store.records import Filters
from ..store.trajectory import Trajectory
from ..version import __version__
from . import sharegpt
from .jsonl import write_lines

MANIFEST_FORMAT = 1
_INDEX = "dataset_info.json"


def _raw(run: Trajectory, keep_reasoning: bool) -> tuple[Json, list[str]]:
    for message in () if keep_reasoning else run.messages:
        message.pop("reasoning", None)
    return vars(run), []


FORMATS: dict[str, Callable[[Trajectory, bool], tuple[Json, list[str]]]] = {"raw": _raw, "sharegpt": sharegpt.convert}
_UNBUILT_FORMATS = ("sharegpt-hermes", "openai", "trl", "atif")


@dataclass
class Report:
    path: str
    manifest: str
    format: str
    exported: int = 0
    replays: int = 0
    left_out: dict[str, int] = field(default_factory=dict)
    changed: dict[str, int] = field(default_factory=dict)


def holds_other_data(out: Path) -> bool:
    """Whether the file is anything but an earlier export, as it was written."""
    if not out.is_file() or not out.stat().st_size:
        return False
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError), out.open("rb") as file:
        written = json.loads(Path(f"{out}.manifest.json").read_bytes())["sha256"]
        return bool(hashlib.file_digest(file, "sha256").hexdigest() != written)
    return True


def refuse_other_data(out: Path) -> None:
    """A slip of the hand must not cost the dataset itself."""
    if holds_other_data(out):
        raise InputError(
            f"{out} is not an earlier export as it was written. Choose another path, or replace it with --yes."
        )


def export(runtime: Runtime, name: str, format: str, out: Path, filters: Filters, keep_reasoning: bool) -> Report:
    if format not in FORMATS:
        fault = "is not supported yet" if format in _UNBUILT_FORMATS else "is unknown"
        raise InputError(f"The format {format!r} {fault}. {suggestion(format, FORMATS)}")
    if out.exists() and not out.is_file():
        raise InputError(f"{out} is a folder or a device. Give the path of a file.")
    if out.name == _INDEX:
        raise InputError(f"{_INDEX} is LLaMA-Factory's index of datasets. Give the export another name.")
    batch, records, redactor = runtime.batches.get(name), runtime.records, runtime.redactor()
    report = Report(str(out), f"{out}.manifest.json", format)
    runs: list[str] = []
    left_out: list[tuple[str, str]] = []
    changed: list[tuple[str, str]] = []

    def lines() -> Iterator[Json]:
        for row in records.results(batch.id, filters):
            try:
                if format != "raw" and row["status"] == "error":
                    raise sharegpt.CannotHold("the run ended in an error")
                line, changes = FORMATS[format](records.load(row), keep_reasoning)
            except sharegpt.CannotHold as reason:
                left_out.append((row["id"], str(reason)))
            else:
                runs.append(row["id"])
                report.replays += row["replay"]
                changed.extend((row["id"], change) for change in changes)
                yield redactor.scrub(line)  # again: the vault may have grown since the run

    try:
        info = _dataset_info(out) if format == "sharegpt" else None
        sha256 = write_lines(out, lines())
        manifest = {
            "manifest_format": MANIFEST_FORMAT,
            "version": __version__,
            "batch": name,
            "format": format,
            "filters": asdict(filters),
            "reasoning": "keep" if keep_reasoning else "drop",
            "sha256": sha256,
            "replays": report.replays,
            "runs": runs,
            "left_out": [{"run_id": run, "reason": reason} for run, reason in left_out],
            "changed": [{"run_id": run, "change": change} for run, change in changed],
        }
        _write_json(Path(report.manifest), manifest)
        if info is not None:
            _write_json(out.with_name(_INDEX), info)
    except OSError as error:
        raise MaestroError(f"{out} could not be written: {error.strerror}.") from None
    report.exported = len(runs)
    report.left_out = dict(Counter(reason for _, reason in left_out))
    report.changed = dict(Counter(change for _, change in changed))
    return report


def _write_json(path: Path, value: Json) -> None:
    with whole_file(path) as file:
        file.write(json.dumps(value, indent=2, ensure_ascii=False).encode(errors="replace") + b"\n")


def _dataset_info(out: Path) -> Json:
    """LLaMA-Factory reads the tools only where its index of datasets maps them."""
    path = out.with_name(_INDEX)
    try:
        known = dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError):
        raise InputError(f"{path} is not a JSON object, so the export cannot be added to it.") from None
    taken = isinstance(known.get(out.stem), dict) and known[out.stem].get("file_name") != out.name
    return known | {out.name if taken else out.stem: {"file_name": out.name, **sharegpt.DATASET_INFO}}


def write_artifacts(runtime: Runtime, run: Trajectory, folder: Path) -> None:
    redactor = runtime.redactor()
    for artifact in run.artifacts:
        if not (path := folder / artifact["path"]).resolve().is_relative_to(folder.resolve()):
            raise MaestroError(f"{path} leads outside {folder}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(redactor.mask(runtime.records.content(artifact["hash"])))
        if artifact["executable"]:
            path.chmod(path.stat().st_mode | 0o100)


def check_folder(name: str, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"The output folder {folder} cannot be written: {error.strerror}.") from None
    if holds_other_data(path := folder / f"{name}.jsonl"):
        raise InputError(
            f"{path} exists, and is not an earlier export as it was written. Choose another output folder."
        )


def write_folder(runtime: Runtime, name: str, folder: Path) -> None:
    """A batch's output location: its raw trajectories, and each run's files."""
    export(runtime, name, "raw", folder / f"{name}.jsonl", Filters(), keep_reasoning=True)
    try:
        for row in runtime.records.results(runtime.batches.get(name).id):
            write_artifacts(runtime, runtime.records.load(row), folder / "artifacts" / row["id"])
    except OSError as error:
        raise MaestroError(f"The artifacts could not be written to {folder}: {error.strerror}.") from None
