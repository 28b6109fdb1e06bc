"""A project, a model server and a table, for one suite."""

import contextlib
import subprocess
import sys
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


def report(measure: str, ours: str, beside: str, ratio: float) -> None:
    print(f"| {measure} | {ours} | {beside} | {ratio:.2f} |", flush=True)
