"""Writes files so that a reader, or a process that has one mapped, never sees half of one."""

from pathlib import Path

from .scratch import scratch_folder


def write_if_changed(path: Path, content: bytes) -> None:
    """Replaces `path` by rename, unless it already holds `content`."""
    if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(path.parent) as scratch:
        partial = scratch / "partial"
        partial.write_bytes(content)
        partial.replace(path)


def mirror(files: dict[str, bytes], directory: Path) -> None:
    """Makes `files` the only files in `directory`, leaving alone those that are already right."""
    for name, content in files.items():
        write_if_changed(directory / name, content)
    for path in directory.iterdir():
        if path.name not in files and path.is_file():
            path.unlink(missing_ok=True)
