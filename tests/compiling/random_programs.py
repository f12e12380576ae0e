"""Seeded programs of views, in-place writes, aliases, hooks and backward passes, run plainly and compiled.

Run this file with a first and a last seed to try more of them than the tests do.
"""

import random
import sys
import warnings

import numpy as np

import gradsmith as torch
from gradsmith.nn import functional

SIZES = [(1, 2, 3, 5), (2, 3, 4, 7, 16), (3, 17, 32, 40), (1, 3, 64, 300), (2, 9, 700)]
MOST_ELEMENTS = 400_000


class Program:
    """Its choices depend on shapes alone, so one seed is one program."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.RandomState(seed)
        self.dtype = self.random.choice([torch.float32, torch.float64])
        self.sizes = self.random.choice(SIZES)
        shape = [self.random.choice(self.sizes) for _ in range(self.random.randint(1, 3))]
        while np.prod(shape) > MOST_ELEMENTS / 4:
            shape.pop()
        self.leaves = [self.data(shape[self.random.choice([0, 0, 1]) :]).requires_grad_() for _ in range(3)]
        self.state = [self.data(shape) for _ in range(2)]
        self.pool = []

    def data(self, shape):
        return torch.tensor(np.asarray(self.numbers.uniform(-1, 1, shape)), dtype=self.dtype)

    def any(self):
        return self.random.choice(self.pool[-4:] if self.random.random() < 0.7 else self.pool)

    def like(self, x):
        fitting = [y for y in self.pool if y.shape == x.shape[x.ndim - y.ndim :] and y.ndim <= x.ndim]
        return self.random.choice(fitting) if fitting else self.data(x.shape)

    def dim(self, x):
        return self.random.randrange(x.ndim)

    def picks(self, extent, *shape, least=0):
        return torch.tensor(self.numbers.randint(least, extent, shape))

    def sliced(self, x):
        dim = self.dim(x)
        start = self.random.randrange(min(x.shape[dim], 3))
        stop = max(x.shape[dim] - self.random.randrange(3), start + 1)
        return x[(slice(None),) * dim + (slice(start, stop, self.random.choice([1, 1, 1, 2])),)]

    # Each of these returns a new tensor for the pool.

    def unary(self, x):
        number = self.random.choice([0.5, 2, 0.3, -1.25])
        forms = [torch.tanh, torch.sin, torch.sigmoid, torch.neg, torch.clone, functional.softplus, torch.square]
        forms += [lambda x: x * number, lambda x: number - x, lambda x: (x * x + 1) ** -0.5, torch.zeros_like]
        return self.random.choice(forms)(x)

    def binary(self, x):
        forms = [torch.add, torch.sub, torch.mul, lambda a, b: a / (b * b + 1), lambda a, b: a.addcmul(a, b, value=0.3)]
        return self.random.choice(forms)(x, self.like(x))

    def masked(self, x):
        first, second = self.data(x.shape) > 0, self.data(x.shape[1:]) < 0.5
        mask = self.random.choice([first, ~first, first & second, first | second, first ^ second])
        forms = [lambda: torch.where(mask, x, self.like(x)), lambda: x * mask, lambda: x.masked_fill(mask, 0.7)]
        return self.random.choice([*forms, lambda: x + mask.any(-1, keepdim=True), lambda: x + mask.all()])()

    def converted(self, x):
        return self.random.choice([lambda: x.double().cos(), lambda: x + self.picks(5, *x.shape)])().to(self.dtype)

    def reduced(self, x):
        dims = self.random.sample(range(x.ndim), self.random.randint(1, x.ndim))
        form = self.random.choice([torch.mean, torch.mean, torch.logsumexp, lambda x, *rest: x.sum(*rest) / x.numel()])
        return form(x, dims, self.random.random() < 0.5)

    def extreme(self, x):
        return x.detach().amax(self.dim(x), keepdim=True) - x

    def paired(self, x):
        return (x.unsqueeze(0) - x.unsqueeze(1)).square().mean(-1) if x.numel() * len(x) < MOST_ELEMENTS else x

    def viewed(self, x):
        a, b = self.dim(x), self.dim(x)
        forms = [lambda: x.transpose(a, b), lambda: self.sliced(x), lambda: x.flatten(a), lambda: x.select(a, -1)]
        forms += [lambda: x.unsqueeze(a), lambda: x.expand(2, *x.shape), lambda: x.reshape(x.shape[::-1]), x.detach]
        return self.random.choice([*forms, lambda: x.diagonal(0, 0, -1) if x.ndim > 1 else x])()

    def moved(self, x):
        dim, other = self.dim(x), self.like(x).expand_as(x)
        amounts = [self.random.randint(0, 2) for _ in range(2 * self.random.randint(1, x.ndim))]
        forms = [lambda: x.roll(self.random.choice([1, -1, 2]), dim), lambda: x.flip(dim), x.contiguous]
        forms += [lambda: torch.cat([x, other.narrow(dim, 0, 1), other], dim), lambda: torch.stack([x, other], dim)]
        return self.random.choice([*forms, lambda: functional.pad(x, amounts, value=0.25)])()

    def gathered(self, x):
        dim, count = self.dim(x), self.random.choice(self.sizes)
        extent = x.shape[dim]
        forms = [lambda: x.gather(dim, self.picks(extent, *x.shape))]
        if count * x.numel() // min(extent, len(x)) < MOST_ELEMENTS:
            forms += [lambda: x.index_select(dim, self.picks(extent, count))]
            forms += [lambda: x[self.picks(len(x), count, least=-len(x))]]
        forms += [lambda: x[self.picks(len(x), count), ..., self.picks(x.shape[-1], 1)]] * (x.ndim > 1)
        return self.random.choice(forms)()

    def scattered(self, x):
        dim, extent = self.dim(x), self.random.choice(self.sizes[:3])
        table = self.random.choice([x.new_zeros, self.data])([*x.shape[:dim], extent, *x.shape[dim + 1 :]])
        if self.random.random() < 0.5:
            return table.index_add(dim, self.picks(extent, x.shape[dim]), x) / x.shape[dim]
        return table.scatter_add(dim, self.picks(extent, *x.shape), x) / x.shape[dim]

    def multiplied(self, x):
        forms = [lambda: x @ self.data([x.shape[-1], 5]) / x.shape[-1], lambda: x.softmax(-1)]
        return self.random.choice([*forms, lambda: x.cumsum(0) / len(x)])()

    def patched(self, x):
        copy = x + 0
        part = self.sliced(self.sliced(copy))
        self.random.choice([part.copy_, part.add_, part.sub_])(self.like(part))
        return copy

    def overwritten(self, x):
        """State that outlives the call, through views that may overlap."""
        whole = self.random.choice(self.state)
        part = self.sliced(whole) if self.random.random() < 0.6 else whole
        before = part * 0.5
        source = self.random.choice([self.like(part).detach(), before.roll(1, 0), part.flip(0).tanh()])
        self.random.choice([part.copy_, part.add_, part.mul_, lambda _: part.fill_(0.3)])(source)
        return before if self.random.random() < 0.7 else whole.clone()

    def hooked(self, x):
        if x.requires_grad and not x.is_leaf:
            x.register_hook(lambda grad: grad * 0.5 + grad.mean())
        return x

    def differentiated(self, x):
        if not x.requires_grad:
            return x
        found = torch.autograd.grad(x.sin().sum(), self.leaves, create_graph=True, allow_unused=True)
        return next((each.tanh() for each in found if each is not None), x)

    def read(self, x):
        return x * x.flatten()[0].tanh().item() if self.random.random() < 0.3 else x

    def run(self):
        self.pool = [*self.leaves, *(each.clone() for each in self.state)]
        rules = [self.unary, self.binary, self.binary, self.viewed, self.viewed, self.moved, self.reduced]
        rules += [self.masked, self.converted, self.extreme, self.paired, self.gathered, self.scattered, self.hooked]
        rules += [self.multiplied, self.patched, self.overwritten, self.overwritten, self.differentiated, self.read]
        for _ in range(self.random.randint(4, 22)):
            x = self.any()
            made = self.random.choice(rules)(x if x.ndim else x.unsqueeze(0))
            self.pool += [made] * (made.numel() <= MOST_ELEMENTS and made.ndim < 6)
        loss = sum((each * self.random.random()).mean() for each in [*self.pool[-3:], self.leaves[0]])
        loss.backward()
        if self.random.random() < 0.5:
            torch.nn.utils.clip_grad_norm_(self.leaves, 0.01)
            self.random.choice([torch.optim.SGD, torch.optim.RMSprop])(self.leaves, 1e-4, momentum=0.5).step()
        kept = [each.detach() for each in self.random.sample(self.pool, 2)]
        self.pool = []
        return [loss.detach(), *kept]

    def seen(self, results):
        grads = [leaf.grad for leaf in self.leaves if leaf.grad is not None]
        return [each.numpy(force=True) for each in (*results, *self.state, *grads)]


def check(seed):
    """Returns the explanation."""
    plain, compiled = Program(seed), Program(seed)
    expected = plain.seen(plain.run())
    with warnings.catch_warnings(action="error"):
        explanation = torch.explain(compiled.run)
    error = 2e-4 if plain.dtype is torch.float32 else 1e-10
    for at, (got, wanted) in enumerate(zip(compiled.seen(explanation.result), expected, strict=True)):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        allowed = error * max(np.abs(wanted).max(), 1e-3)
        np.testing.assert_allclose(got, wanted, error, allowed, err_msg=f"result {at} of seed {seed}")
    return explanation


if __name__ == "__main__":
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            check(number)
        except (AssertionError, RuntimeWarning) as failure:
            print(f"seed {number}: {failure}"[:700], flush=True)
