"""The ranks of an MPI job, and waiting for them in a way that cannot hang."""

from __future__ import annotations

import collections
import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

import gradsmith
from gradsmith import _C
from gradsmith.distributed import _lookout

_FAREWELL = 1  # a message's tag
_CALL_BYTES = 192
_SPIN_SECONDS, _NAP_SECONDS = 0.05, 0.0005


class DistError(RuntimeError):
    """The ranks cannot go on together."""


class World:
    """Every collective goes through `start`, which numbers it and has the ranks compare what they are doing."""

    def __init__(self, backend: str, timeout: float) -> None:
        try:
            with contextlib.nullcontext() if "mpi4py.MPI" in sys.modules else _lookout.watching(timeout):
                from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise ImportError("gradsmith.distributed needs MPI: pip install 'gradsmith[mpi]'") from error
        self.mpi, self.backend, self.timeout, self.process = MPI, backend, timeout, os.getpid()
        self.rank, self.size = MPI.COMM_WORLD.Get_rank(), MPI.COMM_WORLD.Get_size()
        self._started = 0
        self._departed: dict[int, int] = {}  # how many collectives each rank that has left took part in
        # MPI writes into the buffers of both, so they must outlive any interest in them.
        self._unfinished: collections.deque[Work] = collections.deque()
        self._failed: list[Work] = []
        self._given_up = ""  # a call that the others may yet go on with, which would pair with this rank's next
        end_the_job_on_errors()
        self.communicator, request = MPI.COMM_WORLD.Idup()
        deadline = time.monotonic() + timeout
        while not request.Test():
            if time.monotonic() > deadline:
                raise DistError(f"rank {self.rank} waited {timeout:g} s for the others to call init_process_group")
            time.sleep(_NAP_SECONDS)
        self.local_rank = self._share_the_machine()

    def _share_the_machine(self) -> int:
        """Divides the cores between the ranks that can run on them. Returns this rank's number on its machine."""
        machine, cores = self.communicator.Split_type(self.mpi.COMM_TYPE_SHARED), os.sched_getaffinity(0)
        rivals, local_rank = sum(bool(cores & theirs) for theirs in machine.allgather(cores)), machine.Get_rank()
        machine.Free()
        if "OMP_NUM_THREADS" not in os.environ:
            gradsmith.set_num_threads(max(1, min(gradsmith.get_num_threads(), _C.usable_cpus() // rivals)))
        return int(local_rank)

    def start(self, call: str, launch: Callable[[], Any], finish: Callable[[], object], async_op: bool) -> Work:
        """`call` describes the collective, `launch` makes its request, and `finish` runs once that is complete."""
        if os.getpid() != self.process:
            raise DistError("a process that a rank has forked cannot take part in collectives")
        if self._given_up:
            raise DistError(f"rank {self.rank} gave up waiting in {self._given_up}, so it is out of step for good")
        # Nobody need wait for an asynchronous call: a later blocking one completes it.
        while self._unfinished and (not async_op or self._unfinished[0]._has_succeeded()):
            self._unfinished[0].wait()
        self._started += 1
        work = Work(self, self._started, call, finish)
        self._unfinished.append(work)
        if not async_op:
            self._given_up = call
            self.await_request(work._comparison, self._started, call, self.timeout)
            self._given_up = ""
            work._compare_calls()  # before any data moves, so that a mismatch changes nothing
        work._launch, work._request = launch, launch()
        if not async_op:
            work.wait()
        return work

    def await_request(self, request: Any, number: int, call: str, timeout: float) -> None:
        started = time.monotonic()
        while not request.Test():
            if (waited := time.monotonic() - started) < _SPIN_SECONDS:
                os.sched_yield()
                continue
            self.check_patience(number, call, waited, timeout)
            time.sleep(_NAP_SECONDS)

    def check_patience(self, number: int, call: str, waited: float, timeout: float) -> None:
        while (message := self.communicator.improbe(tag=_FAREWELL)) is not None:
            self._departed.update(message.recv())
        if gone := [rank for rank, count in self._departed.items() if count < number]:
            raise DistError(f"rank {gone[0]} has left the job, while rank {self.rank} waits for it in {call}")
        if waited > timeout:
            raise DistError(f"rank {self.rank} waited {timeout:g} s for the others in {call}")

    def leave(self) -> None:
        """Tells the others, so that one who waits for this rank raises."""
        if os.getpid() != self.process or self.mpi.Is_finalized():
            return
        for rank in range(self.size):
            if rank != self.rank:
                self.communicator.send({self.rank: self._started}, rank, _FAREWELL)
        with contextlib.suppress(DistError):
            for work in list(self._unfinished):
                if work._request is not None:
                    work.wait()


class Work:
    """A collective that may still be running. Its tensors hold the result once `wait` has returned."""

    def __init__(self, world: World, number: int, call: str, finish: Callable[[], object]) -> None:
        self._world, self._number, self._call, self._finish = world, number, call, finish
        self._mine, self._all = call.encode()[:_CALL_BYTES].ljust(_CALL_BYTES), bytearray(_CALL_BYTES * world.size)
        self._comparison = world.communicator.Iallgather(self._mine, self._all)
        self._launch: object = None
        self._request: Any = None
        self._is_done, self._began = False, time.monotonic()

    def _compare_calls(self) -> None:
        world = self._world
        if self._all != self._mine * world.size:
            if self in world._unfinished:
                world._unfinished.remove(self)
                world._failed.append(self)
            places = range(0, len(self._all), _CALL_BYTES)
            calls = [self._all[at : at + _CALL_BYTES].decode(errors="replace").rstrip() for at in places]
            other = next(rank for rank, call in enumerate(calls) if call != calls[0])
            raise DistError(f"the ranks disagree: rank 0 is in {calls[0]}, and rank {other} is in {calls[other]}")

    def _has_succeeded(self) -> bool:
        return bool(self._comparison.Test() and self._all == self._mine * self._world.size and self._request.Test())

    def is_completed(self) -> bool:
        """Asking also lets MPI get on with it. If it never can complete, this raises as `wait` would."""
        if self._is_done or self._has_succeeded():
            return self.wait()
        if self._comparison.Test():
            self._compare_calls()
        else:
            self._world.check_patience(self._number, self._call, time.monotonic() - self._began, self._world.timeout)
        return False

    def wait(self, timeout: Any = None) -> bool:
        """Block until the result is there. `timeout` is a timedelta."""
        if not self._is_done:
            world = self._world
            seconds = (timeout and timeout.total_seconds()) or world.timeout
            world.await_request(self._comparison, self._number, self._call, seconds)
            self._compare_calls()
            world.await_request(self._request, self._number, self._call, seconds)
            world._unfinished.remove(self)
            self._is_done = True
            self._finish()
        return True


def end_the_job_on_errors() -> None:
    """Left to itself, a rank that has raised would wait for the others, or leave them waiting for it to join."""
    report, process = sys.excepthook, os.getpid()

    def report_and_abort(*error: Any) -> None:
        report(*error)
        mpi = sys.modules.get("mpi4py.MPI")
        if mpi is not None and mpi.Is_initialized():
            rank, size = (0, 1) if mpi.Is_finalized() else (mpi.COMM_WORLD.Get_rank(), mpi.COMM_WORLD.Get_size())
        else:
            mpi, rank, size = None, int(os.environ.get("PMI_RANK", 0)), int(os.environ.get("PMI_SIZE", 1))
        if os.getpid() != process or size == 1:
            return
        sys.stdout.flush()
        print(f"gradsmith: rank {rank} raised {error[0].__name__}, so the job ends", file=sys.stderr, flush=True)
        time.sleep(0.2)  # the launcher drops what it has not yet passed on
        if mpi is not None:
            mpi.COMM_WORLD.Abort(1)
        os.kill(process, signal.SIGKILL)  # before a rank has joined, MPICH's launcher heeds only a signal

    if getattr(report, "__qualname__", None) != report_and_abort.__qualname__:
        sys.excepthook = report_and_abort


if _lookout.launcher() is not None:
    end_the_job_on_errors()
