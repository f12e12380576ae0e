"""Compare gradsmith with PyTorch, and with torch.compile and jax.jit where they apply. It prints Markdown."""

import argparse
import functools
import importlib.util
import statistics
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import published
import single_ops
import steps
from timing import (
    COMPILED,
    EAGER,
    JAX,
    OURS,
    Comparison,
    Setting,
    Step,
    Times,
    Workload,
    format_seconds,
    import_seconds,
)

import gradsmith

GROUPS = ("published", "small", "large", "ops", "scaling", "sharing", "import")
# The least geometric mean, and the least single ratio.
CPU_TARGETS = {"published": (1.6, 1.2), "small": (9.0, 3.0), "large": (1.9, 1.0), "ops": (0.9, 0.9)}
CUDA_TARGETS = {"small": (2.0, 2.0)}
SCALED = [("MLP's batch", steps.mlp, 128), ("CNN's batch", steps.cnn, 16), ("LSTM's steps", steps.unrolled_lstm, 50)]
SCALED += [("GPT's sequence", steps.gpt, 64)]


class Limits(NamedTuple):
    """The best that either library does here."""

    bytes_per_second: float
    flops_per_second: float

    def share(self, workload: Workload, seconds: float) -> str:
        if workload.flops:
            return f"{workload.flops / seconds / self.flops_per_second:.0%} of GEMM"
        return f"{workload.bytes / seconds / self.bytes_per_second:.0%} of memory" if workload.bytes else ""


def stream(count: int, on: Setting) -> Step:
    x, y = on.randn(count), on.randn(count)
    return lambda: [x.add_(y)]


def product(side: int, on: Setting) -> Step:
    x = on.randn(side, side)
    return lambda: [x @ x]


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(first: str, *figures: str) -> None:
    print()
    print_row(first, *figures)
    print(f"|---|{'--:|' * len(figures)}")


def megabytes(size: int) -> str:
    return f"{size / 1e6:.0f} MB"


class Run:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.times: dict[str, Times] = {}
        self.limit_sizes = (2**25, 1024) if options.pytorch_device == "cpu" else (2**27, 4096)
        self.peers = [] if options.eager_only else [COMPILED]
        if self.peers and options.device == "cpu" and importlib.util.find_spec("jax"):
            self.peers.append(JAX)

    def compare(self, *others: str) -> Comparison:
        return self.contest(OURS, EAGER, *others)

    def contest(self, *contenders: str) -> Comparison:
        return Comparison(contenders, self.options.threads, self.options.device, self.options.pytorch_device)

    def is_chosen(self, title: str) -> bool:
        return any(text in title for text in self.options.only)

    @functools.cached_property
    def limits(self) -> Limits:
        count, side = self.limit_sizes
        best = []
        with self.compare() as comparison:
            for build in (functools.partial(stream, count), functools.partial(product, side)):
                comparison.load(Workload("the machine's limit", build))
                best.append(min(comparison.seconds(self.options.rounds, 0.1).values()))
        limits = Limits(3 * 4 * count / best[0], 2 * side**3 / best[1])
        print(f"\nMemory: {limits[0] / 1e9:.0f} GB/s. GEMM: {limits[1] / 1e9:.0f} GFLOP/s.")
        return limits

    def share_of_products(self, workload: Workload, comparison: Comparison) -> str:
        """The step and a square product take turns, because the machine's best rate drifts."""
        side = self.limit_sizes[1]
        with self.compare() as best:
            best.load(Workload("the machine's limit", functools.partial(product, side)))
            turns = [(best.seconds(1, 0.1), comparison.seconds(1, 0.1)) for _ in range(self.options.rounds)]
        share = statistics.median(min(limit.values()) / step[OURS] for limit, step in turns)
        return f"{share * workload.flops / (2 * side**3):.0%} of GEMM"

    def judge(self, group: str, ratios: Sequence[float]) -> None:
        if not ratios:
            return
        mean, least = statistics.geometric_mean(ratios), min(ratios)
        verdict = ""
        targets = CPU_TARGETS if self.options.device == "cpu" else CUDA_TARGETS
        if self.options.device == self.options.pytorch_device and (target := targets.get(group)):
            met = mean >= target[0] and least >= target[1]
            verdict = f" Target {target[0]}x and {target[1]}x: {'met' if met else 'MISSED'}."
        print(f"\nGeometric mean {mean:.2f}x, least {least:.2f}x.{verdict}")

    def whole_steps(self, group: str, workloads: Iterable[Workload]) -> None:
        limits = self.limits if group != "small" else None
        print_heading(
            f"{group.title()} workload",
            OURS,
            EAGER,
            "Ratio",
            *self.peers,
            "Peak memory",
            "PyTorch's",
            *["Share"] * bool(limits),
        )
        ratios = []
        for workload in (each for each in workloads if self.is_chosen(each.title)):
            applies = {COMPILED: workload.compiles, JAX: workload.in_jax}
            # Fresh processes, so that each peak of memory is the workload's own.
            with self.compare(*(peer for peer in self.peers if applies[peer])) as comparison:
                comparison.load(workload)
                comparison.seconds(1, 0.2)
                peaks = comparison.peak_bytes()
                times = self.times[workload.title] = comparison.seconds(
                    self.options.rounds, 0.1 if group == "small" else 0.25, afresh=True
                )
                share = self.share_of_products(workload, comparison) if limits and workload.flops else ""
            ratios.append(times.ratio())
            cells = [format_seconds(times[OURS]), format_seconds(times[EAGER]), f"{ratios[-1]:.2f}x"]
            cells += [format_seconds(times[peer]) if peer in times else "" for peer in self.peers]
            cells += [megabytes(peaks[OURS]), megabytes(peaks[EAGER])]
            print_row(workload.title, *cells, *([share or limits.share(workload, times[OURS])] if limits else []))
        self.judge(group, ratios)

    def published(self) -> None:
        self.whole_steps("published", published.PUBLISHED)

    def small(self) -> None:
        self.whole_steps("small", steps.SMALL)
        if JAX in self.times.get(steps.TINY_NETWORK.title, ()):
            times = self.times[steps.TINY_NETWORK.title]
            verdict = "met" if times.ratio(JAX) > 1 else "MISSED"
            print(f"The 2-5-1 network runs at {times.ratio(JAX):.2f}x the speed of {JAX}. Target 1x: {verdict}.")

    def large(self) -> None:
        self.whole_steps("large", steps.LARGE)

    def ops(self) -> None:
        limits, ratios = self.limits, []
        print_heading("Op", "100", "10 thousand", "4 million", "Time of the last", "Share")
        with self.compare() as comparison:
            for call in filter(self.is_chosen, single_ops.CASES):
                for workload in single_ops.workloads_of(call):
                    comparison.load(workload, checked=not single_ops.is_random(workload))
                    times = comparison.seconds((self.options.rounds + 1) // 2, 0.02)
                    ratios.append(times.ratio())
                cells = [f"{each:.2f}x" for each in ratios[-len(single_ops.SIDES) :]]
                print_row(f"`{call}`", *cells, format_seconds(times[OURS]), limits.share(workload, times[OURS]))
        self.judge("ops", ratios)

    def scaling(self) -> None:
        print_heading("Ten times the", "Time", "PyTorch's", "Peak memory", "PyTorch's")
        for title, build, size in (each for each in SCALED if self.is_chosen(each[0])):
            with self.compare() as small, self.compare() as large:
                small.load(Workload(title, functools.partial(sized, build, size)))
                large.load(Workload(title, functools.partial(sized, build, 10 * size)))
                turns = [(small.seconds(1, 0.1), large.seconds(1, 0.1)) for _ in range((self.options.rounds + 1) // 2)]
                small_peaks, peaks = small.peak_bytes(), large.peak_bytes()
            growth = ([after[name] / before[name] for before, after in turns] for name in (OURS, EAGER))
            cells = [f"{statistics.median(each):.1f}x" for each in growth]
            cells += [f"{megabytes(small_peaks[name])} to {megabytes(peaks[name])}" for name in (OURS, EAGER)]
            print_row(f"{title}, from {size}", *cells)

    def sharing(self) -> None:
        """Two programs that each use every core should each take twice as long, and no more."""
        print_heading("Time beside a twin, over time alone", OURS, EAGER)
        for workload in (each for each in steps.LARGE[:3] if self.is_chosen(each.title)):
            cells = []
            for name in (OURS, EAGER):
                first, second = self.contest(name), self.contest(name)
                with first, second, ThreadPoolExecutor(2) as threads:
                    first.load(workload)
                    second.load(workload)
                    alone = first.seconds(1, 1.5)[name]
                    together = threads.map(lambda twin, name=name: twin.seconds(1, 1.5)[name], (first, second))
                    cells.append(f"{statistics.mean(together) / alone:.1f}x")
            print_row(workload.title, *cells)

    def importing(self) -> None:
        times = import_seconds(3)
        print(f"\nImporting takes {format_seconds(times[OURS])}, against {format_seconds(times[EAGER])}.")


def sized(build: Callable[[Setting, int], Step], size: int, on: Setting) -> Step:
    return build(on, size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS, help="what to measure")
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="TEXT", help="the rows whose titles hold any of these"
    )
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="cuda needs PyTorch's CUDA build")
    parser.add_argument("--pytorch-device", choices=("cpu", "cuda"), help="if it is not to be the same")
    parser.add_argument("--threads", type=int, default=gradsmith.get_num_threads(), help="for both libraries")
    parser.add_argument("--rounds", type=int, default=9, help="turns that each contender takes")
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile and jax.jit")
    parser.add_argument("--chart", type=Path, help="where to draw the published models' ratios")
    options = parser.parse_args()
    if options.rounds < 1 or options.threads < 1:
        parser.error("--rounds and --threads must be at least 1")
    options.pytorch_device = options.pytorch_device or options.device
    machine = f"{options.threads} threads, {gradsmith._C.instruction_set()}"
    if options.device == "cuda":
        machine = card_name()
    if options.pytorch_device == "cuda":
        check_pytorchs_cuda()
    if options.pytorch_device != options.device:
        machine += f", with PyTorch on {options.pytorch_device}"

    print(f"{machine}. Each ratio is PyTorch eager's time over gradsmith's.")
    run = Run(options)
    for group in options.groups:
        getattr(run, "importing" if group == "import" else group)()
    if set(options.groups) - {"sharing", "import"}:
        print("\nEvery result that is not random agrees with PyTorch's.")
    if options.chart:
        import chart

        chart.draw(
            options.chart,
            {each.title: run.times[each.title] for each in published.PUBLISHED if each.title in run.times},
        )


def card_name() -> str:
    try:
        return gradsmith.cuda.get_device_name()
    except RuntimeError as error:
        sys.exit(str(error))


def check_pytorchs_cuda() -> None:
    import torch

    if not torch.cuda.is_available():
        sys.exit("This PyTorch cannot use the card; install its CUDA build to compare with it.")


if __name__ == "__main__":
    main()
