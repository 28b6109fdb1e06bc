"""The `maestro` command. Its modules import the core only when a command runs."""

import gc
import signal

from . import batches, calls, security, setup
from .base import maestro

__all__ = ["batches", "calls", "maestro", "main", "security", "setup"]


def main() -> None:
    # Imports make many objects and no garbage, and collecting during them is a fifth of the start.
    gc.set_threshold(50_000)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    maestro(prog_name="maestro")
