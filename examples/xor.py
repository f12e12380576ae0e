"""Teach a 2-5-1 network the XOR function. This is a PyTorch program in all but its import lines."""

import argparse

import gradsmith as torch
from gradsmith import nn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    device = parser.parse_args().device

    torch.manual_seed(42)
    inputs = torch.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], device=device)
    targets = torch.tensor([[0.0], [1.0], [1.0], [0.0]], device=device)
    model = nn.Sequential(nn.Linear(2, 5), nn.Sigmoid(), nn.Linear(5, 1), nn.Sigmoid()).to(device)
    criterion = nn.MSELoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0, momentum=0.9)

    for step in range(2001):
        optimizer.zero_grad()
        loss = criterion(model(inputs), targets)
        loss.backward()
        optimizer.step()
        if step % 500 == 0:
            print(f"step {step:4}  loss {loss.item():.6f}")

    with torch.no_grad():
        outputs = model(inputs)
    for (left, right), (output,) in zip(inputs.tolist(), outputs.tolist(), strict=True):
        print(f"{left:.0f} xor {right:.0f} = {output:.0f}  ({output:.3f})")


if __name__ == "__main__":
    main()
