"""Entries in the cache folder.

An entry ends with its own checksum, and is put in place by rename. So a killed build leaves nothing, builds that race
leave one whole entry, and a damaged entry reads as a missing one.
"""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

_CHECKSUM_BYTES = 32


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:24]


def digest_files(files: Iterable[Path]) -> str:
    return digest([hashlib.sha256(file.read_bytes()).digest() for file in sorted(files)])


def read(entry: Path) -> bytes | None:
    try:
        stored = entry.read_bytes()
    except OSError:
        return None
    content = stored[:-_CHECKSUM_BYTES]
    return content if _checksum(entry, content) == stored[-_CHECKSUM_BYTES:] else None


def write(entry: Path, content: bytes) -> None:
    """With no cache to write to, nothing is kept, and the caller goes on."""
    from gradsmith.compiler.build.atomic import write_if_changed

    with contextlib.suppress(OSError):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_if_changed(entry, content + _checksum(entry, content))


def trim(folder: Path, most_bytes: int) -> None:
    """Removes the entries that were used longest ago."""
    with contextlib.suppress(OSError):
        entries = sorted(((entry.stat(), entry) for entry in folder.glob("*.so")), key=lambda pair: -pair[0].st_mtime)
        for status, entry in entries:
            if (most_bytes := most_bytes - status.st_size) < 0:
                entry.unlink(missing_ok=True)


def _checksum(entry: Path, content: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + content).digest()
