"""Peak memory in training a CNN and a GPT, against PyTorch, and whether it stays flat. Linux only.

Each run has a fresh process. "Process" is its peak resident set. "Training" is what that adds to the resident set
after the imports and the model, so it leaves out the size of the library itself.
"""

import argparse
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import models

MOST_GROWTH = 0.02


def mebibytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(library: str, name: str, steps: int) -> list[float]:
    """The resident set before training, and its peak after a tenth of the steps and after all of them."""
    torch = importlib.import_module(library)
    torch.manual_seed(0)
    step = models.training_step(torch, *getattr(models, name)(torch))
    figures = [mebibytes("VmRSS")]
    for count in (steps // 10, steps - steps // 10):
        for _ in range(count):
            step()
        figures.append(mebibytes("VmHWM"))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*options.measure, options.steps)))
        return

    print(f"| Model | Library | Process, MiB | Training, MiB | Growth from step {options.steps // 10}, MiB |")
    print("|---|---|--:|--:|--:|")
    faults = []
    for name in ("cnn", "gpt"):
        peaks = []
        for library in ("gradsmith", "torch"):
            command = [sys.executable, __file__, "--measure", library, name, "--steps", str(options.steps)]
            start, early, peak = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            print(f"| {name.upper()} | {library} | {peak:.0f} | {peak - start:.0f} | {peak - early:.1f} |", flush=True)
            peaks.append((peak, peak - start))
            if library == "gradsmith" and peak > early * (1 + MOST_GROWTH):
                faults.append(f"the {name}'s memory is not flat")
        ratios = [theirs / ours for ours, theirs in zip(*peaks, strict=True)]
        print(f"| {name.upper()} | ratio | {ratios[0]:.1f}x | {ratios[1]:.1f}x | |")
        if min(ratios) <= 1:
            faults.append(f"the {name}'s peak is not below PyTorch's")
    sys.exit("; ".join(faults) or 0)


if __name__ == "__main__":
    main()
