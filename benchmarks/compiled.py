"""Compare `compile` and `capture` on whole steps with jax.jit, PyTorch and our own eager mode. It prints Markdown."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Sequence

import fusable
import published
from speed import megabytes, print_heading, print_row
from timing import CAPTURED, COMPILED, EAGER, FUSED, JAX, OURS, Comparison, Worker, Workload, build, format_seconds

import gradsmith

GROUPS = {
    "fusable": (fusable.FUSABLE, FUSED, [JAX, EAGER, OURS]),
    "tiny": (fusable.TINY, CAPTURED, [JAX, EAGER, OURS, FUSED]),
    "published": (published.PUBLISHED, FUSED, [EAGER, COMPILED, OURS]),
}
_WARMING_CALLS = 3


def warm_up(workload: Workload) -> float:
    """What the first calls take, beyond as many later ones."""
    step, seconds = build(workload), []
    for _ in range(2 * _WARMING_CALLS):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    Worker.step = list
    return sum(seconds[:_WARMING_CALLS]) - sum(seconds[_WARMING_CALLS:])


def warming_seconds(workload: Workload, contender: str, options: argparse.Namespace) -> float:
    with Comparison([contender], options.threads, options.device, options.device) as fresh:
        return fresh.ask(warm_up, workload)[contender]


def measure(
    title: str, workloads: Sequence[Workload], ours: str, peers: list[str], options: argparse.Namespace
) -> None:
    names = ["Our eager" if peer == OURS else peer for peer in peers]
    print_heading(title, ours, *names, "Peak memory", "Our eager's", "Warm-up", "From disk")
    ratios: dict[str, list[float]] = {peer: [] for peer in peers}
    pytorch_device = options.pytorch_device or options.device
    for workload in workloads:
        with tempfile.TemporaryDirectory() as os.environ["GRADSMITH_CACHE_DIR"]:
            cold, warm = (warming_seconds(workload, ours, options) for _ in range(2))
            with Comparison([ours, *peers], options.threads, options.device, pytorch_device) as comparison:
                comparison.load(workload)
                comparison.seconds(1, 0.2)
                peaks = comparison.peak_bytes()
                times = comparison.seconds(options.rounds, 0.2)
        for peer in peers:
            ratios[peer].append(times.ratio(peer, ours))
        cells = [format_seconds(times[ours]), *(f"{ratios[peer][-1]:.2f}x" for peer in peers)]
        print_row(
            workload.title, *cells, megabytes(peaks[ours]), megabytes(peaks[OURS]), f"{cold:.1f} s", f"{warm:.2f} s"
        )
    for label, summary in (("Geometric mean", statistics.geometric_mean), ("Least", min)):
        print_row(label, "", *(f"{summary(each):.2f}x" if each else "" for each in ratios.values()), *[""] * 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS), help="what to measure")
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="the rows whose titles hold any")
    parser.add_argument("--threads", type=int, default=gradsmith.get_num_threads(), help="for all but JAX")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each contender takes")
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile and jax.jit")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="cuda needs PyTorch's CUDA build")
    parser.add_argument("--pytorch-device", choices=("cpu", "cuda"), help="if it is not to be the same")
    options = parser.parse_args()
    print(
        f"{options.threads} threads, {gradsmith._C.instruction_set()}. A ratio is that column's time over the first's."
    )
    for group in options.groups:
        workloads, ours, peers = GROUPS[group]
        chosen = [each for each in workloads if any(text in each.title for text in options.only)]
        peers = [peer for peer in peers if not options.eager_only or peer not in (JAX, COMPILED)]
        peers = [peer for peer in peers if options.device == "cpu" or peer != JAX]
        measure(f"{group.title()} step", chosen, ours, peers, options)


if __name__ == "__main__":
    main()
