"""The CNN and the GPT that the training benchmarks run, written once for either library."""

from collections.abc import Callable
from typing import Any

IMAGES, WINDOWS, CONTEXT, ALPHABET, WIDTH = 128, 16, 64, 96, 128


def cnn(torch: Any) -> tuple[Any, Callable[[], tuple[Any, Any]]]:
    """The network of examples/fashion_mnist.py, and a source of random batches."""
    nn = torch.nn

    def stage(inputs: int, outputs: int) -> list[Any]:
        return [
            nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.MaxPool2d(2),
            nn.ReLU(),
        ]

    model = nn.Sequential(
        *stage(1, 16), *stage(16, 32), nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)
    )
    return model, lambda: (torch.rand(IMAGES, 1, 28, 28), torch.randint(10, (IMAGES,)))


def transformer_block(torch: Any, width: int, heads: int) -> Any:
    nn, functional = torch.nn, torch.nn.functional

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.mix = nn.Linear(width, width)
            self.feed = nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            )

        def forward(self, x: Any) -> Any:
            batch, length, _ = x.shape
            parts = (part.view(batch, length, heads, -1).transpose(1, 2) for part in self.project(x).split(width, 2))
            attended = functional.scaled_dot_product_attention(*parts, is_causal=True)
            x = x + self.mix(attended.transpose(1, 2).reshape(x.shape))
            return x + self.feed(x)

    return Block()


def gpt(torch: Any) -> tuple[Any, Callable[[], tuple[Any, Any]]]:
    """Four blocks of four heads, as in examples/char_gpt.py, and a source of random batches."""
    nn = torch.nn
    blocks = [transformer_block(torch, WIDTH, 4) for _ in range(4)]
    model = nn.Sequential(
        nn.Embedding(ALPHABET, WIDTH), *blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, ALPHABET), nn.Flatten(0, 1)
    )
    return model, lambda: (torch.randint(ALPHABET, (WINDOWS, CONTEXT)), torch.randint(ALPHABET, (WINDOWS * CONTEXT,)))


def training_step(torch: Any, model: Any, batch: Callable[[], tuple[Any, Any]]) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        inputs, targets = batch()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), targets).backward()
        optimizer.step()

    return step
