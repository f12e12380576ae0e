"""Time bfloat16 and `torch.func`: fused ops inside PyTorch, decoding, per-sample gradients and a Hessian."""

import argparse
import functools
import os
import statistics
import time
from collections.abc import Sequence
from typing import Any

import published
from speed import megabytes
from timing import EAGER, OURS, PAUSE_SECONDS, Comparison, Setting, Step, Workload, format_seconds


def per_sample_gradients(on: Setting) -> Step:
    """The CNN of the usual tutorials, on 64 images of 28x28."""
    torch, nn = on.torch, on.torch.nn
    features = nn.Sequential(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2))
    model = nn.Sequential(features, nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Linear(128, 10))
    weights = {name: value.detach() for name, value in model.named_parameters()}
    images, labels = on.randn(64, 1, 28, 28), on.labels(10, 64)

    def loss(weights: Any, image: Any, label: Any) -> Any:
        return nn.functional.cross_entropy(torch.func.functional_call(model, weights, image[None]), label[None])

    gradients = torch.vmap(torch.func.grad(loss), (None, 0, 0))
    return lambda: list(gradients(weights, images, labels).values())[-2:]


def hessian(on: Setting) -> Step:
    """Of a 16-32-32-1 network, in its input."""
    torch, nn = on.torch, on.torch.nn
    model = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
    second, x = torch.func.hessian(model.requires_grad_(False)), on.randn(16)
    return lambda: [second(x)]


def decoding(name: str, on: Setting) -> Step:
    """The model is built in its dtype, so that the peak memory holds no wider copy."""
    torch, dtype = on.torch, getattr(on.torch, name)
    torch.set_default_dtype(dtype)
    try:
        return published.decoding(12, 128, on)
    finally:
        torch.set_default_dtype(torch.float32)


def fused_in_bfloat16(rounds: int) -> dict[str, float]:
    """Each op's speed against PyTorch eager, forward and backward, on 2 million elements."""
    import fused
    import torch

    import gradsmith

    ops, ratios = gradsmith.load_torch_ops(fused.OP_FILE), {}
    for name, (eager, kinds) in fused.OPS.items():
        inputs = [torch.rand(1024 if kind == "w" else (2048, 1024)).add(0.5).bfloat16() for kind in kinds]
        trained = [x.requires_grad_() for x, kind in zip(inputs, kinds, strict=True) if kind != "t"]

        def seconds(function: Any, inputs: Sequence[Any] = inputs, trained: Sequence[Any] = trained) -> float:
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            for _ in range(fused.STEPS_A_TURN):
                results = function(*inputs)
                results = results if isinstance(results, tuple) else (results,)
                torch.autograd.grad(results, trained, [each.detach() for each in results])
            return time.perf_counter() - start

        ratios[name] = statistics.median(seconds(eager) / seconds(getattr(ops, name)) for _ in range(rounds))
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds, threads = parser.parse_args().rounds, len(os.sched_getaffinity(0))
    for build in (per_sample_gradients, hessian):
        with Comparison([OURS, EAGER], threads, "cpu", "cpu") as comparison:
            comparison.load(Workload(build.__name__, build))
            times = comparison.seconds(rounds, 0.2)
        print(f"{build.__name__}: {format_seconds(times[OURS])}, {times.ratio():.2f}x torch.func")
    with Comparison([OURS], threads, "cpu", "cpu") as wide, Comparison([OURS, EAGER], threads, "cpu", "cpu") as narrow:
        for comparison, name in ((wide, "float32"), (narrow, "bfloat16")):
            comparison.load(Workload(name, functools.partial(decoding, name)), checked=False)
        turns = [(wide.seconds(1, 0.2), narrow.seconds(1, 0.2)) for _ in range(rounds)]
        print(
            f"decoding in bfloat16: {format_seconds(statistics.median(b[OURS] for _, b in turns))}, "
            f"{statistics.median(a[OURS] / b[OURS] for a, b in turns):.2f}x our float32, "
            f"{statistics.median(b.ratio() for _, b in turns):.2f}x PyTorch's bfloat16, "
            f"in {megabytes(narrow.peak_bytes()[OURS])} against {megabytes(wide.peak_bytes()[OURS])}"
        )
    ratios = fused_in_bfloat16(rounds)
    print("fused ops in bfloat16, inside PyTorch:", ", ".join(f"{name} {ratio:.1f}x" for name, ratio in ratios.items()))
    print(f"geometric mean {statistics.geometric_mean(ratios.values()):.2f}x, least {min(ratios.values()):.2f}x")


if __name__ == "__main__":
    main()
