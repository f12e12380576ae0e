"""What named indices promise at the edges: errors, empty extents, wild subscripts, and what is left out."""

import itertools
import math

import numpy as np
import pytest
import torch

import gradsmith
from gradsmith.autograd import forward_ad

pytestmark = pytest.mark.xdist_group("indexed contract")
INF, NAN = math.inf, math.nan

OPS = """
- name: dot(Tensor x, Tensor y) -> Tensor
  forward: sum(i, x[i] * y[i])
- name: folds(Tensor x) -> (Tensor, Tensor, Tensor, Tensor, Tensor)
  let:
    total[i]: sum(j, x[i, j])
    average[i]: mean(j, x[i, j])
    least[i]: amin(j, x[i, j])
    most[i]: amax(j, x[i, j])
    soft[i]: logsumexp(j, x[i, j])
  forward: [total, average, least, most, soft]
- name: take(Tensor x, Tensor at, int scale=1) -> Tensor
  forward[n]: x[at[n] * scale]
- name: take_or_seven(Tensor x, Tensor at, Tensor place, int scale=1) -> Tensor
  outside: {x: 7}
  forward[n]: x[at[n] * scale + int(place[n])]
- name: positive_logs(Tensor x, Tensor w) -> Tensor
  let:
    term[i]: log(x[i]) * w[i]
  forward: sum(i, term[i], where=x[i] > 0)
- name: doubled_slope(Tensor x) -> Tensor
  sizes: {i: x.size(-1)}
  forward[i]: sum(j, x[j], where=j <= i)
  x[j]: 2 * sum(i, grad[i], where=i >= j)
  surrogate: true
- name: pool(Tensor x, Tensor? bias=None, int step=2, str how="sum") -> Tensor
  choices: {how: [sum, max]}
  sizes: {t: x.size(-1) // step, k: step}
  require:
    that: step > 0
    else: the step must be positive
  forward[t]: (sum(k, x[step * t + k]) if how == "sum" else amax(k, x[step * t + k])) + (0 if bias is None else bias[t])
- name: scale_rows(Tensor x, Tensor factor) -> Tensor
  forward[c]: factor * x[c] / sum(c, x[c])
- name: decay(Tensor a, Tensor x) -> Tensor
  outside: {result: 0}
  forward[t]: a[t] * result[t - 1] + x[t]
- name: chain(Tensor x) -> Tensor
  forward[t, i]: x[t, i] + (logsumexp(j, result[t - 1, j] * x[t, j]) if t > 0 else 0)
- name: blocks(Tensor x, int size) -> Tensor
  forward[i]: x[i] * sum(j, x[j], where=i // size == j // size)
- name: strided(Tensor x, Tensor w) -> Tensor
  sizes: {t: (x.size(-1) - w.size(-1)) // 2 + 1}
  forward[o, t]: sum(c, sum(k, w[o, c, k] * x[c, 2 * t + k]))
- name: both_ways(Tensor x, Tensor y) -> Tensor
  let:
    a[i, j]: 2 * sum(k, x[i, k] * y[k, j])
    b[j, i]: sin(sum(k, x[i, k] * y[k, j]))
  forward[i, j]: a[i, j] * b[j, i]
- name: written_decay(Tensor a, Tensor x) -> (Tensor, Tensor)
  outside: {h: 0, later: 0, a: 0}
  let:
    h[t]: a[t] * h[t - 1] + x[t]
    square[t]: x[t] ** 2
    later[t]: grads[0][t] + a[t + 1] * later[t + 1]
  forward: [h, square]
  x[t]: later[t] + 2 * x[t] * grads[1][t]
- name: pairs(Tensor x, Tensor y, Tensor into) -> Tensor
  sizes: {n: 3}
  forward[n]: sum(i, sum(j, sin(x[i] * y[j])), where=into[i] == n)
"""


@pytest.fixture(scope="module")
def path(op_file):
    return op_file(OPS)


def reals(library, values):
    return library.tensor(values, dtype=library.float64, requires_grad=True)


def test_sizes_that_disagree_name_the_index_and_both_tensors(library, ops):
    with pytest.raises(RuntimeError, match=r"index i is 3 in x\[i\] .* but 4 in y\[i\]"):
        ops.dot(library.ones(3), library.ones(4))
    with pytest.raises(RuntimeError, match="leading dimensions must match"):
        ops.dot(library.ones(2, 3), library.ones(4, 3))
    with pytest.raises(RuntimeError, match="'x' takes 2 subscript"):
        ops.folds(library.ones(3))


def test_folds_of_no_terms(library, ops):
    x = library.ones(2, 0, dtype=library.float64, requires_grad=True)
    results = ops.folds(x)
    np.testing.assert_equal([each.tolist() for each in results], [[v, v] for v in (0, NAN, INF, -INF, -INF)])
    assert library.autograd.grad(sum(each.sum() for each in results), x)[0].shape == (2, 0)
    for shape in (0, 3), (0, 2, 3):
        assert {each.shape for each in ops.folds(library.ones(shape, dtype=library.float64))} == {shape[:-1]}


def test_folds_of_special_values_and_ties_are_pytorchs(library, ops):
    rows = [[1, 1, -2], [-INF, 0, 1], [-INF, -INF, -INF], [INF, 1, 2], [NAN, 1, 2], [800, 801, 799]]
    x, theirs = reals(library, rows), reals(torch, rows)
    expected = theirs.sum(-1), theirs.mean(-1), theirs.amin(-1), theirs.amax(-1), theirs.logsumexp(-1)
    for ours, reference in zip(ops.folds(x), expected, strict=True):
        np.testing.assert_allclose(ours.tolist(), reference.tolist())
        slopes = torch.autograd.grad(reference.sum(), theirs)[0]
        found = library.autograd.grad(ours.sum(), x, retain_graph=True)[0]
        np.testing.assert_allclose(np.array(found.tolist())[[0, 1, 5]], slopes[[0, 1, 5]])


@pytest.mark.parametrize(("at", "scale"), [(-1, 1), (3, 1), (2**63 - 1, 1), (-(2**63), 1), (1, 2**62), (2**31, 2**31)])
def test_a_wild_subscript_raises_or_reads_the_outside(library, ops, at, scale):
    x, at = reals(library, [1, 2, 3]), library.tensor([0, at] * 20)
    with pytest.raises(IndexError, match="out of bounds for size 3"):
        ops.take(x, at, scale)
    result = ops.take_or_seven(x, at, library.zeros(40), scale)
    assert result.tolist() == [1, 7] * 20
    assert library.autograd.grad(result.sum(), x)[0].tolist() == [20, 0, 0]


def test_a_place_that_is_no_number_is_outside(library, ops):
    place = library.tensor([1.9, NAN, INF, -INF, 1e30, -0.9], dtype=library.float64)
    assert ops.take_or_seven(reals(library, [1, 2, 3]), library.zeros(6).long(), place).tolist() == [2, 7, 7, 7, 7, 1]


def test_what_where_leaves_out_reaches_no_value_and_no_gradient(library, ops):
    x, w = reals(library, [2, 0, -1, NAN]), reals(library, [3, INF, NAN, 1])
    result = ops.positive_logs(x, w)
    assert result.item() == pytest.approx(3 * math.log(2))
    first = library.autograd.grad(result, [x, w], create_graph=True)
    np.testing.assert_allclose([each.tolist() for each in first], [[1.5, 0, 0, 0], [math.log(2), 0, 0, 0]])
    np.testing.assert_allclose(library.autograd.grad(first[0].sum(), x)[0].tolist(), [-0.75, 0, 0, 0])


def test_a_written_gradient_is_the_one_used(library, ops):
    x = reals(library, [1, 2, 3])
    assert library.autograd.grad(ops.doubled_slope(x).sum(), x)[0].tolist() == [6, 4, 2]


def test_a_written_gradient_may_be_a_recurrence_beside_a_derived_one(library, ops):
    inputs = reals(library, [0.5, -0.3, 0.8]), reals(library, [[1, 2, 3], [-1, 0, 2]])
    assert library.autograd.gradcheck(ops.written_decay, inputs)


def test_optional_int_and_str_arguments(library, ops):
    x = reals(library, [1, 2, 3, 4, 5, 6, 7])
    assert ops.pool(x).tolist() == [3, 7, 11]
    assert ops.pool(x, reals(library, [10, 20]), 3, "max").tolist() == [13, 26]
    with pytest.raises(RuntimeError, match="the step must be positive"):
        ops.pool(x, step=0)


def test_an_input_with_one_value_a_row(library, ops):
    x, factor = reals(library, [[1, 3], [2, 2]]), reals(library, [4, 10])
    result = ops.scale_rows(x, factor)
    assert result.tolist() == [[1, 3], [5, 5]]
    assert library.autograd.grad(result.sum(), factor)[0].tolist() == [1, 1]


def agree(library, op, plain, *shapes):
    arrays = [np.random.default_rng(0).standard_normal(shape) for shape in shapes]
    found = []
    for each, function in (library, op), (torch, plain):
        inputs = [reals(each, array) for array in arrays]
        result = function(*inputs)
        found.append([x.tolist() for x in (result, *each.autograd.grad(result.sin().sum(), inputs))])
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-9)


def test_a_step_does_not_read_what_its_condition_leaves_out(library, ops):
    def plain(x):
        return torch.stack(list(itertools.accumulate(x, lambda before, now: now + (before * now).logsumexp(0))))

    agree(library, ops.chain, plain, (4, 3))


@pytest.mark.parametrize("size", [3, -3, 2**63 - 1, -(2**63)])
def test_blocks_of_any_size(library, ops, size):
    block = torch.tensor([i // size for i in range(10)])
    agree(library, lambda x: ops.blocks(x, size), lambda x: x * (x * (block[:, None] == block)).sum(-1), (10,))


def test_one_fold_under_keys_of_two_orders(library, ops):
    agree(library, ops.both_ways, lambda x, y: 2 * (x @ y) * (x @ y).sin(), (3, 2), (2, 3))


def test_a_product_that_reads_and_writes_at_a_stride(library, ops):
    agree(library, ops.strided, lambda x, w: torch.conv1d(x, w, stride=2), (2, 19, 150), (21, 19, 3))


def test_a_sum_of_narrow_whole_numbers_is_int64(library, ops):
    for values, dtype, total in ([True, True], library.bool, 2), ([200, 200], library.uint8, 400):
        result = ops.dot(library.tensor(values, dtype=dtype), library.ones(2, dtype=dtype))
        assert (result.dtype, result.item()) == (library.int64, total)


def test_forward_mode(library, ops):
    dual = forward_ad if library is gradsmith else torch.autograd.forward_ad
    a, x = reals(library, [9, 2, 3]).detach(), reals(library, [1, 1, 1]).detach()
    with dual.dual_level():
        result = ops.decay(dual.make_dual(a, library.ones_like(a)), x)
        assert [each.tolist() for each in dual.unpack_dual(result)] == [[1, 3, 10], [0, 1, 6]]


def test_an_input_changed_in_place_is_noticed(library, ops):
    x, y = reals(library, [1, 2]), library.ones(2, dtype=library.float64)
    result = ops.dot(x, y)
    y += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.backward()


def test_meta_tensors_get_shapes(library, ops):
    x = library.ones(5, 2, 3, device="meta", requires_grad=True)
    result = ops.dot(x, library.ones(3, device="meta"))
    assert result.is_meta and result.shape == (5, 2)
    assert library.autograd.grad(result.sum(), x)[0].shape == x.shape


def test_any_number_of_threads_gives_the_same_bits(path):
    ops, before, found = gradsmith.load_ops(path), gradsmith.get_num_threads(), []
    x, y = gradsmith.randn(3001, requires_grad=True), gradsmith.randn(2003, requires_grad=True)
    into = gradsmith.randint(3, (3001,))
    try:
        for threads in 1, 2, 5:
            gradsmith.set_num_threads(threads)
            result = ops.pairs(x, y, into)
            found.append([each.tolist() for each in (result, *gradsmith.autograd.grad(result.square().sum(), [x, y]))])
    finally:
        gradsmith.set_num_threads(before)
    assert found[0] == found[1] == found[2]


def test_its_node_shows_what_any_other_does(path):
    a, x = reals(gradsmith, [9, 2, 3]), reals(gradsmith, [1, 1, 1])
    with gradsmith.profiler.profile() as profile:
        result = gradsmith.load_ops(path).decay(a, x)
        result.sum().backward(retain_graph=True)
    assert {"decay", "DecayBackward0"} <= {event.name.split("::")[-1] for event in profile.events()}
    node = result.grad_fn
    assert node.name() == "DecayBackward0" and node.file == str(path) and "gradsmith_program" in node.source
    assert node.saved["result"].tolist() == [1, 3, 10] and "a[t]" in node.formula
    assert "DecayBackward0" in gradsmith.graph(result).to_dot()
