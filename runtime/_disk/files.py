"""Replaces a file all at once."""

import contextlib
import os
import stat
from collections.abc import Iterator


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[str]:
    """Yields a name to write to. Only if the block succeeds does that file, safely on disk, replace `path`."""
    try:
        old_mode = os.stat(path).st_mode
    except FileNotFoundError:
        old_mode = None
    if old_mode is not None and not stat.S_ISREG(old_mode):
        yield os.fspath(path)  # a device or a pipe must be written to, not replaced
        return
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    if not os.path.isdir(folder):
        raise RuntimeError(f"cannot save {os.fspath(path)}: its parent directory {folder} does not exist")
    if old_mode is not None and not os.access(target, os.W_OK):
        raise PermissionError(f"cannot save {os.fspath(path)}: the file is read-only")
    draft = os.path.join(folder, f".{name[:50]}.{os.urandom(6).hex()}.tmp")
    os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
    try:
        mode = stat.S_IMODE(os.stat(draft).st_mode if old_mode is None else old_mode)
        os.chmod(draft, mode | stat.S_IWUSR | stat.S_IRUSR)  # a private file is never readable by others, even briefly
        yield draft
        with open(draft, "rb") as written:
            os.fchmod(written.fileno(), mode)
            os.fsync(written.fileno())
        os.replace(draft, target)
    except BaseException:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
        raise
