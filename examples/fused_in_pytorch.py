"""Distil one PyTorch model into another, with the fused ops of ops.yaml inside the student and as its loss."""

import argparse
from pathlib import Path

import torch
from torch import nn
from tqdm import trange

import gradsmith

ops = gradsmith.load_torch_ops(Path(__file__).with_name("ops.yaml"))


class Student(nn.Module):
    def __init__(self, features: int, width: int, classes: int) -> None:
        super().__init__()
        self.gate, self.up = nn.Linear(features, width), nn.Linear(features, width)
        self.classify = nn.Linear(width, classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.classify(ops.geglu(self.gate(x), self.up(x)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="run the student under torch.compile")
    options = parser.parse_args()

    torch.manual_seed(0)
    teacher = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 10)).requires_grad_(False)
    student = Student(16, 128, 10)
    run = torch.compile(student, fullgraph=True) if options.compile else student
    optimizer = torch.optim.Adam(student.parameters(), lr=3e-3)
    losses = []
    for _ in trange(400, desc="steps"):
        x = torch.randn(128, 16)
        loss = ops.kl_rows(8 * teacher(x), run(x)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(f"KL divergence from the teacher: {losses[0]:.3f} at first, {losses[-1]:.3f} at the end")


if __name__ == "__main__":
    main()
