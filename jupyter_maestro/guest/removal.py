"""Remove what untrusted code left: at any depth, with any modes, and following no link."""

from __future__ import annotations

import os
import stat

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def remove(path: str) -> None:
    if stat.S_ISDIR(os.lstat(path).st_mode):
        empty(path)
        os.rmdir(path)
    else:
        os.unlink(path)


def empty(path: str) -> None:
    # One open folder at a time, so that neither descriptors nor the length of a path run out.
    here = _enter(path, None)
    above: list[tuple[os.stat_result, str, list[str]]] = []
    try:
        folders = _remove_files(here)
        while folders or above:
            if folders:
                name = folders.pop()
                above.append((os.fstat(here), name, folders))
                here = _swap(here, _enter(name, here))
                folders = _remove_files(here)
            else:
                expected, name, folders = above.pop()
                here = _swap(here, os.open("..", _FOLDER, dir_fd=here))
                if not os.path.samestat(expected, os.fstat(here)):
                    raise OSError(f"{path} was rearranged while it was being emptied")
                os.rmdir(name, dir_fd=here)
    finally:
        os.close(here)


def _swap(old: int, new: int) -> int:
    os.close(old)
    return new


def _enter(name: str, parent: int | None) -> int:
    try:
        folder = os.open(name, _FOLDER, dir_fd=parent)
    except PermissionError:
        os.chmod(name, 0o700, dir_fd=parent)
        folder = os.open(name, _FOLDER, dir_fd=parent)
    if os.fstat(folder).st_mode & 0o700 != 0o700:
        os.fchmod(folder, 0o700)
    return folder


def _remove_files(folder: int) -> list[str]:
    with os.scandir(folder) as scan:
        entries = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in scan]
    for name, is_folder in entries:
        if not is_folder:
            os.unlink(name, dir_fd=folder)
    return [name for name, is_folder in entries if is_folder]
