"""The life of a worker process."""

from __future__ import annotations

import dataclasses
import enum
import os
import pickle
import queue
import random
import signal
import threading
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gradsmith
from gradsmith.utils.data._utils.fetch import Exhausted, Fetcher
from gradsmith.utils.data._utils.parcel import Parcel

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_ORPHAN_CHECK_SECONDS = 1.0


class Message(enum.Enum):
    FETCH = enum.auto()
    RESTART = enum.auto()
    STOP = enum.auto()
    BATCH = enum.auto()
    EXHAUSTED = enum.auto()
    FAILURE = enum.auto()


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int
    dataset: Any


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a worker: its `id`, `num_workers`, its `seed`, and its copy of the `dataset`. In the main process: None."""
    return _info


def serve(
    connection: Connection,
    fetcher: Fetcher,
    number: int,
    count: int,
    base_seed: int,
    setup: Callable[[int], object] | None,
) -> None:
    """Answers each FETCH with exactly one message, in order."""
    global _info
    parent = os.getppid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the main process answers it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a handler that the script set up is for the main process
    _info = WorkerInfo(number, count, base_seed + number, fetcher.dataset)
    gradsmith.set_num_threads(1)
    _seed(base_seed, number)
    setup_failure = None
    try:
        if setup is not None:
            setup(number)
    except Exception as error:
        setup_failure = _failure(error, number)

    # A thread does the sending, so that the next batch is being made while this one waits to be read.
    replies: queue.SimpleQueue[Parcel] = queue.SimpleQueue()
    threading.Thread(target=_send_all, args=(replies, connection), daemon=True).start()
    while os.getppid() == parent:
        try:
            if not connection.poll(_ORPHAN_CHECK_SECONDS):
                continue
            kind, request = pickle.loads(connection.recv_bytes())
        except (EOFError, ConnectionError):
            return
        if kind is Message.STOP:
            return
        if kind is Message.RESTART:
            fetcher.restart()
        else:
            replies.put(setup_failure or _answer(fetcher, request, number))


def _seed(base_seed: int, number: int) -> None:
    import numpy

    random.seed(base_seed + number)
    gradsmith.default_generator.manual_seed(base_seed + number)
    numpy.random.seed(numpy.random.SeedSequence([number, base_seed % 2**32, base_seed >> 32, 0]).generate_state(4))


def _answer(fetcher: Fetcher, request: Any, number: int) -> Parcel:
    try:
        return Parcel.of((Message.BATCH, fetcher.fetch(request)))
    except Exhausted:
        return Parcel.of((Message.EXHAUSTED, None))
    except Exception as error:
        return _failure(error, number)


def _failure(error: Exception, number: int) -> Parcel:
    """An exception of the same type if one can make the trip, with the worker's traceback in its message."""
    kind = type(error)
    text = (
        f"Caught {kind.__name__} in DataLoader worker process {number}.\n{''.join(traceback.format_exception(error))}"
    )
    try:
        reply = pickle.dumps((Message.FAILURE, kind(_Verbatim(text) if kind is KeyError else text)))
        if not isinstance(pickle.loads(reply)[1], StopIteration):  # which would end the epoch without a word
            return Parcel(reply)
    except Exception:
        pass
    return Parcel.of((Message.FAILURE, RuntimeError(text)))


class _Verbatim(str):
    """KeyError shows the repr of its message, which would put a traceback on one line."""

    def __repr__(self) -> str:
        return str(self)


def _send_all(replies: queue.SimpleQueue[Parcel], connection: Connection) -> None:
    try:
        while True:
            replies.get().send(connection)
    except OSError:
        pass  # the main process has hung up
