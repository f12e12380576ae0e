"""Times one workload under two libraries, fairly.

Each library lives in a process of its own, because two thread pools in one process disturb each other. The processes
take short turns, so that a change in the machine's load reaches both, and each figure is the median turn.
"""

import importlib
import math
import multiprocessing
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple, Self

import numpy as np

# Given a library, builds the data and returns one step. A step returns the tensors that show whether it was right.
Workload = Callable[[Any], Callable[[], Sequence[Any]]]

LIBRARIES = ("gradsmith", "torch")
CHECKED_STEPS = 5
TURN_SECONDS = 0.1
PAUSE_SECONDS = 0.05  # Long enough for the last library's idle threads to stop spinning.


class Times(NamedTuple):
    """Seconds, in the order of LIBRARIES."""

    gradsmith: float
    torch: float

    @property
    def ratio(self) -> float:
        return self.torch / self.gradsmith


class Comparison:
    """One worker process for each library, with the same number of threads. By default, gradsmith's choice."""

    def __init__(self, threads: int | None, rounds: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._workers = {name: ProcessPoolExecutor(1, context) for name in LIBRARIES}
        self._rounds = rounds
        for name, worker in self._workers.items():
            threads = worker.submit(_use_threads, name, threads).result()
        self.threads = threads

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers.values():
            worker.shutdown()

    def check(self, workload: Workload) -> None:
        """Raise AssertionError unless the libraries agree after a few steps from the same seed."""
        ours, theirs = (worker.submit(_results, name, workload).result() for name, worker in self._workers.items())
        for actual, expected in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, err_msg=workload.__name__, strict=True)

    def time(self, workload: Workload) -> Times:
        """The time of one step."""
        return self._take_turns(lambda name: self._workers[name].submit(_time_turn, name, workload).result())

    def time_import(self) -> Times:
        """The time of the import statement in a fresh interpreter."""
        return self._take_turns(_time_import)

    def _take_turns(self, measure: Callable[[str], float]) -> Times:
        samples: dict[str, list[float]] = {name: [] for name in LIBRARIES}
        for _ in range(self._rounds):
            for name in LIBRARIES:
                time.sleep(PAUSE_SECONDS)
                samples[name].append(measure(name))
        return Times(*map(statistics.median, samples.values()))


def format_seconds(seconds: float) -> str:
    """Three significant digits, in a unit that suits them."""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    value = seconds * scale
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f} {unit}"


def _time_import(name: str) -> float:
    program = f"import time; start = time.perf_counter(); import {name}; print(time.perf_counter() - start)"
    return float(subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.PIPE).stdout)


# The functions below run in the workers.


def _use_threads(name: str, threads: int | None) -> int:
    library = importlib.import_module(name)
    if threads is not None:
        library.set_num_threads(threads)
    return int(library.get_num_threads())


def _start(name: str, workload: Workload) -> Callable[[], Sequence[Any]]:
    library = importlib.import_module(name)
    library.manual_seed(0)
    return workload(library)


def _results(name: str, workload: Workload) -> list[np.ndarray]:
    step = _start(name, workload)
    for _ in range(CHECKED_STEPS):
        tensors = step()
    return [tensor.detach().numpy().copy() for tensor in tensors]


def _time_turn(name: str, workload: Workload) -> float:
    # Every turn starts afresh, so that late turns do not time a converged model, whose gradients can be denormal.
    step = _start(name, workload)
    _run_for(step, TURN_SECONDS / 4)
    return _run_for(step, TURN_SECONDS)


def _run_for(step: Callable[[], object], seconds: float) -> float:
    """The mean time of a step. The clock is read once a batch, so that it does not weigh on short steps."""
    batch, steps = range(10), 0
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        for _ in batch:
            step()
        steps += len(batch)
    return elapsed / steps
