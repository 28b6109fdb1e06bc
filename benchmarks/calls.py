"""One call, and the command's start."""

import functools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

from jupyter_maestro import Project

from .bench import MAESTRO, Bench, report


def medians(rounds: int, *actions: Callable[[], object]) -> list[float]:
    """In milliseconds. The actions take turns, so that drift hits them alike."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(rounds):
        for action, found in zip(actions, times, strict=True):
            started = time.perf_counter()
            action()
            found.append(time.perf_counter() - started)
    return [1000 * statistics.median(found) for found in times]


def quietly(*command: object) -> Callable[[], object]:
    return functools.partial(subprocess.run, list(map(str, command)), capture_output=True, check=True)


def start(bench: Bench) -> None:
    bench.configure()
    call = quietly(MAESTRO, "-C", bench.folder, "call", "workspace.run", "command=echo hi", "--backend", "local")
    bare, usage, called = medians(20, quietly(sys.executable, "-c", "pass"), quietly(MAESTRO, "--help"), call)
    report("`maestro --help`", f"{usage:.0f} ms", f"an empty Python program: {bare:.0f} ms", usage / bare)
    report("`maestro call`, local", f"{called:.0f} ms", f"an empty Python program: {bare:.0f} ms", called / bare)


def calls(bench: Bench) -> None:
    bench.configure()
    with Project.open(bench.folder) as project:
        for backend in ("local", "docker"):
            box = project.workspace(backend)
            assert box.run("echo hi").stdout == "hi\n"
            for command, rounds in (("echo hi", 1000), ("seq 1 10000000", 5)):
                ours, bare = medians(rounds, functools.partial(box.run, command), quietly("bash", "-c", command))
                report(f"`run({command!r})`, {backend}", f"{ours:.2f} ms", f"`bash -c`: {bare:.2f} ms", ours / bare)
