"""Train one CNN on handwritten digits twice: in float32, and under autocast to bfloat16."""

from digits import BATCH_SIZE, evaluate, load_data

import gradsmith as torch
from gradsmith import nn

EPOCHS = 12


def accuracy_after_training(mixed: bool) -> float:
    torch.manual_seed(0)
    training, held_out = load_data(0, "cpu")
    features = nn.Sequential(nn.Unflatten(1, (1, 8, 8)), nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())
    model = nn.Sequential(features, nn.Flatten(), nn.Linear(16 * 64, 10))
    optimizer = torch.optim.AdamW(model.parameters(), 0.01, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    scaler = torch.GradScaler("cpu", enabled=mixed)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(training.labels)).split(BATCH_SIZE):
            with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
                loss = nn.functional.cross_entropy(model(training.images[batch]), training.labels[batch])
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        schedule.step()
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        return evaluate(model.eval(), held_out)[1]


if __name__ == "__main__":
    print(f"held-out accuracy in float32: {accuracy_after_training(False):.2%}")
    print(f"held-out accuracy under autocast: {accuracy_after_training(True):.2%}")
