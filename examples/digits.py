"""Train an MLP on scikit-learn's 8x8 handwritten digits, report its held-out accuracy, and plot the loss."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import gradsmith as torch
from gradsmith import nn
from gradsmith.nn import functional

BATCH_SIZE = 64


class Digits(NamedTuple):
    images: torch.Tensor  # float32, (count, 64), from 0 to 1
    labels: torch.Tensor  # int64, (count,)


def load_data(seed: int, device: str) -> tuple[Digits, Digits]:
    """Three quarters of the images to train on, and a quarter held out."""
    pixels, labels = load_digits(return_X_y=True)
    kept, held_out = train_test_split(np.arange(len(labels)), test_size=0.25, stratify=labels, random_state=seed)
    images, answers = torch.tensor(pixels / 16, dtype=torch.float32, device=device), torch.tensor(labels, device=device)
    return Digits(images[kept], answers[kept]), Digits(images[held_out], answers[held_out])


def train_epoch(model: nn.Module, optimizer: torch.optim.Optimizer, data: Digits, rng: np.random.Generator) -> float:
    """One pass over the data in a random order. Returns the mean loss."""
    order = rng.permutation(len(data.labels))
    total = 0.0
    for start in range(0, len(order), BATCH_SIZE):
        batch = order[start : start + BATCH_SIZE]
        logits = model(data.images[batch])
        loss = functional.cross_entropy(logits, data.labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item() * len(batch)
    return total / len(order)


def evaluate(model: nn.Module, data: Digits) -> tuple[float, float]:
    """The mean loss and the accuracy."""
    images, labels = data
    with torch.no_grad():
        logits = model(images)
    return functional.cross_entropy(logits, labels).item(), (logits.argmax(dim=1) == labels).float().mean().item()


def save_plot(path: Path, losses: dict[str, list[float]], accuracy: float) -> None:
    figure = Figure(figsize=(6.4, 4), dpi=150, layout="constrained")
    axes = figure.subplots()
    for label, curve in losses.items():
        axes.plot(range(1, len(curve) + 1), curve, label=label)
    axes.set(title=f"Digits: {accuracy:.1%} held-out accuracy", xlabel="epoch", ylabel="cross entropy", yscale="log")
    axes.grid(alpha=0.3)
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--epochs", type=int, default=40, help="passes over the training images")
    parser.add_argument("--seed", type=int, default=0, help="seeds the split, the weights and the batches")
    parser.add_argument("--plot", type=Path, default=Path("build/digits_loss.png"), help="where to save the loss plot")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")

    torch.manual_seed(options.seed)
    rng = np.random.default_rng(options.seed)
    training, held_out = load_data(options.seed, options.device)
    model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 10)).to(options.device)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)

    losses: dict[str, list[float]] = {"training": [], "held out": []}
    progress = trange(options.epochs, desc="training", unit="epoch")
    for epoch in progress:
        # A falling learning rate lets the last epochs settle, so the result depends little on the final batches.
        optimizer.param_groups[0]["lr"] = 0.01 * (1 - epoch / options.epochs)
        losses["training"].append(train_epoch(model, optimizer, training, rng))
        loss, accuracy = evaluate(model, held_out)
        losses["held out"].append(loss)
        progress.set_postfix(loss=f"{losses['training'][-1]:.4f}", accuracy=f"{accuracy:.1%}", refresh=False)

    save_plot(options.plot, losses, accuracy)
    print(f"held-out accuracy: {accuracy:.2%} of {len(held_out.labels)} images")
    print(f"loss plot: {options.plot}")


if __name__ == "__main__":
    main()
