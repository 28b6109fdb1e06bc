"""The server extension, beside JupyterLab's own files and terminals in the same server."""

import contextlib
import functools
import json
import re
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import websocket

from tests.support.jupyter import Jupyter, serving

from .batches import write_rows
from .bench import MAESTRO, Bench, report
from .calls import medians

BACKENDS = ("local", "docker")
WITHOUT_MAESTRO = 'c.ServerApp.jpserver_extensions = {"jupyter_maestro": False}'


def _listing(bench: Bench, jupyter: Jupyter) -> None:
    (folder := bench.folder / "workspace/many").mkdir(parents=True)
    for n in range(10_000):
        (folder / f"file-{n}.txt").write_text("text")
    for backend in BACKENDS:
        paths = f"maestro/backends/{backend}/api/contents/many", "api/contents/workspace/many"
        assert [len(jupyter("GET", path).json["content"]) for path in paths] == [10_000] * 2
        ours, stock = medians(5, *(functools.partial(jupyter, "GET", path) for path in paths))
        report(f"Listing 10,000 files, {backend}", f"{ours:.0f} ms", f"JupyterLab's own: {stock:.0f} ms", ours / stock)


@contextlib.contextmanager
def _terminal(jupyter: Jupyter, backend: str | None) -> Iterator[websocket.WebSocket]:
    prefix = "maestro/" if backend else ""
    name = jupyter("POST", f"{prefix}api/terminals", {"backend": backend} if backend else {}).json["name"]
    socket = websocket.create_connection(jupyter.socket_url(f"{prefix}terminals/websocket/{name}"), 30)
    socket.send(json.dumps(["stdin", "echo rea''dy; cat\r"]))
    while "ready" not in socket.recv():
        pass
    try:
        yield socket
    finally:
        jupyter("DELETE", f"{prefix}api/terminals/{name}")
        socket.shutdown()


def _keystrokes(jupyter: Jupyter) -> None:
    def press(socket: websocket.WebSocket) -> None:
        socket.send('["stdin", "q"]')
        while "q" not in socket.recv():
            pass

    for backend in BACKENDS:
        with _terminal(jupyter, backend) as sandbox, _terminal(jupyter, None) as host:
            ours, stock = medians(500, functools.partial(press, sandbox), functools.partial(press, host))
        report(f"A keystroke's echo, {backend}", f"{ours:.2f} ms", f"JupyterLab's own: {stock:.2f} ms", ours / stock)


def _download(bench: Bench, jupyter: Jupyter) -> None:
    def megabytes(field: str) -> float:
        status = Path(f"/proc/{jupyter.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024

    def fetch(path: str) -> tuple[float, float]:
        Path(f"/proc/{jupyter.process.pid}/clear_refs").write_text("5")  # forget the peak so far
        before, started = megabytes("VmRSS"), time.perf_counter()
        with jupyter.open("GET", path) as response:
            assert sum(map(len, iter(lambda: response.read(1 << 20), b""))) == 1 << 30
        return time.perf_counter() - started, max(0, megabytes("VmHWM") - before)

    with (bench.folder / "workspace/big").open("wb") as file:
        file.truncate(1 << 30)
    found = {backend: fetch(f"maestro/backends/{backend}/files/big") for backend in BACKENDS}
    stock = fetch("files/workspace/big")
    for backend, ours in found.items():
        texts = (f"{seconds:.1f} s, the server grows {growth:.0f} MB" for seconds, growth in (ours, stock))
        report(f"A 1 GB download, {backend}", next(texts), f"JupyterLab's own: {next(texts)}", ours[0] / stock[0])


def _status_under_load(bench: Bench, jupyter: Jupyter) -> None:
    def waits() -> tuple[float, float]:
        times = [medians(1, lambda: jupyter("GET", "api/status"))[0] for _ in range(200) if not time.sleep(0.02)]
        return statistics.median(times), statistics.quantiles(times, n=20)[-1]

    def drain(socket: websocket.WebSocket) -> None:
        with contextlib.suppress(websocket.WebSocketException, OSError):
            while socket.recv():
                pass

    idle = waits()
    rows = write_rows(bench, 5000)
    command = [MAESTRO, "batch", "run", rows, "--agent=worker", "--name=load", "--allow=*", "--backend=local"]
    quiet = {"cwd": bench.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "--concurrency=16"], **quiet) as batch, _terminal(jupyter, "local") as socket:
        socket.send(json.dumps(["stdin", "\x04yes\r"]))
        threading.Thread(target=drain, args=(socket,), daemon=True).start()
        time.sleep(3)
        busy = waits()
        assert batch.poll() is None
        batch.terminate()
    ours, beside = (f"{median:.1f} ms, 95% within {most:.1f}" for median, most in (busy, idle))
    report("`/api/status` during a batch and a flood", ours, f"idle: {beside}", busy[0] / idle[0])


def _start(bench: Bench) -> None:
    times: dict[str, list[float]] = {"": [], WITHOUT_MAESTRO: []}
    for round in range(7):
        for config, found in times.items():
            started = time.perf_counter()
            with serving(bench.folder, bench.folder / f".start-{round}-{len(config)}", config) as jupyter:
                jupyter("GET", "api/status")
                found.append(time.perf_counter() - started)
                assert (jupyter("GET", "maestro/api/terminals").status == 404) == bool(config)
    ours, stock = map(statistics.median, times.values())
    report("The server's start", f"{ours:.2f} s", f"without the extension: {stock:.2f} s", ours / stock)


def lab(bench: Bench) -> None:
    with bench.model(), serving(bench.folder, bench.folder / ".jupyter") as jupyter:
        _listing(bench, jupyter)
        _keystrokes(jupyter)
        _download(bench, jupyter)
        _status_under_load(bench, jupyter)
    _start(bench)
