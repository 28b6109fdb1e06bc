"""Linux system calls that Python does not wrap."""

from __future__ import annotations

import ctypes
import os
import struct
import sys

IS_LINUX = sys.platform == "linux"

SET_DUMPABLE, SET_SECCOMP, CAPBSET_DROP, SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVS = 4, 22, 24, 36, 38

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes) -> int:
    # Variadic functions read whole registers, so every integer goes as a long.
    result: int = getattr(_libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def prctl(option: int, first: int, second: int | bytes = 0) -> None:
    if IS_LINUX:
        call("prctl", option, first, second, 0, 0)


def drop_privileges() -> None:
    prctl(SET_NO_NEW_PRIVS, 1)
    for capability in range(64):
        try:
            prctl(CAPBSET_DROP, capability)
        except OSError:  # past the last one, or an ordinary account, which has none to lose
            break
    call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))
