"""What an op file can say, checked against the same thing in PyTorch."""

import copy
import inspect
import math
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from derivative_ladder import assert_same_as_pytorch, ladder

import gradsmith

pytestmark = pytest.mark.xdist_group("language")

OPS = r"""
- name: affine(Tensor x, Tensor? weight=None, Tensor? bias=None, *, float gain=2, bool flip=False) -> Tensor
  let:
    scaled: x if weight is None else x * weight
    shifted: scaled + bias if bias is not None else scaled
  forward: (-shifted if flip else shifted) * gain
- name: polar(Tensor a, Tensor b) -> (Tensor radius, Tensor angle, Tensor inside)
  forward: [hypot(a, b), atan2(b, a), a * a + b * b < 1]
- name: from_polar(Tensor a, Tensor b) -> Tensor
  forward: polar(a, b)[0] * polar(a.exp(), 2)[1]
- name: safe_log(Tensor x) -> Tensor
  forward: log(x) if x > 0 else sqrt(-x) if x < -1 else 0
- name: entropy_term(Tensor p) -> Tensor
  forward: 0 if p == 0 else -p * log(p)
- name: unit(Tensor x) -> Tensor
  kind: rowwise
  let:
    length: sqrt(sum(x * x))
  forward: x / length if length > 0 else x
- name: scale_nonzero(Tensor x) -> Tensor
  kind: rowwise
  forward: x / sqrt(sum(x * x)) if x != 0 else 0
- name: frozen(Tensor x, Tensor mask) -> Tensor
  forward: x * x * mask * detach(sin(x))
  mask: non_differentiable
- name: half_slope(Tensor x, Tensor y) -> Tensor
  forward: exp(x) * y
  x: 0.5 * grad * result
  surrogate: true
- name: through_half_slope(Tensor x, Tensor y) -> Tensor
  forward: half_slope(2 * x, y) + y
- name: own_tangent(Tensor x) -> Tensor
  forward: x * x
  result: 7 * x_t * x
  surrogate: true
- name: relu(Tensor x) -> Tensor
  forward: relu(x) + 1
- name: shadowed(Tensor x, Tensor pi) -> Tensor
  let:
    exp: relu(x)
  forward: exp * pi
- name: double(Tensor double, Tensor y0, Tensor i, float tile=1, int columns=2, Scalar β=3) -> Tensor
  doc: "*/ #error \\ \" ??/ /* %s {{ x }}\n#include <nothing>"
  forward: double * y0 + i * tile * columns * β
- name: ramp(Tensor x) -> (Tensor, Tensor)
  kind: rowwise
  forward: [x * column / width, amax(x) - amin(x) + logsumexp(x)]
- name: down(Tensor x, int dim) -> Tensor
  kind: rowwise
  along: dim
  forward: mean(x * x)
- name: norm(Tensor x, Tensor weight, Tensor bias) -> Tensor
  kind: rowwise
  let:
    mean: mean(x)
    variance: ((x - mean) ** 2).mean()
  forward: (x - mean) * rsqrt(variance + 1e-5) * weight + bias
- name: layer(Tensor x, Tensor w, Tensor? b=None) -> Tensor
  kind: composite
  forward: entropy_term(sigmoid(x @ w.T if b is None else linear(x, w, b))).sum(0)
- name: doubled_product(Tensor x, Tensor w) -> Tensor
  kind: composite
  forward: matmul(x, w)
  x: 2 * matmul(grad, w.T)
  w: matmul(x.T, grad)
  surrogate: true
- name: guarded_root(Tensor x) -> Tensor
  kind: composite
  forward: sum(sqrt(x) if x > 0 else x)
- name: activate(Tensor x, str how="relu") -> Tensor
  forward: tanh(x) if how == "tanh" else x * x
- name: count_up(Tensor a, Tensor b) -> (Tensor, Tensor, Tensor)
  forward: [a * b + 1, a / b, a if a > 0.5 else b]
- name: wrap(Tensor a, Tensor b) -> Tensor
  forward: a % b + a // b
- name: positive_only(Tensor x) -> Tensor
  require: {that: x > 0, else: "ValueError: x must be positive"}
  forward: x
- name: sum_of_squares(Tensor x, int[]? dim=None, bool keepdim=False) -> Tensor
  kind: reduction
  identity: 0
  map: x * x
  combine: a + b
  x: 2 * grad * x
- name: attend(Tensor x, Tensor keep) -> (Tensor, Tensor)
  kind: rowwise
  forward: [softmax(masked_fill(x, not keep, -inf)), masked_fill(masked_fill(x * x, keep, 2), width > 9, 0)]
- name: gate(Tensor x, Tensor y, Tensor? b=None) -> Tensor
  let:
    level: x if b is None else y * b
    wave: sin(x * y)
  forward: wave * sin(level) if level > 0 else wave * level if x > 0 else 0
- name: kept_share(Tensor x, bool everything) -> (Tensor, Tensor)
  kind: rowwise
  forward:
    - mean(x) ** 2 * sum(1 if everything or x > 0 else softmax(x))
    - everything or x > 0
- name: picked(Tensor keep, Tensor x, Tensor at) -> Tensor
  kind: rowwise
  roles: {keep: bool, at: index}
  forward: sum(x * x if keep and column == at else 0)
- name: sine_of_picked(Tensor keep, Tensor x, Tensor at) -> Tensor
  kind: rowwise
  roles: {keep: bool, at: index}
  forward: sin(picked(keep, x, at))
- name: square_or_one(Tensor? x) -> Tensor
  forward: 1.0 if x is None else x * x
- name: extremes(Tensor x) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)
  forward:
    - x * sigmoid(x)
    - x * tanh(softplus(x))
    - abs(x) ** 2 + x ** 0
    - log1p(exp(-abs(x))) + maximum(x, 0)
    - x / (1 + abs(x))
    - clamp(x, -1, 1) * erf(x)
    - clamp(x, min=0) / exp(x)
"""


@pytest.fixture(scope="module")
def path(op_file):
    return op_file(OPS)


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


def polar(a, b):
    return torch.hypot(a, b), torch.atan2(b, a), a * a + b * b < 1


CASES = {
    "optional tensors": (lambda o, x, b: o.affine(x, bias=b, flip=True), lambda x, b: -(x + b) * 2, [(3, 4), (4,)]),
    "a number for a tensor": (lambda o, x: o.affine(x, 0.3, 2, gain=3), lambda x: (x * 0.3 + 2) * 3, [(5,)]),
    "several results": (lambda o, a, b: o.polar(a, b), polar, [(3, 1), (4,)]),
    "an unused result": (lambda o, a, b: o.polar(a, b).angle, lambda a, b: torch.atan2(b, a), [(4,), (4,)]),
    "earlier entries": (
        lambda o, a, b: o.from_polar(a, b),
        lambda a, b: torch.hypot(a, b) * torch.atan2(torch.full_like(a, 2), a.exp()),
        [(4,), (4,)],
    ),
    "detach": (lambda o, x, m: o.frozen(x, m), lambda x, m: x * x * m.detach() * x.sin().detach(), [(4,), (4,)]),
    "shadowing": (lambda o, x, p: o.shadowed(x, p), lambda x, p: (x.relu() + 1) * p, [(4,), (4,)]),
    "C's names": (lambda o, a, b, c: o.double(a, b, c, β=2), lambda a, b, c: a * b + c * 4, [(4,), (4,), (4,)]),
    "column and width": (
        lambda o, x: o.ramp(x),
        lambda x: (x * torch.arange(21) / 21, x.amax(-1) - x.amin(-1) + x.logsumexp(-1)),
        [(2, 3, 21)],
    ),
    "another dimension": (lambda o, x: o.down(x, 1), lambda x: (x * x).mean(1), [(2, 5, 3)]),
    "shared weights": (lambda o, *a: o.norm(*a), lambda x, w, b: manual_norm(x) * w + b, [(40, 7), (7,), (7,)]),
    "weights over many tiles": (
        lambda o, *a: o.norm(*a),
        lambda x, w, b: manual_norm(x) * w + b,
        [(700, 100), (100,), (700, 1)],
    ),
    "composite": (
        lambda o, *a: o.layer(*a),
        lambda *a: (lambda p: -p * p.log())(F.linear(*a).sigmoid()).sum(0),
        [(3, 4), (2, 4), (2,)],
    ),
    "a str": (lambda o, x: (o.activate(x, "tanh"), o.activate(x, "other")), lambda x: (x.tanh(), x * x), [(4,)]),
    "a mask as an input": (
        lambda o, x: o.attend(x, x > -0.2),
        lambda x: (x.masked_fill(x <= -0.2, -math.inf).softmax(-1), (x * x).masked_fill(x > -0.2, 2)),
        [(3, 7)],
    ),
    "a condition on a missing input": (
        lambda o, x, y: o.gate(x, y),
        lambda x, y: torch.where(x > 0, (x * y).sin() * x.sin(), 0),
        [(9,), (9,)],
    ),
    "a condition that a scalar settles": (
        lambda o, x: o.kept_share(x, True),
        lambda x: (x.mean(-1) ** 2 * 5, torch.ones(2, 5, dtype=torch.bool)),
        [(2, 5)],
    ),
    "roles in a caller": (
        lambda o, x: o.sine_of_picked(x < 9, x, 2),
        lambda x: (x[:, 2] ** 2).sin(),
        [(2, 5)],
    ),
    "no elements": (lambda o, *a: o.norm(*a), lambda x, w, b: x * w + b, [(0, 7), (7,), (7,)]),
    "one element": (lambda o, x: o.affine(x), lambda x: x * 2, [()]),
}


def manual_norm(x):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_values_and_derivatives_are_pytorchs(library, ops, case, dtype):
    ours, theirs, shapes = CASES[case]
    orders = 3 if dtype == "float64" else 1
    assert_same_as_pytorch(library, lambda *a: ours(ops, *a), theirs, normal(*shapes), orders, dtype)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("index", range(7))
def test_gradients_are_finite_wherever_pytorchs_are(library, ops, index, dtype):
    def reference(x):
        softplus = torch.log1p(torch.exp(-x.abs())) + torch.maximum(x, torch.zeros_like(x))
        return [
            x * x.sigmoid(),
            x * F.softplus(x).tanh(),
            x.abs() ** 2 + x**0,
            softplus,
            x / (1 + x.abs()),
            x.clamp(-1, 1) * x.erf(),
            x.clamp(min=0) / x.exp(),
        ][index]

    points = [[0, 100, -100, math.inf, -math.inf, 1]]
    assert_same_as_pytorch(library, lambda x: ops.extremes(x)[index], reference, points, 1, dtype)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("safe_log", [0, -0.5, -4, 2]),
        ("entropy_term", [0, 0.5]),
        ("unit", [[0, 0, 0], [1, 0, 2]]),
        ("scale_nonzero", [[0, 0, 0], [1, 0, 2]]),
        ("guarded_root", [0, -1, 4]),
    ],
)
def test_the_branch_that_is_not_taken_adds_nothing_at_any_order(library, ops, name, values):
    for what, found in ladder(library, getattr(ops, name), [values], orders=4).items():
        assert np.isfinite(found).all(), what


def test_a_nan_in_the_branch_that_is_taken_is_not_hidden(library, ops):
    assert np.isnan(ladder(library, ops.entropy_term, [[-1.0]], orders=1)["order 1, input 0"]).all()


def test_a_written_gradient_wins_at_every_order_and_inside_callers(library, ops):
    x, y = (library.tensor(value, dtype=library.float64, requires_grad=True) for value in (0.5, 3.0))
    first, by_y = library.autograd.grad(ops.through_half_slope(x, y), (x, y), create_graph=True)
    (second,) = library.autograd.grad(first, x)
    assert [first.item(), second.item(), by_y.item()] == pytest.approx([3 * math.e, 3 * math.e, math.e + 1])
    _, tangent = library.func.jvp(lambda x: ops.through_half_slope(x, y), (x,), (library.ones_like(x),))
    assert tangent.item() == pytest.approx(3 * math.e)

    a, w = library.ones(1, 2, requires_grad=True), library.ones(2, 3)
    ops.doubled_product(a, w).sum().backward()
    assert a.grad.tolist() == [[6, 6]]


def test_a_written_forward_mode_formula_wins(library, ops):
    x = library.tensor([1.0, 2.0])
    assert library.func.jvp(ops.own_tangent, (x,), (library.ones(2),))[1].tolist() == [7, 14]


def test_integers_become_floats_only_where_the_formula_needs_it(library, ops):
    results = ops.count_up(library.tensor([3, 0]), library.tensor([2, 5], dtype=library.int32))
    assert [result.dtype for result in results] == [library.int64, library.float32, library.int64]
    assert [result.tolist() for result in results] == [[7, 1], [1.5, 0], [3, 5]]
    assert ops.wrap(library.tensor([2**60 + 1, -7]), 2).tolist() == [2**59 + 1, -3]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        ops.wrap(library.tensor([1]), library.tensor([0]))


def test_each_gradient_has_its_inputs_shape_and_dtype(library, ops):
    x, weight = library.ones(3, 2, dtype=library.float64, requires_grad=True), library.ones(2, requires_grad=True)
    result = ops.affine(x, weight, library.tensor([1, 2]))
    result.sum().backward()
    assert (result.dtype, x.grad.dtype, weight.grad.dtype) == (library.float64, library.float64, library.float32)
    assert weight.grad.tolist() == [6, 6]


def test_a_broken_requirement_raises_its_own_error(library, ops):
    assert ops.positive_only(library.ones(3)).tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="x must be positive"):
        ops.positive_only(library.tensor([1.0, -1.0]))


def test_bad_arguments_raise(library, ops):
    x = library.ones(3)
    for call in (
        lambda: ops.affine(),
        lambda: ops.affine(x, x, x, 2.0),
        lambda: ops.affine(x, size=1),
        lambda: ops.affine("x"),
    ):
        with pytest.raises(TypeError, match="affine"):
            call()
    with pytest.raises(RuntimeError, match=r"\[3\].*\[4\]"):
        ops.affine(x, library.ones(4))


def test_functions_have_their_signature_and_their_doc_as_text(ops):
    assert str(inspect.signature(ops.affine)) == "(x, weight=None, bias=None, *, gain=2.0, flip=False)"
    assert ops.double.__doc__.startswith('*/ #error \\ " ??/ /* %s {{ x }}\n#include <nothing>')


def test_a_reduction_entry(path):
    ops = gradsmith.load_ops(path)
    assert_same_as_pytorch(
        gradsmith, lambda x: ops.sum_of_squares(x, [0, 2]), lambda x: (x * x).sum((0, 2)), normal((3, 4, 5))
    )


def test_a_node_is_named_for_its_op_and_saves_only_what_the_needed_gradients_read(path):
    ops = gradsmith.load_ops(path)
    x, weight = gradsmith.ones(2, 3, requires_grad=True), gradsmith.ones(3)
    node = ops.affine(x, weight).grad_fn
    assert (node.name(), node._saved_x, node._saved_weight is weight) == ("AffineBackward0", None, True)
    saved = ops.norm(x, weight, weight).grad_fn.saved
    assert {name for name, value in saved.items() if isinstance(value, gradsmith.Tensor)} == {"x", "weight"}


def test_an_op_can_be_called_with_no_tensor_at_all(ops):
    assert [ops.square_or_one(x).item() for x in (None, 3.0)] == [1, 9]


def test_a_model_that_holds_the_ops_can_be_copied_and_pickled(library, ops):
    model = library.nn.Module()
    model.ops = ops
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin.ops.affine(library.ones(1)).tolist() == [2]


def test_the_op_by_op_form_spreads_a_condition_that_a_scalar_settles(library, ops):
    x = library.ones(5)
    (share, kept), _ = library.func.vjp(lambda x: (lambda a, b: (a, b * 1.0))(*ops.kept_share(x, True)), x)
    assert (share.item(), kept.tolist()) == (5, [1] * 5)
