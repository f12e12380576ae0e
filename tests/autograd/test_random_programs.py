"""Random programs of views, in-place ops, indexing and broadcasts have PyTorch's values and gradients."""

import random

import numpy as np
import pytest
import torch

import gradsmith

PROGRAMS_PER_BATCH = 100
STEPS = 14
SHAPES = [(3, 4), (4,), (2, 3, 4), (3, 1), (), (4, 4)]


class Writer:
    """Writes a program as lines of Python, running it on PyTorch as it goes, so as to know each tensor's shape."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.scope = start(torch)
        self.names = []
        for i in range(len(SHAPES)):
            self.define(self.random.choice([f"x{i} * 1", f"x{i} * 1", f"x{i}.detach().clone()"]))
        self.define("x0.t().clone()")
        self.define("x2.clone()[:, 1:, ::2].detach()")  # A base with an offset and gaps.
        for _ in range(STEPS):
            name = self.pick()
            self.random.choices([self.view, self.compute, self.write, self.assign], [4, 2, 3, 2])[0](name)

    def pick(self):
        return self.random.choice(self.names + 3 * self.names[-3:])

    def run(self, line):
        execute(line, self.scope)
        self.lines.append(line)

    def define(self, expression):
        self.run(f"v{len(self.names)} = {expression}")
        self.names.append(f"v{len(self.names)}")

    def basic_index(self, shape):
        def one(size):
            low = self.random.randrange(size)
            high = self.random.randint(low + 1, size)
            return self.random.choice([":", f"{low}", f"{low - size}", f"{low}:{high}", f"{low}::2", "None, :"])

        return ", ".join(map(one, shape[: self.random.randint(0, len(shape))])) or "..."

    def advanced_index(self, shape, repeats):
        dim = self.random.randrange(len(shape))
        size = shape[dim]
        chosen = (
            self.random.choices(range(-size, size), k=3) if repeats else self.random.sample(range(size), min(size, 2))
        )
        mask = [i == 0 or self.random.random() < 0.5 for i in range(size)]
        items = [":"] * dim + [f"lib.tensor({self.random.choice([chosen, chosen, mask])})"]
        if dim + 1 < len(shape) and self.random.random() < 0.4:
            items += [*[":"] * self.random.randrange(len(shape) - dim - 1), "[0]"]
        return ", ".join(items)

    def operand(self, shape):
        """Always on memory of its own, because PyTorch's result for an overlapping operand is not defined."""
        fitting = [
            name
            for name in [*self.names, *(f"x{i}" for i in range(len(SHAPES)))]
            if self.scope[name].ndim <= len(shape)
            and all(size in (1, full) for size, full in zip(self.scope[name].shape[::-1], shape[::-1], strict=False))
        ]
        return self.random.choice(["{}.clone()", "{}.tanh()", "({} * 0.5)"]).format(self.random.choice(fitting))

    def view(self, name):
        tensor = self.scope[name]
        order = self.random.sample(range(tensor.ndim), tensor.ndim)
        options = [f"[{self.basic_index(tensor.shape)}]"] * 4 + [f".permute({order})", ".squeeze()", ".unsqueeze(-1)"]
        options += [f".expand({(2, *tensor.shape)})", f".view_as({name})"]
        if tensor.is_contiguous():
            options += [".view(-1)", f".view({tuple(tensor.shape[::-1])})"]
        if tensor.ndim:
            options += [".transpose(0, -1)", f".narrow(-1, 0, {(tensor.shape[-1] + 1) // 2})"]
        self.define(name + self.random.choice(options))

    def compute(self, name):
        tensor = self.scope[name]
        other = self.operand(tensor.shape)
        options = [f"{name} + {other}", f"{name}.clone() * {other}", f"{other} - {name}", f"{name}.clone().sin()"]
        options += [f"{name}.sin()", f"lib.stack([{name}, {name} * 2])"]
        if tensor.ndim:
            options += [f"{name}.sum(0)", f"{name}[{self.advanced_index(tensor.shape, repeats=True)}]"]
        self.define(self.random.choice(options))

    def is_writable(self, name):
        return not any(
            size > 1 and not step for size, step in zip(self.scope[name].shape, self.scope[name].stride(), strict=True)
        )

    def write(self, name):
        other = self.operand(self.scope[name].shape)
        options = [f"add_({other}, alpha=2)", f"sub_({other})", f"mul_({other})", f"copy_({other})", "mul_(0.7)"]
        options += [f"div_({other}.square() + 1)", f"addcmul_({other}, {other})", f"lerp_({other}, 0.3)", "fill_(0.4)"]
        options += ["sin_()", "neg_()", "zero_()", "tanh_()", f"masked_fill_({name} > 0.21, 0.5)", "fill_(x4)"]
        if self.is_writable(name):
            self.run(f"{name}.{self.random.choice(options)}")

    def assign(self, name):
        shape = self.scope[name].shape
        advanced = shape and self.random.random() < 0.5
        target = f"{name}[{self.advanced_index(shape, repeats=False) if advanced else self.basic_index(shape)}]"
        value = self.random.choice(["0.25", *[self.operand(eval(target, self.scope).shape)] * 3])
        # PyTorch refuses `view[:] *= x` if that is what first gives the view a history.
        plain_view = self.scope[name]._base is not None and not self.scope[name].requires_grad
        operator = "=" if plain_view else self.random.choice(["=", "=", "+=", "*="])
        if self.is_writable(name):
            self.run(f"{target} {operator} {value}")


def execute(line, scope):
    exec(line, scope)
    # Until its grad_fn is read, PyTorch takes a view for a leaf if its base has only now gained a history.
    for value in scope.values():
        if isinstance(value, torch.Tensor):
            value.grad_fn


def start(lib):
    numbers = np.random.default_rng(0)
    leaves = {f"x{i}": lib.tensor(numbers.uniform(-1, 1, shape), requires_grad=True) for i, shape in enumerate(SHAPES)}
    return {"lib": lib, **leaves}


def outcome(lib, writer, run=lambda program: program()):
    """Every tensor's value, then gradients by the fused path, by the op-by-op path, and of second order."""
    scope, numbers = start(lib), np.random.default_rng(1)
    leaves = [scope[f"x{i}"] for i in range(len(SHAPES))]

    def program():
        variables = dict(scope)
        for line in writer.lines:
            execute(line, variables)
        return [variables[name] for name in writer.names]

    values = run(program)

    def mix(tensors):
        return sum((tensor * lib.tensor(numbers.normal(size=tuple(tensor.shape)))).sin().sum() for tensor in tensors)

    loss = mix([*values, *leaves])
    loss.backward(retain_graph=True)
    first = lib.autograd.grad(loss, leaves, create_graph=True)
    second = lib.autograd.grad(mix(first), leaves)
    return [tensor.detach().numpy() for tensor in (*values, *(x.grad for x in leaves), *first, *second)]


def outcome_unless_stale(lib, writer):
    try:
        return outcome(lib, writer)
    except RuntimeError as error:
        if "modified by an inplace operation" not in str(error):
            raise
        return None


def compare(seed):
    """Whether PyTorch gave gradients to compare with. It refuses if a saved tensor was overwritten."""
    writer = Writer(seed)
    listing = f"seed {seed}:\n" + "\n".join(writer.lines)
    expected, actual = outcome_unless_stale(torch, writer), outcome_unless_stale(gradsmith, writer)
    assert (actual is None) == (expected is None), listing
    for ours, theirs in zip(actual or (), expected or (), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-8, err_msg=listing, strict=True)
    return expected is not None


@pytest.mark.parametrize("batch", range(5))
def test_random_programs_have_pytorchs_gradients(batch):
    compared = sum(compare(batch * PROGRAMS_PER_BATCH + i) for i in range(PROGRAMS_PER_BATCH))
    assert compared > 0.7 * PROGRAMS_PER_BATCH


def with_copies_saved(program):
    with gradsmith.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.clone(), lambda tensor: tensor):
        return program()


def checkpointed(program):
    return gradsmith.utils.checkpoint.checkpoint(program, use_reentrant=False)


@pytest.mark.parametrize("run", [with_copies_saved, checkpointed])
def test_watching_a_program_changes_no_gradient(run):
    for seed in range(40):
        writer = Writer(seed)
        if (expected := outcome_unless_stale(gradsmith, writer)) is None:
            continue
        with gradsmith.autograd.detect_anomaly(), gradsmith.trace():
            actual = outcome(gradsmith, writer, run)
        for watched, plain in zip(actual, expected, strict=True):
            np.testing.assert_allclose(watched, plain, rtol=1e-12, atol=1e-12, err_msg=f"seed {seed}")
