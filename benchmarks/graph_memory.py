"""What a Node costs, in bytes and in time, in long chains of one op on a 0-d tensor. Linux only.

Each measurement has a fresh process. Bytes are the growth of the resident set while the chain is built, so they take in
the Node, what it saves, and the allocator's waste. Python's cycle collector stays on, as it is in a real program.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

LIBRARIES = ("gradsmith", "torch")
MOST_BYTES = 600
STEPS: dict[str, Callable[[Any, Any], Any]] = {
    "y + 1": lambda y, c: y + 1,
    "y * c": lambda y, c: y * c,
    "y.sin()": lambda y, c: y.sin(),
    "y.tanh()": lambda y, c: y.tanh(),
}


def resident_bytes() -> int:
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def measure(library: str, step_name: str, length: int) -> list[float]:
    """For each Node: bytes, then nanoseconds to build, to free unused, to run backward, and to free after that."""
    lib, step = importlib.import_module(library), STEPS[step_name]
    x, c = lib.tensor(0.5, requires_grad=True), lib.tensor(1.0)
    chain: list[Any] = []

    def build() -> None:
        y = x
        for _ in range(length):
            y = step(y, c)
        chain.append(y)

    def timed(action: Callable[[], object]) -> float:
        started = time.perf_counter()
        action()
        return (time.perf_counter() - started) * 1e9 / length

    step(x, c).backward()
    before = resident_bytes()
    building = timed(build)
    size = (resident_bytes() - before) / length
    freeing_unused = timed(chain.clear)
    build()
    return [size, building, freeing_unused, timed(lambda: chain[0].backward()), timed(chain.clear)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*options.measure, length=options.lengths[0])))
        return

    print("| Step | Nodes | Library | Bytes | Build, ns | Free unused, ns | Backward, ns | Free after, ns |")
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    largest = 0.0
    for step in STEPS:
        for length in options.lengths:
            for library in options.libraries:
                command = [sys.executable, __file__, "--measure", library, step, "--lengths", str(length)]
                child = subprocess.run(command, stdout=subprocess.PIPE, text=True)
                figures = [] if child.returncode else json.loads(child.stdout)
                cells = " | ".join(f"{figure:,.0f}" for figure in figures) or f"exit status {child.returncode}"
                print(f"| `{step}` | {length:,} | {library} | {cells} |", flush=True)
                if library == "gradsmith":
                    largest = max(largest, figures[0] if figures else float("inf"))
    if largest > MOST_BYTES:
        sys.exit(f"a Node took {largest:.0f} bytes, and the limit is {MOST_BYTES}")


if __name__ == "__main__":
    main()
