"""Temporary folders that do not outlast a killed build for long: the next one in the same place removes them."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "gradsmith-scratch-"


@contextlib.contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A new folder in `parent`, or in the system's place for them."""
    parent = parent or Path(tempfile.gettempdir())
    for folder in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            if not folder.is_symlink() and folder.stat().st_uid == os.geteuid():
                with _claim(folder):
                    pass
    with contextlib.ExitStack() as claims:
        while True:
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
            # Until it is claimed, another build can take it for an abandoned one.
            with contextlib.suppress(BlockingIOError, FileNotFoundError):
                claims.enter_context(_claim(folder))
                break
        (folder / "files").mkdir()
        yield folder / "files"


@contextlib.contextmanager
def _claim(folder: Path) -> Iterator[None]:
    """Removes the folder afterwards. The kernel drops the lock when its holder dies, so one in use is never taken."""
    lock = folder / ".lock"
    with lock.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(file.fileno()), lock.stat()):
            raise FileNotFoundError(lock)
        try:
            yield
        finally:
            # Renamed first, so that a build which has only just made it cannot claim what is left of it.
            with contextlib.suppress(OSError):
                shutil.rmtree(folder.rename(f"{folder}~"))
