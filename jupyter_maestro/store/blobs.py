"""Content-addressed bodies: large ones as files, small ones in the database, where they cost no inode."""

import hashlib
import re
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from ..disk import whole_file
from ..errors import StoreError
from .database import Database

LARGE = 64 << 10


@dataclass(frozen=True)
class Blob:
    hash: str
    data: bytes

    @classmethod
    def of(cls, data: bytes) -> "Blob":
        return cls(hashlib.sha256(data).hexdigest(), data)


def _path(database: Database, name: str) -> Path:
    if not re.fullmatch("[0-9a-f]{64}", name):
        raise StoreError(f"{name!r} is not the hash of stored content.")
    return database.folder / "blobs" / name[:2] / name


def write_file(database: Database, blob: Blob) -> None:
    if not (path := _path(database, blob.hash)).exists():
        with whole_file(path) as file:
            file.write(blob.data)


def insert(database: Database, connection: sqlite3.Connection, run: str | None, blob: Blob) -> None:
    large = len(blob.data) > LARGE
    if large:  # under the write lock, where `sweep` cannot take the file away
        write_file(database, blob)
    connection.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (blob.hash, None if large else blob.data))
    connection.execute("INSERT OR IGNORE INTO blob_uses VALUES (?, ?)", (run or "", blob.hash))


def read(database: Database, name: str) -> bytes:
    rows = database.read("SELECT data FROM blobs WHERE hash = ?", (name,))
    if rows and rows[0]["data"] is not None:
        return bytes(rows[0]["data"])
    try:
        return _path(database, name).read_bytes()
    except OSError as error:
        raise StoreError(f"Stored content {name} cannot be read: {error.strerror}.") from None


async def sweep(database: Database) -> None:
    """Remove the content that no run uses."""
    await database.execute("DELETE FROM blobs WHERE hash NOT IN (SELECT hash FROM blob_uses)")

    def remove_files(connection: sqlite3.Connection) -> None:
        kept = {row[0] for row in connection.execute("SELECT hash FROM blobs WHERE data IS NULL")}
        for path in database.folder.glob("blobs/*/[0-9a-f]*"):
            if path.name not in kept:
                _path(database, path.name).unlink(missing_ok=True)

    await database.write(remove_files)
