"""The first process of a shared container. It ends, and the container with it, after the last guest.

Guests come in by `docker exec`, so their parent is outside the container and shows as 0. Nothing
inside can forge that.
"""

from __future__ import annotations

import contextlib
import os
import signal
import time

FIRST_GUEST_WITHIN = 20
LINGER = 2  # lets one `maestro call` after another reuse the container


def parents() -> dict[int, int]:
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            found[int(name)] = int(file.read().rpartition(b")")[2].split()[1])
    return found


def keep() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # A guest says that it has come, in case it is gone again before the next look.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    deadline = time.monotonic() + FIRST_GUEST_WITHIN
    while True:
        used = signal.sigtimedwait([signal.SIGUSR1], 0.25) is not None
        for pid, parent in parents().items():
            if parent == 1:  # its guest was killed, so nobody else will stop it
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            used = used or (parent == 0 and pid != 1)
        if used:
            deadline = time.monotonic() + LINGER
        elif time.monotonic() > deadline:
            return


if __name__ == "__main__":
    keep()
