"""What is fused, as `explain` tells it. Each case is also held to PyTorch's values."""

import numpy as np
import pytest
import test_compile
import torch

import gradsmith
from gradsmith._deferral import plans

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SCENARIOS = [test for name, test in vars(test_compile).items() if name.startswith("test_")]


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda test: test.__name__)
def test_the_scenarios_hold_when_every_call_is_fused(scenario, monkeypatch):
    kernels = []

    def explained(fn):
        def call(*args):
            explanation = gradsmith.explain(fn, *args)
            kernels.extend(explanation.kernels)
            return explanation.result

        return call

    monkeypatch.setattr(test_compile, "compiled", explained)
    scenario()
    # An op on NumPy's memory cannot wait, which leaves that scenario one launch a call.
    is_on_arrays = "through_numpy" in scenario.__name__
    assert kernels and any(kernel.is_fused and len(kernel.ops) > 1 for kernel in kernels) != is_on_arrays


def explained(function, *shapes, dtype="float32"):
    """`function(library, *tensors)`. A shape that begins with a range gives indices."""
    numbers = np.random.RandomState(0)
    arrays = [
        numbers.randint(shape[0].start, shape[0].stop, shape[1:])
        if shape and isinstance(shape[0], range)
        else np.asarray(numbers.randn(*shape), dtype)
        for shape in shapes
    ]
    explanation = gradsmith.explain(function, gradsmith, *map(gradsmith.tensor, arrays))
    expected = function(torch, *map(torch.tensor, arrays))
    results = [each if isinstance(each, tuple | list) else [each] for each in (explanation.result, expected)]
    for got, wanted in zip(*results, strict=True):
        wanted = wanted.detach().numpy()
        np.testing.assert_allclose(got.detach().numpy(), wanted, 1e-4, 1e-5 * np.abs(wanted).max())
    return explanation


def gradient(t, loss_of, *inputs):
    return t.autograd.grad(loss_of(*(each.requires_grad_() for each in inputs)), inputs)


ONE_KERNEL = {
    "a chain": (lambda t, x, b: t.where(x > 0, (x * 2 + b).tanh(), x.exp()) ** 2, (300, 70), (70,)),
    "a reduction and what is around it": (lambda t, x, y: ((x - y).abs().mean(1), (x * y).amax(0)), (90, 200), (200,)),
    "pairs": (lambda t, x: (x[:, None] - x[None]).pow(2).sum(-1), (400, 3)),
    "wide pairs": (lambda t, x: (x[:, None] - x[None]).pow(2).sum(-1), (200, 24)),
    "slices of a pad": (
        lambda t, x: (lambda p: p[2:, 1:] - p[:-2, :-1])(t.nn.functional.pad(x, (1, 0, 1, 1))),
        (50, 67),
    ),
    "rolls": (lambda t, x: x.roll(1, 0) + x.roll(-2, 1) - x.flip(1), (37, 50)),
    "a cat": (lambda t, x, y: t.cat([x + 1, y * 2], 1).relu().sum(0), (500, 20), (500, 33)),
    "a gather": (lambda t, x, i, w: (x[i] * w[:, None]).sum(1), (100, 48), (range(-100, 100), 900), (900,)),
    "a thin product": (lambda t, x, w, b: t.nn.functional.linear(x, w, b).relu(), (100, 3), (64, 3), (64,)),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ONE_KERNEL)
def test_it_is_one_kernel_that_writes_only_the_results(name, dtype):
    explanation = explained(*ONE_KERNEL[name], dtype=dtype)
    (kernel,) = explanation.kernels
    assert kernel.is_fused and len(kernel.ops) == explanation.launches
    assert kernel.writes == (len(explanation.result) if isinstance(explanation.result, tuple) else 1)


def test_messages_are_gathered_weighed_and_added_in_one_kernel():
    def pass_messages(t, x, senders, receivers, weights):
        return t.zeros_like(x).index_add_(0, receivers, x[senders] * weights[:, None])

    edges = (range(300), 20_000)
    kernels = explained(pass_messages, (300, 32), edges, edges, (20_000,)).kernels
    assert [kernel.ops for kernel in kernels if kernel.is_fused] == [("_index", "mul", "_scatter_")]


def test_the_gradient_of_pairs_never_makes_them():
    def forces(t, x):
        return gradient(t, lambda x: (-(x[:, None] - x).square().sum(-1)).exp().sum(1).square().sum(), x)

    before = gradsmith._C.allocated_bytes()
    explanation = explained(forces, (1000, 3))
    assert gradsmith._C.allocated_bytes() - before < 1000 * 1000
    assert [kernel.loops for kernel in explanation.kernels].count((1000, 1000)) == 2


def test_gradients_are_accumulated_clipped_and_applied_together():
    def step(t, weight, x):
        optimizer = t.optim.SGD([weight.requires_grad_()], 0.1, momentum=0.9)
        for scale in (1.5, 2.5):
            (weight * x * scale).sin().sum().backward()
        t.nn.utils.clip_grad_norm_([weight], 1.0)
        optimizer.step()
        return weight, weight.grad

    explanation = explained(step, (5000,), (5000,))
    assert len(explanation.flushes) == 1
    first, *_, last = explanation.kernels
    assert first.ops.count("SinBackward0") == 2 and "_sum_of_squares" in first.ops
    assert last.ops == ("mul", "_sgd_update")


def test_a_users_op_fuses_like_a_built_in_one(op_file):
    ops = gradsmith.load_ops(
        op_file("""
        - name: leaky(Tensor x, Tensor? shift=None, float slope=0.1, int times=2, str side="low") -> Tensor
          choices: {side: [low, high]}
          let:
            moved: x if shift is None else x + shift
          forward: times * (moved if (moved > 0) == (side == "low") else slope * moved)
        """)
    )

    def leaky(t, x, shift, side):
        if t is gradsmith:
            return ops.leaky(x, shift, 0.3, 5, side)
        moved = x if shift is None else x + shift
        return 5 * t.where((moved > 0) == (side == "low"), moved, 0.3 * moved)

    def both(t, x, shift):
        return gradient(t, lambda x, shift: leaky(t, leaky(t, x * x - 1, shift, "low"), None, "high").sum(), x, shift)

    (kernel,) = explained(both, (100, 40), (40,)).kernels
    assert {"leaky", "LeakyBackward0", "MulBackward0"} <= set(kernel.ops)


def test_the_backward_of_a_compiled_module_is_fused_too():
    seen, model = [], gradsmith.compile(gradsmith.nn.Sequential(gradsmith.nn.Tanh(), gradsmith.nn.Softplus()))
    x = gradsmith.randn(100, requires_grad=True)
    x.register_hook(lambda grad: seen.append(gradsmith._C.is_deferring()))
    model(x).sum().backward()
    model._orig_mod(x).sum().backward()
    assert seen == [True, False] and not gradsmith._C.is_deferring()


def test_long_sums_stay_accurate():
    def sums(x):
        return (
            (x + 0.1).sum(),
            (x + 0.1).view(-1, 2).sum(0),
            (x + 0.1).view(-1, 64).sum(0),
            (x + 0.1).view(2, -1).sum(1),
        )

    for total in gradsmith.explain(sums, gradsmith.zeros(1 << 24)).result:
        np.testing.assert_allclose(total.numpy(), 0.1 * (1 << 24) / total.numel(), 2e-5)


def test_the_number_of_threads_changes_no_bit():
    def sums(x, rows):
        return x.tanh().sum(), x.exp().sum(0), gradsmith.zeros(50, 40).index_add_(0, rows, x * 2)

    x, rows, threads, results = (
        gradsmith.randn(20_000, 40),
        gradsmith.randint(50, (20_000,)),
        gradsmith.get_num_threads(),
        [],
    )
    try:
        for count in (1, 3):
            gradsmith.set_num_threads(count)
            results.append(gradsmith.explain(sums, x, rows).result)
    finally:
        gradsmith.set_num_threads(threads)
    assert all(map(gradsmith.equal, *results))


@pytest.mark.parametrize(
    "lengthen",
    [
        lambda piece, line: gradsmith.cat([line * 2, piece]),
        lambda piece, line: gradsmith.cat([piece, line * 2]),
        lambda piece, line: gradsmith.nn.functional.pad(piece, (len(line), len(line))),
    ],
)
def test_a_long_result_takes_a_piece_with_a_long_stride(lengthen):
    """Carried on through the whole result, the piece's addresses pass 2**32."""
    piece, line = gradsmith.randn(4, 1 << 16)[:, 0], gradsmith.randn(70_000)
    assert gradsmith.equal(gradsmith.explain(lambda: lengthen(piece, line) + 1).result, lengthen(piece, line) + 1)


def test_a_constant_zero_keeps_its_sign():
    explanation = gradsmith.explain(lambda x: 1 / (x * -0.0), gradsmith.ones(4100))
    assert len(explanation.kernels) == 1 and (explanation.result == -np.inf).all()


def test_the_explanation_names_what_forced_each_flush():
    def step(x):
        scale = (x * x).sum().item()
        return (x / scale).exp()

    text = str(gradsmith.explain(step, gradsmith.ones(4100)))
    assert text.splitlines() == [
        f"2 launches ran as 1 kernel, because item could not wait, at {__file__}:{step.__code__.co_firstlineno + 1}",
        "  1. fused over 4100, writing 1 tensor: mul, sum",
        "2 launches ran as 1 kernel, because the call returned",
        "  1. fused over 4100, writing 1 tensor: div, exp",
    ]
    assert str(gradsmith.explain(step, gradsmith.ones(40))).count("capture") == 2


def test_a_huge_temporary_is_not_made_even_by_the_first_call():
    built, x = [], gradsmith.ones(8192)
    pairs = gradsmith.compile(lambda x: (x[:, None] * x).sum(1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plans, "plan_of", lambda structure, own=plans.plan_of: built.append(1) or own(structure))
        assert pairs(x)[0] == 8192 and built
