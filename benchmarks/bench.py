"""A project, a model server and a table, for one suite."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tests.support import model_server

MAESTRO = Path(sys.executable).with_name("maestro")

CONFIG = """
[backends.docker]
image = "{image}"

[models.main]
base_url = "{url}"
model = "planned"
price = {{ input = 1.0, output = 5.0 }}

[agents.worker.scorers.answer]
type = "contains"
value = "{{{{ expected }}}}"
"""


@dataclass(frozen=True)
class Bench:
    folder: Path
    peer_python: Path
    image: str

    def configure(self, url: str = "http://127.0.0.1:1/v1") -> None:
        (self.folder / "maestro.toml").write_text(CONFIG.format(image=self.image, url=url))

    @contextlib.contextmanager
    def model(self, latency: float = 0) -> Iterator[str]:
        command = [sys.executable, "-P", model_server.__file__, str(latency)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                self.configure(url := server.stdout.readline().strip())
                yield url
            finally:
                server.kill()


def measured(command: list[str | Path], folder: Path) -> tuple[float, float, bytes]:
    """Seconds from start to exit, the peak memory in MB, and the output."""
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, output
    return time.perf_counter() - started, usage.ru_maxrss / 1024, output


def report(measure: str, ours: str, beside: str, ratio: float) -> None:
    print(f"| {measure} | {ours} | {beside} | {ratio:.3g} |", flush=True)
