"""Train a convolutional network on Fashion-MNIST, and report its accuracy on the test set."""

import argparse
import gzip
import math
import struct
import sys
import zlib
from pathlib import Path

from tqdm import tqdm

import gradsmith as torch
from gradsmith import nn
from gradsmith.nn import functional
from gradsmith.utils.data import DataLoader, TensorDataset

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")


def read_idx(folder: Path, name: str) -> torch.Tensor:
    """An array of bytes in the IDX format, compressed or not."""
    path = next((path for path in (folder / f"{name}.gz", folder / name) if path.is_file()), None)
    if path is None:
        sys.exit(f"{folder} has no {name}.gz. Install Debian's dataset-fashion-mnist, or name a folder with --data.")
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        kind, rank = struct.unpack_from(">3sB", data)
        shape = struct.unpack_from(f">{rank}I", data, 4)
        if kind != b"\0\0\x08" or len(data) != 4 + 4 * rank + math.prod(shape):
            raise ValueError("its header does not describe its contents")
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        sys.exit(f"{path} is not a whole IDX file: {error}")
    return torch.frombuffer(bytearray(data), dtype=torch.uint8, offset=4 + 4 * rank).view(shape)


def load_split(folder: Path, split: str, limit: int | None = None) -> TensorDataset:
    """The images stay bytes until a batch is used, which keeps them four times smaller."""
    images, labels = read_idx(folder, f"{split}-images-idx3-ubyte"), read_idx(folder, f"{split}-labels-idx1-ubyte")
    return TensorDataset(images[:limit].unsqueeze(1), labels[:limit].long())


def make_model() -> nn.Module:
    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        return [
            nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.MaxPool2d(2),
            nn.ReLU(),
        ]

    return nn.Sequential(
        *stage(1, 16), *stage(16, 32), nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)
    )


def train(model: nn.Module, loader: DataLoader, epochs: int, device: str, quiet: bool = False) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, epochs=epochs, steps_per_epoch=len(loader))
    model.train()
    for epoch in range(epochs):
        if hasattr(loader.sampler, "set_epoch"):
            loader.sampler.set_epoch(epoch)
        for images, labels in (progress := tqdm(loader, f"epoch {epoch + 1}/{epochs}", unit="batch", disable=quiet)):
            loss = functional.cross_entropy(model(images.to(device) / 255), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)


@torch.no_grad()
def count_correct(model: nn.Module, loader: DataLoader, device: str) -> torch.Tensor:
    model.eval()
    return sum((model(images.to(device) / 255).argmax(1).cpu() == labels).sum() for images, labels in loader)


def parse_options(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--data", type=Path, default=DEBIAN_FOLDER, help="the folder with the four IDX files")
    parser.add_argument("--epochs", type=int, default=2, help="passes over the training images")
    parser.add_argument("--batch-size", type=int, default=128, help="images in a step")
    parser.add_argument("--limit", type=int, help="use only this many images of each set")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--seed", type=int, default=0, help="seeds the weights and the batches")
    options = parser.parse_args()
    if min(options.epochs, options.batch_size, 1 if options.limit is None else options.limit) < 1:
        parser.error("--epochs, --batch-size and --limit must be at least 1")
    return options


def main() -> None:
    options = parse_options(__doc__)
    training, test = (load_split(options.data, split, options.limit) for split in ("train", "t10k"))
    torch.manual_seed(options.seed)
    model = make_model().to(options.device)
    train(model, DataLoader(training, options.batch_size, shuffle=True), options.epochs, options.device)
    correct = count_correct(model, DataLoader(test, 250), options.device)
    print(f"test accuracy: {correct.item() / len(test):.2%} of {len(test)} images")


if __name__ == "__main__":
    main()
