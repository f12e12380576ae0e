"""Time the ops of tests/indexed/indexed.yaml inside PyTorch, forward and backward, beside their plain forms.

Also measures their memory, how their time grows with their length, and their first use.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from timing import PAUSE_SECONDS, format_seconds

import gradsmith

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests" / "indexed"))
from test_indexed import CASES, FILE, draw

Step = Callable[[], list[Any]]
PLAIN = {reference.__name__: reference for reference in CASES}
PRODUCTS = ("capped_attention", "linear_cross_entropy")
LOOPS = ("selective_scan", "advantage", "spiking_layer", "soft_alignment")
"""torch.compile unrolls their steps, which takes it from minutes to hours."""
TURN_SECONDS = 0.05
BAND = """
- name: band(Tensor q, Tensor k, Tensor v) -> Tensor
  let:
    score[i, j]: sum(c, q[i, c] * k[j, c])
  forward[i, d]: sum(j, softmax(j, score[i, j], where=j <= i and i - j < 64) * v[j, d])
"""


def in_keops(name: str) -> Callable[..., Any] | None:
    from pykeops.torch import LazyTensor

    def pairs(x: Any, y: Any) -> tuple[Any, Any]:
        return LazyTensor(x[..., :, None, :]), LazyTensor(y[..., None, :, :])

    def gaussian_product(x: Any, y: Any, b: Any) -> Any:
        rows, columns = pairs(x, y)
        return (-rows.sqdist(columns) / 2).exp() @ b

    def chamfer(x: Any, y: Any) -> Any:
        """KeOps has no gradient for a minimum, so it only finds the nearest points."""
        rows, columns = pairs(x.detach(), y.detach())
        apart = rows.sqdist(columns)
        nearest = y.take_along_dim(apart.argmin(2), 1), x.take_along_dim(apart.argmin(1), 1)
        return sum((a - b).square().sum(-1).mean(-1) for a, b in zip((x, y), nearest, strict=True))

    def capped_attention(q: Any, k: Any, v: Any) -> Any:
        places = torch.arange(q.size(1), dtype=q.dtype).repeat(len(q), 1)[..., None]
        (rows, columns), (i, j) = pairs(q, k), pairs(places, places)
        capped = 5 - 10 / (((rows | columns) * (2 / (5 * q.size(-1) ** 0.5))).exp() + 1)
        return (i - j).ifelse(capped - 0.05 * (i - j), -1e4).sumsoftmaxweight(pairs(v, v)[1], dim=2)

    def linear_cross_entropy(h: Any, w: Any, label: Any) -> Any:
        rows, columns = pairs(h, w)
        return ((rows | columns).logsumexp(1)[:, 0] - (h * w[label]).sum(-1)).mean()

    return {f.__name__: f for f in (gaussian_product, chamfer, capped_attention, linear_cross_entropy)}.get(name)


def make_step(function: Callable[..., Any], inputs: Sequence[Any]) -> Step:
    trained = [x.requires_grad_() for x in inputs if x.is_floating_point()]
    grads: list[Any] = []

    def step() -> list[Any]:
        result = function(*inputs)
        grads[:] = grads or [torch.rand(result.shape, generator=torch.Generator().manual_seed(0))]
        return [result.detach(), *torch.autograd.grad(result, trained, grads)]

    return step


def take_turns(steps: Mapping[str, Step], rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {form: [] for form in steps}
    for _ in range(rounds):
        for form, step in steps.items():
            time.sleep(PAUSE_SECONDS)
            if not times[form] or times[form][-1] < TURN_SECONDS:
                step()
            count, started = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - started) < TURN_SECONDS:
                step()
                count += 1
            times[form].append(elapsed / count)
    return times


def ratio(times: Mapping[str, Sequence[float]], slower: str, faster: str) -> float:
    return statistics.median(a / b for a, b in zip(times[slower], times[faster], strict=True))


def time_op(name: str, ops: Any, peers: Sequence[str], rounds: int) -> dict[str, list[float]]:
    plain = PLAIN[name]
    functions = {"eager": plain, "ours": getattr(ops, name)}
    if ("compiled loops" if name in LOOPS else "compile") in peers:
        functions["torch.compile"] = torch.compile(plain, fullgraph=True, dynamic=False)
    if "keops" in peers and (function := in_keops(name)):
        functions["KeOps"] = function
    inputs = draw(plain, CASES[plain][1], torch.float32)
    steps = {form: make_step(function, inputs) for form, function in functions.items()}
    found = {form: step() for form, step in steps.items()}
    for form, results in found.items():
        for actual, expected in zip(results, found["eager"], strict=True):
            # A threshold or a nearest point that rounds the other way moves a few elements a long way.
            assert (actual - expected).norm() <= 2e-3 * expected.norm(), f"{name} is wrong in the form '{form}'"
    return take_turns(steps, rounds)


def report_speed(names: Sequence[str], peers: Sequence[str], rounds: int) -> None:
    ops, ratios = gradsmith.load_torch_ops(FILE), {}
    print("| Op | Time | Against eager | Against `torch.compile` | Against KeOps |\n|---|--:|--:|--:|--:|")
    for name in names:
        times = time_op(name, ops, peers, rounds)
        ratios[name] = ratio(times, "eager", "ours")
        cells = [
            f"{ratio(times, peer, 'ours'):.2f}x" if peer in times else ""
            for peer in ("eager", "torch.compile", "KeOps")
        ]
        print(f"| `{name}` | {format_seconds(statistics.median(times['ours']))} | {' | '.join(cells)} |", flush=True)
    mean = statistics.geometric_mean(ratios.values())
    is_met = mean >= 8 and all(each >= (1.2 if name in PRODUCTS else 2) for name, each in ratios.items())
    verdict = "met" if is_met else "MISSED"
    print(f"\nGeometric mean {mean:.2f}x. Target 8x, and 2x for each (1.2x for products): {verdict}.\n")


def report_growth(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "band.yaml").write_text(BAND)
        band = gradsmith.load_torch_ops(Path(folder, "band.yaml")).band
    ops = gradsmith.load_torch_ops(FILE)

    def graph(n: int) -> list[Any]:
        return [(8000, 32), (n,), (8000, (n,)), (8000, (n,))]

    def scan(n: int) -> list[Any]:
        return [(n, 256), (n, 256), (256, 16), (n, 16), (n, 16), (256, 16)]

    for title, op, shapes, length in [
        ("selective_scan", ops.selective_scan, scan, 1000),
        ("band", band, lambda n: [(n, 64)] * 3, 4000),
        ("graph_attention", ops.graph_attention, graph, 100_000),
    ]:
        steps = {str(n): make_step(op, draw(PLAIN.get(title), shapes(n), torch.float32)) for n in (length, 10 * length)}
        growth = ratio(take_turns(steps, rounds), str(10 * length), str(length))
        print(f"`{title}` takes {growth:.1f} times as long at {10 * length:,} as at {length:,}.")


def in_fresh_process(function: Callable[..., float], *arguments: Any, cache: str | None = None) -> float:
    program = f"import indexed; print(indexed.{function.__name__}(*{arguments!r}))"
    environment = os.environ | ({"GRADSMITH_CACHE_DIR": cache} if cache else {})
    return float(subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parent, env=environment))


def peak_megabytes(name: str, shapes: list[Any]) -> float:
    """How far one step raises the peak of the resident set, with its inputs."""

    def megabytes(field: str) -> float:
        return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0]) * 1024 / 1e6

    op = getattr(gradsmith.load_torch_ops(FILE), name)
    make_step(op, draw(PLAIN[name], CASES[PLAIN[name]][0], torch.float32))()
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS:")
    make_step(op, draw(PLAIN[name], shapes, torch.float32))()
    return megabytes("VmHWM:") - before


def first_use_seconds(name: str, path: str) -> float:
    """From a file of this op alone to its first gradients."""
    inputs = draw(PLAIN[name], CASES[PLAIN[name]][1], torch.float32)
    make_step(torch.sin, [torch.ones(1)])()  # PyTorch imports much at its own first backward
    started = time.perf_counter()
    make_step(getattr(gradsmith.load_torch_ops(path), name), inputs)()
    return time.perf_counter() - started


def report_costs(names: Sequence[str]) -> None:
    pairs = in_fresh_process(peak_megabytes, "gaussian_product", [(50_000, 3), (50_000, 3), (50_000, 4)])
    print(f"\n`gaussian_product` of 50,000 by 50,000 points needs {pairs:.0f} MB. Target 100 MB.")
    shapes = CASES[PLAIN["linear_cross_entropy"]][1]
    loss, logits = in_fresh_process(peak_megabytes, "linear_cross_entropy", shapes), 4e-6 * shapes[0][0] * shapes[1][0]
    print(f"`linear_cross_entropy` needs {loss:.0f} MB, where the logits alone are {logits:.0f} MB.")
    entries, seconds = FILE.read_text().split("- name: ")[1:], {}
    for name in names:
        used = (f"{name}(", *["spike("] * (name == "spiking_layer"))
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "one.yaml").write_text("".join(f"- name: {e}" for e in entries if e.startswith(used)))
            seconds[name] = in_fresh_process(first_use_seconds, name, f"{folder}/one.yaml", cache=folder)
    print("First use, with an empty cache: " + ", ".join(f"`{name}` {each:.1f} s" for name, each in seconds.items()))
    print(f"Target 3 s: {'met' if max(seconds.values(), default=math.inf) < 3 else 'MISSED'}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="the ops to time (default: all)")
    parser.add_argument(
        "--peers", nargs="*", choices=("compile", "keops", "compiled loops"), default=("compile", "keops")
    )
    parser.add_argument(
        "--parts", nargs="+", choices=("speed", "growth", "costs"), default=("speed", "growth", "costs")
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns that each form takes (default: 5)")
    options = parser.parse_args()
    if unknown := set(options.ops) - set(PLAIN):
        parser.error(f"unknown ops: {', '.join(sorted(unknown))}")
    torch.set_num_threads(gradsmith.get_num_threads())
    print(f"float32, {torch.get_num_threads()} threads, {gradsmith._C.instruction_set()}\n")
    if "speed" in options.parts:
        report_speed(options.ops or list(PLAIN), options.peers, options.rounds)
    if "growth" in options.parts:
        report_growth(options.rounds)
    if "costs" in options.parts:
        report_costs(options.ops or list(PLAIN))


if __name__ == "__main__":
    main()
