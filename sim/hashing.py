"""Checksums of data files. Hashing gigabytes takes longer than loading their cache, so it is done once."""

import re
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

from sim.storage import cache_folder, digest, file_digest, to_cache, write_text

REMEMBERED_BYTES = 2**24
"""Smaller files are hashed anew by each process."""


def hashes(*files: Path) -> dict[str, str]:
    """The SHA-256 of each file by its name, after its folder's name where two share one."""
    stats = {file: file.stat() for file in files if file.is_file()}
    names = Counter(file.name for file in stats)
    return {
        file.name if names[file.name] == 1 else f"{file.parent.name}/{file.name}": _hash(
            file.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino
        )
        for file, stat in stats.items()
    }


@cache
def _hash(path: Path, size: int, *stamps: int) -> str:
    if size < REMEMBERED_BYTES:
        return file_digest(path)
    note = cache_folder() / "checksums" / digest(path, size, stamps)
    with suppress(OSError, ValueError):
        if re.fullmatch("[0-9a-f]{64}", known := note.read_text(encoding="ascii")):
            return known
    checksum = file_digest(path)
    to_cache(write_text, note, checksum)
    return checksum
