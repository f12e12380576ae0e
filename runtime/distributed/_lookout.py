"""Ends a rank that would wait in MPI_Init for ever.

That call has no timeout and holds the GIL, and MPICH's launcher overlooks a rank that exits before making it. So this
file is run as a process of its own while a rank is in there. It imports nothing of gradsmith's, to start quickly.
"""

from __future__ import annotations

import contextlib
import glob
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator

_LOOK_SECONDS = 0.25
_LOOKS_TO_BE_SURE = 4  # the launcher may still be starting the others


def launcher() -> int | None:
    """The id of the process at the other end of this rank's line to mpiexec. A rank's subprocess has no such line."""
    try:
        with socket.fromfd(int(os.environ["PMI_FD"]), socket.AF_UNIX, socket.SOCK_STREAM) as line:
            process = struct.unpack("3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        with open(f"/proc/{process}/comm") as name:
            return process if name.read().startswith("hydra") else None
    except (KeyError, ValueError, OSError):
        return None


@contextlib.contextmanager
def watching(timeout: float) -> Iterator[None]:
    """Kills this process, with a message, if it is still in the block after `timeout` or once another rank has gone."""
    if (parent := launcher()) is None:
        yield
        return
    with subprocess.Popen(
        [sys.executable, "-I", "-S", __file__, str(parent), str(timeout)], stdin=subprocess.PIPE
    ) as it:
        try:
            yield
        finally:
            it.kill()


def _living_children(parent: int) -> int:
    count = 0
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
            state, its_parent = file.read().rpartition(b")")[2].split()[:2]
            count += state != b"Z" and int(its_parent) == parent
    return count


def _watch(parent: int, timeout: float) -> None:
    process, deadline, short = os.getppid(), time.monotonic() + timeout, 0
    rank, neighbours = os.environ.get("PMI_RANK"), int(os.environ.get("MPI_LOCALNRANKS", 0))
    while not select.select([sys.stdin], [], [], _LOOK_SECONDS)[0]:  # which closes if the rank dies
        short = short + 1 if _living_children(parent) < neighbours else 0
        if short >= _LOOKS_TO_BE_SURE:
            cause = f"a rank has exited, while rank {rank} waits for it in init_process_group"
        elif time.monotonic() > deadline:
            cause = f"rank {rank} waited {timeout:g} s for the others to call init_process_group"
        else:
            continue
        print(f"gradsmith: {cause}, so the job ends", file=sys.stderr, flush=True)
        time.sleep(0.2)  # the launcher drops what it has not yet passed on
        os.kill(process, signal.SIGKILL)
        return


if __name__ == "__main__":
    _watch(int(sys.argv[1]), float(sys.argv[2]))
