"""The CNN's throughput on several single-threaded MPI ranks, against that on one. Each rank has a batch of its own.

The two jobs take turns, so that a change in the machine's load reaches both, and each figure is the median turn.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import models

WARM_UP_STEPS = 5


def measure(steps: int) -> None:
    import gradsmith as torch

    torch.distributed.init_process_group()
    torch.set_num_threads(1)
    ranks = torch.distributed.get_world_size()
    model, batch = models.cnn(torch)
    fixed = batch()
    step = models.training_step(
        torch, torch.nn.parallel.DistributedDataParallel(model) if ranks > 1 else model, lambda: fixed
    )
    for count in (WARM_UP_STEPS, steps):
        torch.distributed.barrier()
        started = time.perf_counter()
        for _ in range(count):
            step()
    if torch.distributed.get_rank() == 0:
        print(ranks * models.IMAGES * steps / (time.perf_counter() - started))
    torch.distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(options.steps)
        return

    rates: dict[int, list[float]] = {1: [], options.ranks: []}
    for _ in range(options.rounds):
        for ranks, samples in rates.items():
            launcher = [Path(sys.executable).with_name("mpiexec"), "-n", str(ranks)]
            command = [*launcher, sys.executable, __file__, "--measure", "--steps", str(options.steps)]
            samples.append(float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))
    print("| Ranks | Images a second | Against one |\n|--:|--:|--:|")
    for ranks, samples in rates.items():
        rate = statistics.median(samples)
        print(f"| {ranks} | {rate:,.0f} | {rate / statistics.median(rates[1]):.2f}x |")


if __name__ == "__main__":
    main()
