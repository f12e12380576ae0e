"""Teach a Fourier neural operator how a wave drifts and diffuses, on one grid, and test it on a finer one."""

import math

import gradsmith as torch
from gradsmith import nn

MODES, WIDTH, STEPS = 8, 8, 600


class FourierLayer(nn.Module):
    """Mixes the channels of each low frequency with complex weights, so it does not depend on the grid."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(WIDTH, WIDTH, MODES, dtype=torch.complex64) / WIDTH)
        self.pointwise = nn.Conv1d(WIDTH, WIDTH, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        mixed = torch.einsum("bik,iok->bok", torch.fft.rfft(x)[..., :MODES], self.weight)
        return torch.fft.irfft(mixed, x.shape[-1]) + self.pointwise(x)


def waves(count: int, points: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Sums of sines, and the same a while later: each has moved on, and the shorter ones have faded."""
    places, numbers = torch.arange(points) * (2 * math.pi / points), torch.arange(1, MODES).unsqueeze(1)
    heights, phases = torch.randn(count, MODES - 1, 1), 2 * math.pi * torch.rand(count, MODES - 1, 1)
    before = heights * torch.sin(numbers * places + phases)
    after = heights * torch.exp(-0.03 * numbers**2) * torch.sin(numbers * (places - 0.5) + phases)
    return before.sum(1, keepdim=True), after.sum(1, keepdim=True)


def main() -> None:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv1d(1, WIDTH, 1), FourierLayer(), nn.GELU(), FourierLayer(), nn.Conv1d(WIDTH, 1, 1))
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    for _ in range(STEPS):
        before, after = waves(32, 32)
        optimizer.zero_grad()
        nn.functional.mse_loss(model(before), after).backward()
        optimizer.step()
        schedule.step()
    for points in (32, 256):
        before, after = waves(200, points)
        print(f"error on {points} points: {(model(before) - after).norm().item() / after.norm().item():.2%}")


if __name__ == "__main__":
    main()
