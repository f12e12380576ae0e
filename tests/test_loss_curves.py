"""From one seed, five kinds of model follow PyTorch's loss for ten steps, in float32."""

import pytest
import torch
from numpy.testing import assert_allclose

import gradsmith

STEPS = 10


def fit(t, model, optimizer, inputs, targets, schedule=None, clip=None):
    loader = t.utils.data.DataLoader(t.utils.data.TensorDataset(inputs, targets), len(inputs) // 2, shuffle=True)
    for _ in range(STEPS // 2):
        for batch, labels in loader:
            loss = t.nn.functional.cross_entropy(model(batch), labels)
            optimizer.zero_grad()
            loss.backward()
            if clip:
                t.nn.utils.clip_grad_norm_(model.parameters(), clip)
            optimizer.step()
            if schedule:
                schedule.step()
            yield loss.item()


def mlp(t, nn):
    model = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 5))
    return fit(t, model, t.optim.Adam(model.parameters(), 1e-2), t.randn(64, 20), t.randint(5, (64,)))


def residual_cnn(t, nn):
    def convolution(inputs, outputs, size, stride):
        return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))

    class Block(nn.Module):
        def __init__(self, inputs, outputs, stride):
            super().__init__()
            self.body = nn.Sequential(
                convolution(inputs, outputs, 3, stride), nn.ReLU(True), convolution(outputs, outputs, 3, 1)
            )
            self.shortcut = nn.Identity() if stride == 1 else convolution(inputs, outputs, 1, stride)

        def forward(self, x):
            out = self.body(x)
            out += self.shortcut(x)
            return out.relu()

    stem = [convolution(3, 8, 3, 1), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    model = nn.Sequential(
        *stem, Block(8, 8, 1), Block(8, 16, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 4)
    )
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
    optimizer = t.optim.SGD(model.parameters(), 0.05, 0.9, weight_decay=5e-4)
    schedule = t.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    return fit(t, model, optimizer, t.randn(16, 3, 12, 12), t.randint(4, (16,)), schedule)


def gpt(t, nn):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.heads, self.out = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 96)), nn.Linear(32, 32)
            self.mlp = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 128), nn.GELU(), nn.Linear(128, 32))

        def forward(self, x):
            heads = (part.view(len(x), -1, 4, 8).transpose(1, 2) for part in self.heads(x).split(32, dim=2))
            attended = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
            x = x + self.out(attended.transpose(1, 2).contiguous().view_as(x))
            return x + self.mlp(x)

    class GPT(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens, self.places = nn.Embedding(30, 32), nn.Embedding(24, 32)
            self.body = nn.Sequential(Block(), Block(), nn.LayerNorm(32), nn.Linear(32, 30, bias=False))
            self.body[-1].weight = nn.init.normal_(self.tokens.weight, std=0.02)

        def forward(self, x):
            return self.body(self.tokens(x) + self.places(t.arange(24))).transpose(1, 2)

    model, text = GPT(), t.randint(30, (8, 25))
    return fit(t, model, t.optim.AdamW(model.parameters(), 1e-2, (0.9, 0.95)), text[:, :-1], text[:, 1:], clip=1.0)


def lstm(t, nn):
    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.lstm, self.out = (
                nn.Embedding(30, 16),
                nn.LSTM(16, 32, 2, batch_first=True),
                nn.Linear(32, 30),
            )

        def forward(self, x):
            return self.out(self.lstm(self.words(x))[0]).transpose(1, 2)

    model, text = Tagger(), t.randint(30, (8, 13))
    return fit(t, model, t.optim.RMSprop(model.parameters(), 3e-3), text[:, :-1], text[:, 1:], clip=0.25)


def gradient_penalty_gan(t, nn):
    maker = nn.Sequential(
        nn.ConvTranspose2d(6, 8, 4, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(True),
        nn.ConvTranspose2d(8, 1, 4, 2, 1),
        nn.Tanh(),
    )
    critic = nn.Sequential(
        nn.Conv2d(1, 8, 4, 2, 1),
        nn.LeakyReLU(0.2, True),
        nn.Conv2d(8, 8, 3, 1, 1, bias=False),
        nn.InstanceNorm2d(8, affine=True),
        nn.LeakyReLU(0.2, True),
        nn.Conv2d(8, 1, 4),
    )
    optimizers = [t.optim.Adam(model.parameters(), 1e-3, (0.5, 0.9)) for model in (critic, maker)]
    real = t.rand(8, 1, 8, 8) * 2 - 1

    def critic_loss():
        fake = maker(t.randn(8, 6, 1, 1)).detach()
        between = t.lerp(real, fake, t.rand(8, 1, 1, 1)).requires_grad_()
        (slope,) = t.autograd.grad(critic(between).sum(), between, create_graph=True)
        return critic(fake).mean() - critic(real).mean() + 10 * (slope.flatten(1).norm(2, dim=1) - 1).square().mean()

    for _ in range(STEPS):
        for optimizer, compute in zip(
            optimizers, (critic_loss, lambda: -critic(maker(t.randn(8, 6, 1, 1))).mean()), strict=True
        ):
            optimizer.zero_grad()
            (loss := compute()).backward()
            optimizer.step()
            yield loss.item()


@pytest.mark.parametrize("training", [mlp, residual_cnn, gpt, lstm, gradient_penalty_gan])
def test_the_loss_follows_pytorchs(training):
    def curve(library):
        library.manual_seed(0)
        return list(training(library, library.nn))

    ours, theirs = curve(gradsmith), curve(torch)
    assert len(ours) >= STEPS and abs(theirs[0] - theirs[-2]) > 0.01
    assert_allclose(ours, theirs, rtol=0, atol=1e-4)
