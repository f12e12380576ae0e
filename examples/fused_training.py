"""Train a small gated network on scikit-learn's digits, with the fused ops of ops.yaml."""

from pathlib import Path

from sklearn.datasets import load_digits
from tqdm import trange

import gradsmith as torch
from gradsmith import nn

ops = torch.load_ops(Path(__file__).with_name("ops.yaml"))


class GatedNetwork(nn.Module):
    def __init__(self, width: int = 96) -> None:
        super().__init__()
        self.embed = nn.Linear(64, width)
        self.frequency = nn.Parameter(torch.ones(width))
        self.gate, self.up = nn.Linear(width, width), nn.Linear(width, width)
        self.scale = nn.Parameter(torch.ones(width))
        self.classify = nn.Linear(width, 10)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        hidden = ops.snake(self.embed(pixels), self.frequency)
        hidden = ops.add_rms_norm(ops.swiglu(self.gate(hidden), self.up(hidden)), hidden, self.scale)
        return ops.soft_cap(self.classify(hidden))


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    pixels, labels = torch.tensor(digits.data / 16).float()[order], torch.tensor(digits.target)[order]
    targets = torch.eye(10)[labels]
    held_out = len(labels) // 4

    model = GatedNetwork()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in trange(30, desc="epochs"):
        for batch in (torch.randperm(len(labels) - held_out) + held_out).split(64):
            optimizer.zero_grad()
            ops.focal_loss(model(pixels[batch]), targets[batch]).mean().backward()
            optimizer.step()

    with torch.no_grad():
        right = model(pixels[:held_out]).argmax(dim=1) == labels[:held_out]
    print(f"held-out accuracy: {right.float().mean():.2%} of {held_out} images")


if __name__ == "__main__":
    main()
