"""Label a graph's nodes from five examples of each class, with a graph attention network.

A node is a handwritten digit, with an edge from each of the images that are most like it. The same network is trained
without those edges too, to show what they add. The images are scikit-learn's copy of "Optical Recognition of
Handwritten Digits", by E. Alpaydin and C. Kaynak, from the UCI Machine Learning Repository.
"""

import argparse
from pathlib import Path

from sklearn.datasets import load_digits
from tqdm import trange

import gradsmith as torch
import gradsmith.nn.functional as F
from gradsmith import nn

ops = torch.load_ops(Path(__file__).with_name("indexed.yaml"))

Edges = tuple[torch.Tensor, torch.Tensor]


def nearest_neighbours(points: torch.Tensor, count: int) -> Edges:
    """The sources and targets of edges to each point from the `count` nearest, of which it is one itself."""
    sources = torch.cdist(points, points).topk(count, largest=False).indices
    return sources.flatten(), torch.arange(len(points)).repeat_interleave(count)


class GraphAttention(nn.Module):
    def __init__(self, width: int, heads: int = 2) -> None:
        super().__init__()
        self.heads = heads
        self.value = nn.Linear(width, width)
        self.sending, self.receiving = nn.Linear(width, heads), nn.Linear(width, heads)

    def forward(self, nodes: torch.Tensor, edges: Edges) -> torch.Tensor:
        # The op's entry says nothing of heads: they are a leading dimension, like a batch.
        value = self.value(nodes).unflatten(1, (self.heads, -1)).transpose(0, 1)
        heard = ops.attend_to_neighbours(value, self.sending(nodes).T, self.receiving(nodes).T, *edges)
        return F.elu(heard.transpose(0, 1).flatten(1))


class GraphNetwork(nn.Module):
    def __init__(self, features: int, classes: int, width: int = 32, depth: int = 3) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Dropout(0.3), nn.Linear(features, width))
        self.layers = nn.ModuleList(GraphAttention(width) for _ in range(depth))
        self.classify = nn.Linear(width, classes)

    def forward(self, features: torch.Tensor, edges: Edges) -> torch.Tensor:
        nodes = self.embed(features)
        for layer in self.layers:
            nodes = layer(nodes, edges)
        return self.classify(nodes)


def train(features: torch.Tensor, edges: Edges, known: torch.Tensor, labels: torch.Tensor, steps: int) -> torch.Tensor:
    """Every node's predicted class, given the labels of the known nodes."""
    model = GraphNetwork(features.size(1), classes=10)
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3, weight_decay=5e-4)
    for _ in trange(steps, desc=f"{len(edges[0])} edges"):
        optimizer.zero_grad()
        F.cross_entropy(model(features, edges)[known], labels).backward()
        optimizer.step()
    with torch.no_grad():
        return model.eval()(features, edges).argmax(dim=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()

    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    pixels, labels = torch.tensor(digits.data / 16).float()[order], torch.tensor(digits.target)[order]
    known = torch.zeros(len(labels), dtype=torch.bool)
    for digit in range(10):
        known[(labels == digit).nonzero()[:5, 0]] = True

    for name, count in ("with", 10), ("without", 1):
        predicted = train(
            pixels - pixels.mean(0), nearest_neighbours(pixels, count), known, labels[known], options.steps
        )
        right = (predicted == labels)[~known]
        print(f"held-out accuracy {name} neighbours: {right.float().mean():.2%} of {len(right)} nodes")


if __name__ == "__main__":
    main()
