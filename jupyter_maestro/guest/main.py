"""Start the guest: a confined worker, under a warden that clears up after it however it ends."""

from __future__ import annotations

import contextlib
import os
import pwd
import signal
import sys

from . import landlock, linux, processes, seccomp
from .frames import KILLED
from .jobs import Shell
from .paths import Workspace
from .removal import empty
from .scratch import Scratch
from .server import Server, send
from .terminal import TerminalServer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main(settings: dict[str, Any]) -> None:
    os.chdir("/")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Commands have the same uid, and could otherwise reach the stream through /proc or ptrace.
    linux.prctl(linux.SET_DUMPABLE, 0)
    linux.prctl(linux.SET_CHILD_SUBREAPER, 1)
    if settings.get("keeper"):
        os.kill(1, signal.SIGUSR1)
    worker = os.fork()
    if not worker:
        os._exit(0 if _work(settings) else 1)
    _watch(worker, settings["abandoned"])
    os._exit(0)


def _watch(worker: int, abandoned: list[str]) -> None:
    while True:
        pid, status = os.waitpid(-1, os.WUNTRACED)  # a stopped worker is as good as dead
        if pid == worker:
            break
    if processes.reap()[1]:
        processes.kill()
        processes.reap()
    if os.WIFSIGNALED(status) or os.WIFSTOPPED(status):
        os.write(2, KILLED.encode())
    elif status == 0:  # the host has gone; after a crash, the next guest needs the files
        for folder in abandoned:
            with contextlib.suppress(OSError):
                empty(folder)


def _work(settings: dict[str, Any]) -> bool:
    """Says whether the host has surely gone. One that is only silent may be asleep."""
    linux.prctl(linux.SET_CHILD_SUBREAPER, 1)
    try:
        account = user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        account, user = f"uid {os.getuid()}", "user"
    # Before confinement, which must not open up the user's other terminals.
    pair = os.openpty() if settings["terminal"] else None
    if settings.get("landlock"):
        landlock.confine(**settings["landlock"])
    if settings.get("bubblewrap"):
        seccomp.beside_namespaces()
    workspace = Workspace(settings["root"], settings["write_paths"])
    scratch = Scratch(workspace, settings["disposable"], settings["temporary"], settings["watched"])
    shell = Shell({"USER": user, "LOGNAME": user, **os.environ, **settings["env"]})
    server = TerminalServer(workspace, shell, scratch, pair) if pair else Server(workspace, shell, scratch)
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        send(0, {"account": account, "python": sys.version.split()[0]})
        return server.serve(settings["patience"])
    return True
