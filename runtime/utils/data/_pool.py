"""The main process's side of the workers."""

from __future__ import annotations

import collections
import contextlib
import multiprocessing
import os
import pickle
import signal
import time
import weakref
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING, Any, NamedTuple

from gradsmith.utils.data._utils.fetch import Fetcher
from gradsmith.utils.data._utils.parcel import Parcel
from gradsmith.utils.data._utils.worker import Message, serve

if TYPE_CHECKING:
    from gradsmith.utils.data.dataloader import DataLoader

_GRACE_SECONDS = 2.0
_NO_MORE = object()


class _Worker(NamedTuple):
    process: Any
    connection: Connection


class WorkerPool:
    """Hands requests to workers in turn, and their batches back in the same order."""

    def __init__(self, loader: DataLoader[Any], fetcher: Fetcher, base_seed: int) -> None:
        self._timeout, self._in_order = loader.timeout or None, loader.in_order
        self._prefetch = loader.prefetch_factor or 1
        self._workers: list[_Worker] = []
        self._requests: Iterator[Any] = iter(())
        self._pending: collections.deque[_Worker] = collections.deque()  # one entry for each unanswered request
        self.close = weakref.finalize(self, _stop, self._workers, os.getpid())
        context = loader.multiprocessing_context or multiprocessing.get_context()
        try:
            for number in range(loader.num_workers):
                ours, theirs = context.Pipe()
                with theirs:
                    arguments = (theirs, fetcher, number, loader.num_workers, base_seed, loader.worker_init_fn)
                    process = context.Process(target=serve, args=arguments, daemon=True)
                    process.start()
                self._workers.append(_Worker(process, ours))
        except BaseException:
            self.close()
            raise

    def start_epoch(self, requests: Iterator[Any]) -> None:
        while self._pending:
            self._receive()[1].discard()
        self._requests = requests
        for worker in self._workers:
            self._send(worker, Message.RESTART)
        for worker in self._workers * self._prefetch:
            self._ask(worker)

    def next_batch(self) -> Any:
        while self._pending:
            worker, reply = self._receive()
            kind, value = reply.open()
            if kind is Message.EXHAUSTED:
                continue
            self._ask(worker)
            if kind is Message.FAILURE:
                raise value
            return value
        raise StopIteration

    def _ask(self, worker: _Worker) -> None:
        if (request := next(self._requests, _NO_MORE)) is not _NO_MORE:
            self._send(worker, Message.FETCH, request)
            self._pending.append(worker)

    def _send(self, worker: _Worker, kind: Message, request: Any = None) -> None:
        with contextlib.suppress(ConnectionError):  # a death is reported when its batch is awaited
            worker.connection.send_bytes(pickle.dumps((kind, request)))

    def _receive(self) -> tuple[_Worker, Parcel]:
        if not self.close.alive:
            raise RuntimeError("the DataLoader's workers have been stopped by an earlier error")
        awaited = [self._pending[0]] if self._in_order else list(self._pending)
        handles = {worker.connection for worker in awaited} | {worker.process.sentinel for worker in self._workers}
        ready = wait(handles, self._timeout)
        worker = next((worker for worker in awaited if worker.connection in ready), None)
        if worker is None:
            dead = next((worker for worker in self._workers if worker.process.sentinel in ready), None)
            raise self._fail(dead)
        try:
            reply = Parcel.receive(worker.connection)
        except (EOFError, OSError):
            raise self._fail(worker) from None
        except BaseException:
            self.close()  # half of a message has been read, so the pipe is of no more use
            raise
        self._pending.remove(worker)
        return worker, reply

    def _fail(self, dead: _Worker | None) -> RuntimeError:
        if dead is None:
            cause = f"DataLoader timed out after {self._timeout} seconds"
        else:
            dead.process.join(_GRACE_SECONDS)
            cause = f"DataLoader worker (pid {dead.process.pid}) exited unexpectedly: {_death(dead.process.exitcode)}"
        for worker in self._workers:
            worker.process.kill()
        self.close()
        return RuntimeError(cause)


def _death(status: int | None) -> str:
    if status is None or status >= 0:
        return f"its exit code is {status}. Run with num_workers=0 to see the error in this process"
    hint = ", as happens when memory runs out" if -status == signal.SIGKILL else ""
    return f"it was killed by signal {-status} ({signal.strsignal(-status)}){hint}"


def _stop(workers: list[_Worker], owner: int) -> None:
    if os.getpid() != owner:
        return  # a forked child's copy of the pool
    for worker in workers:
        os.set_blocking(worker.connection.fileno(), False)  # a stuck worker's pipe may be full
        with contextlib.suppress(OSError), worker.connection:
            worker.connection.send_bytes(pickle.dumps((Message.STOP, None)))
    deadline = time.monotonic() + _GRACE_SECONDS
    for worker in workers:
        worker.process.join(max(0, deadline - time.monotonic()))
        if worker.process.is_alive():
            worker.process.kill()
            worker.process.join()
