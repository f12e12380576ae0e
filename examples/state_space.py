"""Train a small state-space model, like Mamba, to name a handwritten digit that it reads one pixel at a time.

Only the scan of indexed.yaml carries anything from one pixel to the next. The images are scikit-learn's copy of
"Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak, from the UCI Machine Learning Repository.
"""

import argparse
from pathlib import Path

from sklearn.datasets import load_digits
from tqdm import trange

import gradsmith as torch
import gradsmith.nn.functional as F
from gradsmith import nn

ops = torch.load_ops(Path(__file__).with_name("indexed.yaml"))


class StateSpaceBlock(nn.Module):
    def __init__(self, width: int, states: int = 8) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.signal, self.gate, self.step, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.write, self.read = nn.Linear(width, states), nn.Linear(width, states)
        # The states start with memories from about one pixel to the whole image.
        self.log_rate = nn.Parameter(torch.linspace(-4, 0.5, states).repeat(width, 1))

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        x = self.norm(hidden)
        step = F.softplus(self.step(x))
        scanned = ops.selective_scan(F.silu(self.signal(x)), step, self.log_rate.exp(), self.write(x), self.read(x))
        return hidden + self.mix(scanned * F.silu(self.gate(x)))


class PixelReader(nn.Module):
    def __init__(self, length: int, width: int = 32) -> None:
        super().__init__()
        self.ink, self.place = nn.Parameter(torch.randn(length, width)), nn.Parameter(torch.randn(length, width) / 4)
        self.blocks = nn.Sequential(StateSpaceBlock(width), StateSpaceBlock(width))
        self.classify = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 10))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        hidden = self.blocks(pixels[:, :, None] * self.ink + self.place)
        # The last pixel is a blank corner, so whatever is known there has come through the states.
        return self.classify(hidden[:, -1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=15)
    options = parser.parse_args()

    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    pixels, labels = torch.tensor(digits.data / 16).float()[order], torch.tensor(digits.target)[order]
    held_out = len(labels) // 4

    model = PixelReader(pixels.size(1))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.epochs)
    for _ in trange(options.epochs, desc="epochs"):
        for batch in (torch.randperm(len(labels) - held_out) + held_out).tensor_split(40):
            optimizer.zero_grad()
            F.cross_entropy(model(pixels[batch]), labels[batch]).backward()
            optimizer.step()
        schedule.step()

    with torch.no_grad():
        right = model(pixels[:held_out]).argmax(dim=1) == labels[:held_out]
    print(f"held-out accuracy: {right.float().mean():.2%} of {held_out} images")


if __name__ == "__main__":
    main()
