"""`maestro demo`: the whole job, with a model's recorded turns in place of a model."""

from pathlib import Path

from . import bridge
from .config.load import FILE_NAME
from .errors import MaestroError
from .project import Project
from .scaffold import example_file

BATCH = "demo"
RECORDED_FROM = "SmolLM2-1.7B-Instruct"
_HEAD = f"""\
# Written by `maestro demo`. The model's turns are a replay, recorded from {RECORDED_FROM}.
default_backend = "local"

[models.main]
provider = "replay"
file = "recording.jsonl"

"""
_UNCONFINED = """
# This machine cannot confine commands. Only the recording's fixed commands run here.
[backends.local]
confine = false
"""


def prepare(folder: Path) -> Project:
    """Write the demo's project, and clear its last batch."""
    config = folder / FILE_NAME
    ours = config.is_file() and config.read_text(encoding="utf-8").startswith(_HEAD)
    if not ours and folder.exists() and any(folder.iterdir()):
        raise MaestroError(f"{folder} holds other files. Give the demo a new folder: maestro demo FOLDER")
    folder.mkdir(parents=True, exist_ok=True)
    texts = {FILE_NAME: _HEAD + example_file("agent.toml")}
    texts |= {name: example_file(name) for name in ("tasks.jsonl", "recording.jsonl")}
    if edited := [n for n, text in texts.items() if (folder / n).exists() and not _as_written(folder / n, text)]:
        raise MaestroError(f"{folder / edited[0]} was edited. Give the demo a new folder: maestro demo FOLDER")
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    project = Project.open(folder)
    if bridge.wait(project.runtime.backends.confinement(project.runtime.terms().config, "local")).refusal:
        config.write_text(texts[FILE_NAME] + _UNCONFINED, encoding="utf-8")
        project.trust()
    for batch in project.batches():
        if batch.name == BATCH:
            batch.delete()
    return project


def _as_written(path: Path, text: str) -> bool:
    return path.read_text(encoding="utf-8").removesuffix(_UNCONFINED) == text
