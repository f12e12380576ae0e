"""einops, torchdiffeq, torchinfo and stable-baselines3."""

import einops
import torch
import torchdiffeq
import torchinfo
from einops.layers.torch import EinMix, Rearrange, Reduce
from stable_baselines3 import DQN, PPO, SAC
from torch import nn


def use_einops():
    x = torch.randn(2, 6, 4, 4, requires_grad=True)
    model = nn.Sequential(
        Rearrange("b c (h p) w -> b (h w) (c p)", p=2),
        EinMix("b n d -> b n e", weight_shape="d e", bias_shape="e", d=12, e=5),
        Reduce("b n e -> b e", "max"),
    )
    packed, shapes = einops.pack([x, x.sum(1)], "b * w")
    total = model(x).sum() + einops.einsum(packed, packed, "b i w, b j w -> b i j").mean()
    return (
        total,
        torch.autograd.grad(total, x),
        einops.unpack(packed, shapes, "b * w"),
        einops.repeat(x, "... -> 2 ..."),
    )


def use_torchdiffeq():
    class Field(nn.Sequential):
        def forward(self, t, y):
            return super().forward(y) - t * y

    field = Field(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2)).double()
    start, times = torch.randn(3, 2).double(), torch.linspace(0, 1, 4).double()
    for solve, method in (
        (torchdiffeq.odeint, "rk4"),
        (torchdiffeq.odeint, "dopri5"),
        (torchdiffeq.odeint_adjoint, None),
    ):
        path = solve(field, start, times, method=method)
        yield path, torch.autograd.grad(path.square().sum(), list(field.parameters()))


def use_torchinfo():
    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.rnn, self.head = nn.Embedding(9, 4), nn.LSTM(4, 6, batch_first=True), nn.LazyLinear(3)

        def forward(self, ids):
            return self.head(self.rnn(self.words(ids))[0])

    cnn = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 2))
    columns = ("input_size", "output_size", "num_params", "kernel_size", "mult_adds", "trainable")
    yield str(torchinfo.summary(cnn, (2, 3, 8, 8), col_names=columns, verbose=0)).partition("Input size")[0]
    report = torchinfo.summary(Tagger(), input_data=torch.zeros(2, 5).long(), verbose=0)
    yield report.total_params, report.total_mult_adds, report.total_output_bytes, report.total_param_bytes


def use_stable_baselines3():
    def small():
        return {"policy_kwargs": {"net_arch": [16]}, "seed": 0, "batch_size": 32}

    for agent in (
        PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=2, tensorboard_log="logs", **small()),
        DQN("MlpPolicy", "CartPole-v1", learning_starts=64, **small()),
        SAC("MlpPolicy", "Pendulum-v1", learning_starts=110, **small()),
    ):
        agent.set_random_seed(0)
        agent.learn(128).save("agent")
        yield type(agent).load("agent").policy.state_dict()
