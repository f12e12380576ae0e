"""What each stage of the kit runs, and how it is kept within its time."""

import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

EVERY_OP, IN_PYTORCH = "tests/cuda/test_every_op.py", "tests/cuda/test_pytorchs_tensors.py"
# It takes most of the card's memory, so nothing may run beside it.
ALONE = "tests/cuda/test_trouble.py::test_out_of_memory_frees_the_cache_then_raises"
# These need more than the kit brings. Where that is missing, the report names them as not run.
NEEDS = {
    "tests/cuda/test_random_numbers.py": ["scipy"],
    "tests/cuda/test_programs.py::test_digits_learns_as_on_the_cpu": ["matplotlib", "sklearn", "tqdm"],
    "tests/cuda/test_models.py::test_ranks_average_gradients_that_are_on_the_card": ["mpi4py", "mpiexec"],
}
OP_STAGES = 3
MOST_WORKERS = 8  # they share the card in time slices, so more would only wait
SECONDS_TO_STOP = 15


def is_present(name):
    return Path(sys.executable).with_name(name).exists() if name == "mpiexec" else importlib.util.find_spec(name)


class Stage:
    """Runs one stage's commands, and gathers what they found."""

    def __init__(self, work, log, options):
        self.work, self.log, self.options = work, log, options
        self.started = time.monotonic()
        self.result = {"status": "passed", "passed": 0, "failed": [], "not run": [], "figures": ""}

    def run(self, commands):
        try:
            commands(self)
        except subprocess.TimeoutExpired:
            self.result["status"] = "out of time"
        if self.result["status"] == "passed" and not (self.result["passed"] or self.result["figures"]):
            self.result["status"] = "ran nothing"
        return self.result | {"seconds": round(time.monotonic() - self.started), "only": self.options.only}

    def python(self, *arguments, stdout=None):
        left = self.started + self.options.seconds - time.monotonic()
        with self.log.open("a") as log:
            print("\n$ python", *arguments, file=log, flush=True)
            process = subprocess.Popen(
                [sys.executable, *arguments], cwd=self.work, stdout=stdout or log, stderr=log, start_new_session=True
            )
        try:
            if process.wait(left):
                self.result["status"] = "failed"
        finally:
            stop(process)

    def collect(self, *arguments):
        """The names of the tests that pytest finds."""
        listing, only = self.work / "collected.txt", self.options.only or ""
        with listing.open("w") as file:
            self.python("-m", "pytest", "--collect-only", "-q", *arguments, stdout=file)
        if self.result["status"] == "failed":
            with self.log.open("a") as log:
                log.write(listing.read_text())
        lines = listing.read_text().partition("\n\n")[0].splitlines()
        return [line for line in lines if "::" in line and only in line]

    def test(self, names, workers=MOST_WORKERS):
        if not names:
            return
        results, workers = self.work / "results.xml", min(workers, len(names), len(os.sched_getaffinity(0)))
        results.unlink(missing_ok=True)
        try:
            self.python("-m", "pytest", "-q", f"-n{workers if workers > 1 else 0}", f"--junitxml={results}", *names)
        finally:
            for case in ElementTree.parse(results).iterfind(".//testcase[@name]") if results.exists() else ():
                self._count(case)

    def _count(self, case):
        for tag, kind in (("failure", "failed"), ("error", "failed"), ("skipped", "not run")):
            if (found := case.find(tag)) is not None:
                reason = " ".join(found.get("message", "").split())[:300]
                self.result[kind].append(f"`{case.get('classname')}.{case.get('name')}`: {reason}")
                return
        self.result["passed"] += 1

    def time(self, script, *groups, rehearsed):
        """The stand-in is far too slow for most rows, so it runs only those that are `rehearsed`, and once."""
        arguments = [f"benchmarks/{script}.py", "--device", "cuda", "--eager-only", "--groups", *groups]
        if self.options.stand_in:
            arguments += ["--pytorch-device", "cpu", "--rounds", "1", "--only", *rehearsed]
        if self.options.only:
            arguments += ["--only", self.options.only]
        figures = self.work / "figures.md"
        try:
            with figures.open("w") as file:
                self.python(*arguments, stdout=file)
        finally:
            self.result["figures"] = figures.read_text()


def stop(process):
    """An interrupted pytest still writes what it found. Workers that outlive it would hold on to the card."""
    with contextlib.suppress(ProcessLookupError):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SECONDS_TO_STOP)
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def tests(stage):
    """the CUDA tests, apart from those of every op"""
    left_out = [f"--ignore={EVERY_OP}", f"--ignore={IN_PYTORCH}"]
    for name, needs in NEEDS.items():
        if missing := [need for need in needs if not is_present(need)]:
            left_out.append(f"--{'deselect' if '::' in name else 'ignore'}={name}")
            stage.result["not run"].append(f"`{name}`: it needs {', '.join(missing)}")
    names = stage.collect(*left_out, "tests/cuda", "tests/autograd/test_everyday_autograd.py")
    stage.test([name for name in names if name != ALONE])
    stage.test([name for name in names if name == ALONE])


def share_of_ops(position):
    def ops(stage):
        stage.test(stage.collect(EVERY_OP)[position::OP_STAGES])

    ops.__doc__ = f"every op against the CPU, part {position + 1} of {OP_STAGES}"
    return ops


def pytorch(stage):
    """load_torch_ops, on PyTorch's CUDA tensors and on its CPU ones"""
    if not stage.options.stand_in:
        stage.python("-c", "import torch; torch.ones(1, device='cuda')")  # its tests would only skip
    stage.test(stage.collect(IN_PYTORCH, "tests/user_ops/test_inside_pytorch.py"))


def benchmark(stage):
    """whole training steps, timed beside PyTorch's"""
    stage.time("speed", "small", "large", rehearsed=["16 floats", "2-5-1", "MLP", "LSTM"])


def benchmark_ops(stage):
    """single ops, timed beside PyTorch's"""
    stage.time("speed", "ops", rehearsed=["x + row"])


def benchmark_models(stage):
    """published models, such as ResNet-18, timed beside PyTorch's"""
    stage.time("speed", "published", rehearsed=["128 keys"])


def benchmark_compiled(stage):
    """compiled and captured steps, timed beside PyTorch's"""
    stage.time("compiled", "tiny", "fusable", rehearsed=["2-5-1"])


STAGES = {
    "tests": tests,
    **{f"ops-{position + 1}": share_of_ops(position) for position in range(OP_STAGES)},
    "pytorch": pytorch,
    "benchmark": benchmark,
    "benchmark-ops": benchmark_ops,
    "benchmark-models": benchmark_models,
    "benchmark-compiled": benchmark_compiled,
}
