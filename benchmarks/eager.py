"""Compare gradsmith with PyTorch's eager mode. Each workload is written once, and runs under both."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

from timing import Comparison, Times, Workload, format_seconds

Step = Callable[[], Sequence[Any]]

IMPORT_TARGET = 5.0


def pointwise_chain(torch: Any) -> Step:
    """Thirty pointwise ops on 16 floats, their sum, and the backward pass."""
    x, scale, shift = (torch.rand(16, requires_grad=True) for _ in range(3))

    def step() -> Sequence[Any]:
        x.grad = scale.grad = shift.grad = None
        y = x
        for _ in range(5):
            y = torch.tanh(y * scale + shift) - 0.5 * torch.sigmoid(y)
        total = y.sum()
        total.backward()
        return total, x.grad, scale.grad, shift.grad

    return step


def tiny_network(torch: Any) -> Step:
    """An SGD step of a 2-5-1 network on XOR."""
    nn = torch.nn
    inputs = torch.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
    targets = torch.tensor([[0.0], [1.0], [1.0], [0.0]])
    model = nn.Sequential(nn.Linear(2, 5), nn.Sigmoid(), nn.Linear(5, 1), nn.Sigmoid())
    return training_step(model, nn.MSELoss(), torch.optim.SGD(model.parameters(), lr=0.3), inputs, targets)


def mlp(torch: Any) -> Step:
    """An Adam step of a 784-256-10 network on a batch of 128."""
    nn = torch.nn
    inputs, targets = torch.rand(128, 784), torch.tensor([row % 10 for row in range(128)])
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    return training_step(model, nn.CrossEntropyLoss(), torch.optim.Adam(model.parameters()), inputs, targets)


def training_step(model: Any, criterion: Any, optimizer: Any, inputs: Any, targets: Any) -> Step:
    def step() -> Sequence[Any]:
        optimizer.zero_grad()
        outputs = model(inputs)
        loss = criterion(outputs, targets)
        loss.backward()
        optimizer.step()
        return loss, outputs

    return step


# The title, the workload, and how many times faster than PyTorch it should run.
WORKLOADS: list[tuple[str, Workload, float]] = [
    ("30 small pointwise ops, with backward", pointwise_chain, 5.0),
    ("2-5-1 network, SGD step", tiny_network, 5.0),
    ("784-256-10 MLP, batch 128, Adam step", mlp, 1.0),
]


def print_row(title: str, ours: str, theirs: str, ratio: str, target: str, verdict: str = "") -> None:
    print(f"{title:<40}{ours:>10}{theirs:>10}{ratio:>8}{target:>8}  {verdict}".rstrip(), flush=True)


def report(title: str, times: Times, target: float) -> None:
    ours, theirs = map(format_seconds, times)
    print_row(
        title, ours, theirs, f"{times.ratio:.2f}x", f"{target:.1f}x", "met" if times.ratio >= target else "MISSED"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, help="threads for both libraries (default: the CPUs that are available)")
    parser.add_argument("--rounds", type=int, default=9, help="turns that each library takes (default: 9)")
    options = parser.parse_args()
    if options.rounds < 1 or (options.threads is not None and options.threads < 1):
        parser.error("--rounds and --threads must be at least 1")

    with Comparison(options.threads, options.rounds) as comparison:
        print(f"threads: {comparison.threads}; each time is the median of {options.rounds} turns\n")
        print_row("workload", "gradsmith", "PyTorch", "ratio", "target")
        for title, workload, target in WORKLOADS:
            comparison.check(workload)
            report(title, comparison.time(workload), target)
        report("import", comparison.time_import(), IMPORT_TARGET)
    print("\nThe results of every workload agree with PyTorch's.")


if __name__ == "__main__":
    main()
