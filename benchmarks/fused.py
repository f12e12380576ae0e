"""Time the ops of examples/ops.yaml, forward and backward, beside PyTorch eager and torch.compile."""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from timing import PAUSE_SECONDS, format_seconds

import gradsmith

OP_FILE = Path(__file__).resolve().parent.parent / "examples" / "ops.yaml"
FORMS = ("eager", "compile", "load_ops", "load_torch_ops")
TARGETS = {"eager": 3.0, "compile": 1.2}
STEPS_A_TURN = 5


def focal_loss(logits: Any, target: Any) -> Any:
    p = torch.sigmoid(logits)
    weight = 0.25 * target + 0.75 * (1 - target)
    entropy = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return weight * (p + target - 2 * p * target) ** 2.0 * entropy


def fake_quantize(x: Any, step: Any) -> Any:
    scaled = torch.clamp(x / step, -128, 127)
    return (scaled + (scaled.round() - scaled).detach()) * step


def rotary(even: Any, odd: Any, angle: Any) -> Any:
    cos, sin = angle.cos(), angle.sin()
    return even * cos - odd * sin, even * sin + odd * cos


def kl_rows(teacher: Any, student: Any) -> Any:
    return F.kl_div(student.log_softmax(-1), teacher.log_softmax(-1), reduction="none", log_target=True).sum(-1)


# Each op as a PyTorch user would write it, with PyTorch's own fused ops where it has them, and its inputs: `x` is a
# whole tensor that is trained, `w` a trained value for each column, and `t` a whole tensor that is not trained.
OPS: dict[str, tuple[Callable[..., Any], str]] = {
    "swiglu": (lambda gate, up: F.silu(gate) * up, "xx"),
    "geglu": (lambda gate, up: F.gelu(gate, approximate="tanh") * up, "xx"),
    "snake": (lambda x, alpha: x + torch.sin(alpha * x) ** 2 / (alpha + 1e-9), "xw"),
    "mish": (F.mish, "x"),
    "soft_cap": (lambda logits: 30 * torch.tanh(logits / 30), "x"),
    "focal_loss": (focal_loss, "xt"),
    "gaussian_nll": (lambda mean, log_var, target: 0.5 * (log_var + (target - mean) ** 2 * torch.exp(-log_var)), "xxt"),
    "round_through": (lambda x: x + (x.round() - x).detach(), "x"),
    "fake_quantize": (fake_quantize, "xw"),
    "rotary": (rotary, "xxt"),
    "add_rms_norm": (lambda x, residual, weight: F.rms_norm(x + residual, x.shape[-1:], weight, 1e-6), "xxw"),
    "kl_rows": (kl_rows, "tx"),
    "cosine_rows": (lambda a, b: F.cosine_similarity(a, b, dim=-1), "xx"),
}


def make_step(
    library: Any, function: Callable[..., Any], kinds: str, shape: tuple[int, int]
) -> Callable[[], list[Any]]:
    torch.manual_seed(0)
    drawn = {"x": lambda: torch.randn(shape), "w": lambda: torch.rand(shape[1]) + 0.5, "t": lambda: torch.rand(shape)}
    inputs = [library.tensor(drawn[kind]().numpy(), requires_grad=kind != "t") for kind in kinds]
    trained = [x for x in inputs if x.requires_grad]
    grads: list[Any] = []

    def step() -> list[Any]:
        results = function(*inputs)
        results = results if isinstance(results, tuple) else (results,)
        grads[:] = grads or [library.tensor(torch.rand(result.shape).numpy()) for result in results]
        return [*results, *library.autograd.grad(results, trained, grads)]

    return step


def time_op(name: str, modules: Sequence[Any], shape: tuple[int, int], rounds: int) -> dict[str, float]:
    eager, kinds = OPS[name]
    functions = (eager, torch.compile(eager, fullgraph=True, dynamic=False), *(getattr(m, name) for m in modules))
    steps, expected = {}, None
    for form, function in zip(FORMS, functions, strict=True):
        steps[form] = make_step(gradsmith if form == "load_ops" else torch, function, kinds, shape)
        found = [torch.from_numpy(tensor.detach().numpy()) for tensor in steps[form]()]
        expected = expected or found
        for ours, theirs in zip(found, expected, strict=True):
            # A weight's gradient is a long sum, whose rounding error goes with its largest elements.
            allowed = 1e-4 * theirs.abs().max().item()
            torch.testing.assert_close(ours, theirs, rtol=0, atol=allowed, msg=lambda text, at=form: f"{at}: {text}")
    times: dict[str, list[float]] = {form: [] for form in FORMS}
    for _ in range(rounds):
        for form, step in steps.items():
            time.sleep(PAUSE_SECONDS)
            step()
            started = time.perf_counter()
            for _ in range(STEPS_A_TURN):
                step()
            times[form].append((time.perf_counter() - started) / STEPS_A_TURN)
    return {form: statistics.median(turns) for form, turns in times.items()}


def time_loads() -> tuple[float, float]:
    """A file of one op, each time in a fresh interpreter: with an empty cache, and then with a full one."""
    program = "import gradsmith, sys; from time import perf_counter as now; "
    program += "start = now(); gradsmith.load_ops(sys.argv[1]); print(now() - start)"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "one.yaml")
        path.write_text("- name: snake(Tensor x, Tensor alpha) -> Tensor\n  forward: x + sin(alpha * x) ** 2 / alpha\n")
        environment = os.environ | {"GRADSMITH_CACHE_DIR": folder}
        first, *cached = (
            float(subprocess.check_output([sys.executable, "-c", program, path], env=environment)) for _ in range(6)
        )
    return first, statistics.median(cached)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="the ops to time (default: all)")
    parser.add_argument("--shape", type=int, nargs=2, default=(2048, 1024), metavar=("ROWS", "WIDTH"))
    parser.add_argument("--rounds", type=int, default=7, help="turns that each form takes (default: 7)")
    options = parser.parse_args()
    if unknown := set(options.ops) - set(OPS):
        parser.error(f"unknown ops: {', '.join(sorted(unknown))}")

    torch.set_num_threads(gradsmith.get_num_threads())
    modules = gradsmith.load_ops(OP_FILE), gradsmith.load_torch_ops(OP_FILE)
    print(f"float32 {list(options.shape)}, threads: {torch.get_num_threads()}; median of {options.rounds} turns\n")
    print(f"{'forward and backward':22}" + "".join(f"{form:>16}" for form in FORMS))
    rows = []
    for name in options.ops or OPS:
        rows.append(time_op(name, modules, tuple(options.shape), options.rounds))
        print(f"{name:22}" + "".join(f"{format_seconds(rows[-1][form]):>16}" for form in FORMS), flush=True)
    print()
    for form in FORMS[2:]:
        for peer, target in TARGETS.items():
            ratio = math.exp(statistics.fmean(math.log(row[peer] / row[form]) for row in rows))
            verdict = "met" if ratio >= target else "MISSED"
            print(f"{form} against {peer}: geometric mean {ratio:.2f}x (target {target}x, {verdict})")
    first, cached = time_loads()
    print(
        f"loading one op: {format_seconds(first)} at first (target 2 s), {format_seconds(cached)} cached (target 50 ms)"
    )


if __name__ == "__main__":
    main()
