"""The ops of indexed.yaml against plain PyTorch, as a user would write them without a kernel of their own."""

import functools
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import gradsmith

FILE = Path(__file__).with_name("indexed.yaml")


def squared_distances(x, y):
    return (x[..., :, None, :] - y[..., None, :, :]).pow(2).sum(-1)


def gaussian_product(x, y, b):
    return (-squared_distances(x, y) / 2).exp() @ b


def chamfer(x, y):
    apart = squared_distances(x, y)
    return apart.amin(-1).mean(-1) + apart.amin(-2).mean(-1)


def capped_attention(q, k, v):
    behind = torch.arange(q.size(-2))[:, None] - torch.arange(k.size(-2))
    score = 5 * (q @ k.mT / (5 * q.size(-1) ** 0.5)).tanh() - 0.05 * behind.to(q.dtype)
    return score.masked_fill(behind < 0, -torch.inf).softmax(-1) @ v


def linear_cross_entropy(h, w, label):
    chances = (h @ w.T).log_softmax(-1)
    return -chances[..., torch.arange(len(label)), label].mean(-1)


def causal_convolution(x, w):
    return F.silu(F.conv1d(F.pad(x, (w.size(1) - 1, 0)), w[:, None], groups=len(w)))


def correlation(a, b):
    rows, columns, padded = *a.shape[-2:], F.pad(b, (1, 1, 1, 1))
    shifted = [(a * padded[..., u : u + rows, v : v + columns]).mean(-3) for u in range(3) for v in range(3)]
    return torch.stack(shifted, -3).unflatten(-3, (3, 3))


def rotary(x, angle):
    even, odd, cos, sin = x[..., ::2], x[..., 1::2], angle.cos(), angle.sin()
    return torch.stack([even * cos - odd * sin, odd * cos + even * sin], -1).flatten(-2)


def sample_line(table, place):
    padded, below, share = F.pad(table, (0, 0, 1, 1)), place.floor().long(), (place - place.floor())[:, None]
    low, high = (padded.index_select(-2, (below + k).clamp(0, table.size(-2) + 1)) for k in (1, 2))
    return (1 - share) * low + share * high


def graph_attention(h, score, source, target):
    weight = score.exp()
    weight = weight / weight.new_zeros(h.size(-2)).index_add(0, target, weight)[target]
    return torch.zeros_like(h).index_add(-2, target, weight[:, None] * h.index_select(-2, source))


def selective_scan(x, step, a, b, c, start):
    h, rate, results = start, -a.exp(), []
    for now, size, into, out in zip(x.unbind(-2), step.unbind(-2), b.unbind(-2), c.unbind(-2), strict=True):
        h = (size[..., None] * rate).exp() * h + (size * now)[..., None] * into[..., None, :]
        results.append((out[..., None, :] * h).sum(-1))
    return torch.stack(results, -2)


def advantage(reward, value):
    results = [0]
    for surprise in (reward + 0.99 * F.pad(value[..., 1:], (0, 1)) - value).unbind(-1)[::-1]:
        results.append(surprise + 0.99 * 0.95 * results[-1])
    return torch.stack(results[:0:-1], -1)


def spiking_layer(current):
    u, fired = 0, [0]
    for now in current.unbind(-2):
        u = 0.9 * u * (1 - fired[-1]) + now
        soft = F.softsign(u - 1)
        fired.append((u > 1).to(u.dtype) + (soft - soft.detach()))
    return torch.stack(fired[1:], -2)


def soft_alignment(cost):
    wall = torch.full_like(cost[..., 0, 0], -10000)
    above = [wall * 0] + [wall] * cost.size(-1)
    for costs in cost.unbind(-2):
        row = [wall]
        for j, here in enumerate(costs.unbind(-1)):
            row.append(above[j].logaddexp(above[j + 1].logaddexp(row[j])) - here)
        above = row
    return -above[-1]


# Shapes for a test, and for the benchmark. A pair (limit, shape) is a tensor of indices.
CASES = {
    gaussian_product: ([(4, 3), (5, 3), (5, 2)], [(2000, 3), (2000, 3), (2000, 4)]),
    chamfer: ([(4, 3), (5, 3)], [(4, 1024, 3)] * 2),
    capped_attention: ([(5, 3), (5, 3), (5, 2)], [(8, 1024, 64)] * 3),
    linear_cross_entropy: ([(4, 3), (6, 3), (6, (4,))], [(2048, 128), (16000, 128), (16000, (2048,))]),
    causal_convolution: ([(2, 7), (2, 3)], [(4, 256, 2048), (256, 4)]),
    correlation: ([(2, 3, 4)] * 2, [(4, 64, 96, 128)] * 2),
    rotary: ([(3, 4), (3, 2)], [(32, 1024, 64), (1024, 32)]),
    sample_line: ([(2, 3), (6,)], [(4, 32), (100000,)]),
    graph_attention: ([(5, 3), (9,), (4, (9,)), (4, (9,))], [(8000, 32), (90000,), (8000, (90000,)), (8000, (90000,))]),
    selective_scan: (
        [(5, 3), (5, 3), (3, 2), (5, 2), (5, 2), (3, 2)],
        [(2, 512, 256), (2, 512, 256), (256, 16), (2, 512, 16), (2, 512, 16), (256, 16)],
    ),
    advantage: ([(6,), (6,)], [(64, 2048)] * 2),
    spiking_layer: ([(8, 3)], [(32, 100, 512)]),
    soft_alignment: ([(3, 4)], [(32, 64, 64)]),
}


def draw(reference, shapes, dtype):
    torch.manual_seed(0)
    inputs = [torch.randint(*s) if isinstance(s[-1], tuple) else torch.randn(s, dtype=dtype) for s in shapes]
    if reference is selective_scan:
        inputs[1].sigmoid_()
    return inputs


def derivatives(lib, op, arrays):
    """The result, and two orders of gradients."""
    inputs = [lib.tensor(array.numpy(), requires_grad=array.is_floating_point()) for array in arrays]
    leaves, level = [x for x in inputs if x.requires_grad], [op(*inputs)]
    found = list(level)
    for create_graph in True, False:
        level = lib.autograd.grad(sum(x.sin().sum() for x in level), leaves, create_graph=create_graph)
        found += level
    return [torch.tensor(x.detach().numpy()) for x in found]


@functools.cache
def loaded(lib):
    return gradsmith.load_ops(FILE) if lib is gradsmith else gradsmith.load_torch_ops(FILE)


@pytest.mark.parametrize("batch", [(), (2,)], ids=["alone", "batched"])
@pytest.mark.parametrize("lib", [gradsmith, torch], ids=["load_ops", "load_torch_ops"])
@pytest.mark.parametrize("reference", CASES, ids=lambda reference: reference.__name__)
def test_values_and_two_derivatives_are_pytorchs(reference, lib, batch):
    first, *rest = CASES[reference][0]
    arrays = draw(reference, [batch + first, *rest], torch.float64)
    got = derivatives(lib, getattr(loaded(lib), reference.__name__), arrays)
    torch.testing.assert_close(got, derivatives(torch, reference, arrays))


def test_an_element_that_where_leaves_out_is_not_read():
    h, w, label = gradsmith.zeros(2, 3), gradsmith.ones(4, 3), gradsmith.tensor([1, -100])
    assert loaded(gradsmith).linear_cross_entropy(h, w, label).exp().item() == pytest.approx(4)


def test_an_index_out_of_range_raises():
    h, w, label = gradsmith.zeros(2, 3), gradsmith.ones(4, 3), gradsmith.tensor([1, 4])
    with pytest.raises(IndexError):
        loaded(gradsmith).linear_cross_entropy(h, w, label)
