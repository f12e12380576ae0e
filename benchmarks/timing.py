"""Times one workload under several contenders, fairly.

Each contender lives in a process of its own, because two thread pools in one process disturb each other. The processes
take short turns, so that a change in the machine's load reaches all of them, and each figure is the median turn.
"""

import importlib
import math
import multiprocessing
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

# A step returns the tensors that show whether it was right.
Step = Callable[[], Sequence[Any]]

OURS, EAGER, COMPILED, JAX = "gradsmith", "PyTorch", "torch.compile", "jax.jit"
FUSED, CAPTURED = "compile", "capture"
PAUSE_SECONDS = 0.03  # Long enough for the last contender's idle threads to stop spinning.
_CHECKED_STEPS = 5  # so that the last is compiled or replayed


@dataclass(frozen=True)
class Setting:
    """What a workload is built with. Its data is drawn on the CPU, where both libraries draw the same numbers."""

    torch: Any
    device: str
    compile: Callable[[Any], Any] = lambda function: function
    """For a model or a forward function, which is what PyTorch's users compile."""
    whole_step: Callable[[Any], Any] = lambda function: function

    def randn(self, *shape: int, grad: bool = False) -> Any:
        return self.torch.randn(shape).to(self.device).requires_grad_(grad)

    def labels(self, classes: int, *shape: int) -> Any:
        return self.torch.randint(classes, shape).to(self.device)


@dataclass(frozen=True)
class Workload:
    title: str
    build: Callable[[Setting], Step]
    compiles: bool = False
    in_jax: Callable[[Setting], Step] | None = None
    bytes: int = 0
    """What a step cannot avoid reading and writing, if that is what bounds it."""
    flops: int = 0
    gradient_error: float = 0.01
    """One ReLU or pooling choice that rounds the other way moves a few elements of a weight's gradient by 1%."""


class Times(dict[str, float]):
    """Each contender's median turn."""

    def __init__(self, rounds: Sequence[dict[str, float]]) -> None:
        super().__init__({name: statistics.median(each[name] for each in rounds) for name in rounds[0]})
        self._rounds = rounds

    def ratio(self, peer: str = EAGER, ours: str = OURS) -> float:
        """The median of the peer's time over ours in the same round, which a drift in speed leaves alone."""
        return statistics.median(each[peer] / each[ours] for each in self._rounds)


class Comparison:
    """A worker process for each contender, all with the same number of threads, except JAX, which takes all."""

    def __init__(self, contenders: Sequence[str], threads: int, device: str, pytorch_device: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._workers = {
            name: ProcessPoolExecutor(
                1, context, _start, (name, threads, pytorch_device if name in (EAGER, COMPILED) else device)
            )
            for name in contenders
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers.values():
            worker.shutdown()

    def ask(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Calls the function in each worker in turn."""
        answers = {}
        for name, worker in self._workers.items():
            time.sleep(PAUSE_SECONDS)
            answers[name] = worker.submit(function, *arguments).result()
        return answers

    def load(self, workload: Workload, checked: bool = True) -> None:
        """Builds the workload, and raises AssertionError unless all agree after a few steps from the same seed."""
        answers = self.ask(_load, workload, checked)
        for name, (results, gradients) in answers.items():
            where = f"{workload.title}, in {name}"
            expected_results, expected_gradients = answers.get(EAGER, answers[name])
            for actual, expected in zip(results, expected_results, strict=True):
                # A long sum's rounding error goes with the largest elements.
                allowed = 1e-4 * float(np.abs(expected).max(initial=0))
                np.testing.assert_allclose(actual, expected, 1e-4, allowed, equal_nan=False, err_msg=where)
            # JAX's step keeps its gradients to itself.
            for actual, expected in zip(gradients, expected_gradients, strict=name != JAX):
                allowed = workload.gradient_error * np.linalg.norm(expected)
                assert np.linalg.norm(actual - expected) <= allowed, f"a gradient of {where}"

    def seconds(self, rounds: int, turn: float, afresh: bool = False) -> Times:
        """The time of one step. Eager models start each turn `afresh`: a converged one's gradients can be denormal."""
        return Times([self.ask(_time_turn, turn, afresh) for _ in range(rounds)])

    def peak_bytes(self) -> dict[str, int]:
        """How far memory has grown since the library was imported: the resident set, or what tensors hold on a card."""
        return self.ask(_peak_bytes)


def import_seconds(rounds: int) -> dict[str, float]:
    def once(module: str) -> float:
        program = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
        return float(subprocess.check_output([sys.executable, "-c", program]))

    ours, theirs = zip(*((once("gradsmith"), once("torch")) for _ in range(rounds)), strict=True)
    return {OURS: statistics.median(ours), EAGER: statistics.median(theirs)}


def format_seconds(seconds: float) -> str:
    """Three significant digits, in a unit that suits them."""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    value = seconds * scale
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f} {unit}"


# The rest runs in the workers.


class Worker:
    contender: str
    setting: Setting
    workload: Workload
    step: Step
    resident_at_start: int


def _status(field: str) -> int:
    found = re.search(rf"^{field}:\s*(\d+) kB", Path("/proc/self/status").read_text(), re.MULTILINE)
    return int(found[1]) * 1024 if found else 0


def _start(contender: str, threads: int, device: str) -> None:
    library = importlib.import_module("gradsmith" if contender not in (EAGER, COMPILED) else "torch")
    library.set_num_threads(threads)
    library.backends.cudnn.allow_tf32 = False  # the results are compared at float32's own precision
    if contender == JAX:
        importlib.import_module("jax").numpy.zeros(1)
    # PyTorch imports its compiler with the first optimizer, and that is no part of any workload's memory.
    library.optim.SGD([library.nn.Parameter(library.zeros(1))], lr=1)
    Worker.contender = contender
    Worker.setting = Setting(library, device, library.compile) if contender == COMPILED else Setting(library, device)
    if contender in (FUSED, CAPTURED):
        Worker.setting = Setting(library, device, whole_step=getattr(library, contender))
    Worker.resident_at_start = _status("VmRSS")


def build(workload: Workload) -> Step:
    Worker.workload, Worker.step = workload, list  # lets go of the last workload's tensors
    Worker.setting.torch.manual_seed(0)
    make = workload.in_jax if Worker.contender == JAX and workload.in_jax else workload.build
    Worker.step = step = make(Worker.setting)
    if Worker.contender == FUSED and not workload.in_jax:
        Worker.step = Worker.setting.whole_step(step)
    return Worker.step


def _sample(tensor: Any) -> np.ndarray:
    """A regular sample of a large result is enough, and keeps the copy out of the peak memory."""
    array = np.asarray(tensor if Worker.contender == JAX else tensor.detach().cpu().numpy())
    return array.flat[:: 1 + 2 * (array.size // 20_000)]


def _load(workload: Workload, checked: bool) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The last step's results, and the first one's gradients."""
    step = build(workload)
    step()
    gradients = [_sample(weight.grad) for weight in getattr(step, "weights", ())]
    for _ in range(_CHECKED_STEPS - 1):
        results = step()
    return [_sample(result) for result in results if checked], gradients


def _time_turn(seconds: float, afresh: bool) -> float:
    if afresh and Worker.contender in (OURS, EAGER):
        build(Worker.workload)
    _run_for(Worker.step, seconds / 4)
    return _run_for(Worker.step, seconds)


def _run_for(step: Step, seconds: float) -> float:
    """The mean time of a step. The clock is read, and a card is waited for, once in each batch of steps."""
    batch, steps, elapsed = 1, 0, 0.0
    start = time.perf_counter()
    while elapsed < seconds:
        for _ in range(batch):
            step()
        if Worker.setting.device != "cpu":
            Worker.setting.torch.cuda.synchronize()
        steps += batch
        elapsed = time.perf_counter() - start
        batch = max(1, min(2 * batch, int((seconds - elapsed) / elapsed * steps)))
    return elapsed / steps


def _peak_bytes() -> int:
    if Worker.setting.device != "cpu":
        return int(Worker.setting.torch.cuda.max_memory_allocated())
    return _status("VmHWM") - Worker.resident_at_start
