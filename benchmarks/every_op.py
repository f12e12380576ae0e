"""Time every public op beside PyTorch's, forward and backward, and list those that are much slower."""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import calls
import numpy as np
from timing import EAGER, OURS, Comparison, Worker, format_seconds

import gradsmith
from gradsmith.compiler.emit.bindings import api_of
from gradsmith.compiler.ir.signature import Type
from gradsmith.compiler.samples import samples_of
from gradsmith.compiler.semantics.library import built_ins

SHAPES = ((32, 32), (128, 2048), (16384, 16))
CALLS_A_TURN, SECONDS_A_CALL = 12, 0.002


def calls_from_the_table() -> list[str]:
    """Of each public entry whose tensors may have any one shape, with the other arguments of its first sample."""
    found = []
    for op in built_ins().ops.values():
        parameters, api = op.signature.parameters, api_of(built_ins().overloads[op.name])
        if op.declaration.samples or not {"function", "functional"} & set(api) or parameters[0].type is not Type.TENSOR:
            continue
        if op.writes or op.name.endswith("_") or "factory" in api:
            continue
        sample, arguments = samples_of(op, np.random.default_rng(0))[0], []
        for index, parameter in enumerate(parameters):
            value = sample[parameter.name]
            if parameter.type is Type.TENSOR:
                is_whole = op.declaration.accepts == "integral" or op.name == "bitwise_not"
                inside = (
                    "pos + 1"
                    if op.name == "acosh"
                    else "pos"
                    if parameter.name in op.declaration.domain
                    else "mn"[index % 2]
                )
                arguments.append(
                    "mask"
                    if op.role(index) == "bool"
                    else "whole"
                    if is_whole
                    else "y"
                    if op.name == "floor_divide"
                    else inside
                )
            elif not parameter.has_default or (parameter.name == "dim" and len(parameters) > 1) or op.name == "clamp":
                arguments.append(f"{parameter.name}={value!r}")
        found.append(
            f"{'' if 'function' in api else 'F.'}{op.name.replace('log_sig', 'logsig')}({', '.join(arguments)})"
        )
    return list(dict.fromkeys(found))


def step_of(call: str, shape: tuple[int, int]) -> Callable[[], Any]:
    torch = Worker.setting.torch
    modules = {"F": torch.nn.functional, "linalg": torch.linalg, "distributions": torch.distributions}
    makers, code = calls.inputs(torch, *shape), compile(call, call, "eval")
    torch.manual_seed(0)
    scope = modules | {name: makers[name]() for name in code.co_names if name in makers}
    trained = [each for each in scope.values() if getattr(each, "requires_grad", False) is True]
    for name in set(code.co_names) - set(scope):
        homes = (torch, torch.nn.functional, torch.linalg, torch.special)
        scope[name] = next((getattr(home, name) for home in homes if hasattr(home, name)), len)

    def forward() -> Any:
        result = eval(code, scope)
        return result[0] if isinstance(result, tuple) else result

    if not getattr(result := forward(), "requires_grad", False):
        return forward
    upstream = torch.rand(result.shape, dtype=result.dtype)
    return lambda: torch.autograd.grad(forward(), trained, upstream, allow_unused=True)


def time_calls(texts: Sequence[str], shape: tuple[int, int], _steps: dict[Any, Any] = {}) -> list[float]:  # noqa: B006
    """Runs in a worker, which keeps the steps of the latest calls."""
    warnings.simplefilter("ignore")
    if (key := (*texts, shape)) not in _steps:
        _steps.clear()
        _steps[key] = [step_of(text, shape) for text in texts]
    times = []
    for step in _steps[key]:
        taken, start = [], time.perf_counter()
        while (now := time.perf_counter()) - start < SECONDS_A_CALL:
            step()
            taken.append(time.perf_counter() - now)
        times.append(statistics.median(taken))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="the calls that hold any of these")
    parser.add_argument("--slower", type=float, default=1.5, help="list what takes this many times PyTorch's time")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each library takes")
    options = parser.parse_args()
    texts = [text for text in (*calls_from_the_table(), *calls.CALLS) if any(part in text for part in options.only)]
    ratios, slow = [], []
    with Comparison((OURS, EAGER), gradsmith.get_num_threads(), "cpu", "cpu") as comparison:
        for shape in SHAPES:
            for first in range(0, len(texts), CALLS_A_TURN):
                some = texts[first : first + CALLS_A_TURN]
                rounds = [comparison.ask(time_calls, some, shape) for _ in range(options.rounds)]
                for index, text in enumerate(some):
                    ratios.append(statistics.median(each[OURS][index] / each[EAGER][index] for each in rounds))
                    if ratios[-1] > options.slower:
                        slow.append((ratios[-1], text, shape, min(each[OURS][index] for each in rounds)))
    print("| Call | Shape | Time | Over PyTorch's |\n|---|--:|--:|--:|")
    for ratio, text, (rows, width), seconds in sorted(slow, reverse=True):
        print(f"| `{text}` | {rows}x{width} | {format_seconds(seconds)} | {ratio:.1f} |")
    speed = 1 / statistics.geometric_mean(ratios)
    print(f"\n{len(texts)} calls at {len(SHAPES)} shapes. gradsmith is {speed:.2f}x as fast.")


if __name__ == "__main__":
    main()
