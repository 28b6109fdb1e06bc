"""Admit one host at a time: SQLite's WAL needs shared memory, which a network file system lacks."""

import contextlib
import fcntl
import os
import socket
from pathlib import Path

from ..disk import try_lock
from ..errors import StoreError


def this_host() -> str:
    # Containers on one kernel differ in name, and still share memory.
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return socket.gethostname()


def admit(folder: Path) -> int:
    """Join the store's users, for as long as the returned descriptor is open. Call it one at a time."""
    path = folder / "host"
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    if try_lock(descriptor):
        claim = f"{this_host()} {socket.gethostname()}".encode()
        if os.pread(descriptor, 1000, 0) != claim:
            os.ftruncate(descriptor, os.pwrite(descriptor, claim, 0))
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    host, _, name = os.pread(descriptor, 1000, 0).decode().partition(" ")
    if host != this_host():
        os.close(descriptor)
        raise StoreError(
            f"The store in {folder} is in use on {name}, and admits one host at a time. "
            "Close the project there, or set MAESTRO_STORE to a folder on this machine."
        )
    return descriptor
