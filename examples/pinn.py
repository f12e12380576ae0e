"""Solve the heat equation with a physics-informed network, and plot it against the exact solution.

The network learns u(x, t) on the unit square from u_t = k u_xx, its starting values and its ends alone. Training
differentiates three times: twice for u_xx, and once more for the weights.
"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from tqdm import tqdm

import gradsmith as torch
from gradsmith import Tensor, nn

DIFFUSIVITY = 0.05


def exact(x: Tensor, t: Tensor) -> Tensor:
    """Two modes, of which the finer fades sooner."""
    return sum((-DIFFUSIVITY * (n * torch.pi) ** 2 * t).exp() * (n * torch.pi * x).sin() / n for n in (1, 2))


class Solution(nn.Module):
    def __init__(self, width: int = 24) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(2, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1)
        )

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        return self.layers(torch.stack([x, t], -1) * 4 - 2).squeeze(-1)


def derivative(u: Tensor, variable: Tensor) -> Tensor:
    return torch.autograd.grad(u.sum(), variable, create_graph=True)[0]


def physics_loss(model: Solution, inside: Tensor, edge: Tensor) -> Tensor:
    x, t = (column.detach().requires_grad_() for column in inside)
    u = model(x, t)
    residual = derivative(u, t) - DIFFUSIVITY * derivative(derivative(u, x), x)
    return residual.square().mean() + 10 * (model(*edge) - exact(*edge)).square().mean()


def fit(model: Solution, steps: int, device: str) -> None:
    """Adam gets near, and L-BFGS finishes."""
    inside, line = torch.rand(2, 500).to(device), torch.linspace(0, 1, 50, device=device)
    edge = torch.cat([torch.stack(side) for side in ((line, 0 * line), (0 * line, line), (0 * line + 1, line))], 1)
    adam = torch.optim.Adam(model.parameters(), 1e-2)
    lbfgs = torch.optim.LBFGS(model.parameters(), max_iter=10, history_size=50, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        model.zero_grad()
        loss = physics_loss(model, inside, edge)
        loss.backward()
        return loss

    for optimizer in (progress := tqdm([adam] * steps + [lbfgs] * (steps // 10), "training", unit="step")):
        progress.set_postfix(loss=f"{optimizer.step(closure).item():.2e}", refresh=False)


def save_plot(path: Path, x: Tensor, t: Tensor, predicted: Tensor, error: float) -> None:
    figure = Figure(figsize=(10, 4), dpi=150, layout="constrained")
    field, slices = figure.subplots(1, 2)
    figure.colorbar(field.pcolormesh(t.numpy(), x.numpy(), predicted.numpy(), shading="gouraud"), label="u")
    field.set(title="The network's solution", xlabel="t", ylabel="x")
    for column in (0, 25, 100):
        slices.plot(x[:, 0].numpy(), predicted[:, column].numpy(), linewidth=3, label=f"t = {t[0, column]:.2f}")
        slices.plot(
            x[:, 0].numpy(), exact(x, t)[:, column].numpy(), "k--", linewidth=1, label="exact" * (column == 100)
        )
    slices.set(title=f"Relative error: {error:.2%}", xlabel="x", ylabel="u")
    slices.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--steps", type=int, default=400, help="steps of Adam, and then as many iterations of L-BFGS")
    parser.add_argument("--plot", type=Path, default=Path("build/pinn.png"), help="where to save the plot")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--seed", type=int, default=0, help="seeds the weights and the points")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")

    torch.manual_seed(options.seed)
    model = Solution().to(options.device)
    fit(model, options.steps, options.device)
    x, t = torch.meshgrid(torch.linspace(0, 1, 101), torch.linspace(0, 1, 101), indexing="ij")
    with torch.no_grad():
        predicted = model(x.to(options.device), t.to(options.device)).cpu()
    error = ((predicted - exact(x, t)).norm() / exact(x, t).norm()).item()
    save_plot(options.plot, x, t, predicted, error)
    print(f"relative error: {error:.3%}")
    print(f"plot: {options.plot}")


if __name__ == "__main__":
    main()
