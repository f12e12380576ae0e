"""Views have PyTorch's strides, and the shared loops read any strides at any size."""

import math

import numpy as np
import pytest
import torch
from agreement import assert_agree, difference, outcome

import gradsmith


def random_view(rng, shape):
    """A method's name and arguments."""
    ndim = len(shape)
    dim = int(rng.integers(-ndim, ndim)) if ndim else 0
    size = shape[dim] if ndim else 1
    start = int(rng.integers(0, size + 1))
    choices = [
        ("permute", rng.permutation(ndim).tolist()),
        ("transpose", dim, -1),
        ("unsqueeze", dim),
        ("squeeze",),
        ("select", dim, start - 1),
        ("narrow", dim, start // 2, size - start + start // 2),
        ("expand", [2, *(3 if n == 1 else -1 for n in shape)]),
        ("__getitem__", (..., slice(None, None, 2))),
        ("flatten", dim),
        ("unflatten", dim, [2, -1]),
        ("view", [-1, size]),
        ("reshape", rng.permutation(shape).tolist()),
        ("contiguous",),
    ]
    return choices[rng.integers(len(choices))]


def layout(tensor, base):
    """A stride of a dimension with one element is never used, and nothing of an empty tensor's layout is."""
    if not tensor.numel():
        return ()
    strides = [stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]
    return strides, tensor.storage_offset(), tensor.is_contiguous(), tensor._base is base


@pytest.mark.parametrize("seed", range(3))
def test_chains_of_views(seed):
    def follow(library, steps):
        view = base = library.tensor(np.arange(48.0).reshape(2, 4, 6), requires_grad=True)
        for name, *arguments in steps:
            view = getattr(view, name)(*arguments)
        upstream = library.arange(view.numel(), dtype=library.float64).view(view.shape)
        return view, layout(view, base), library.autograd.grad(view, base, upstream)

    rng = np.random.default_rng(seed)
    for _ in range(100):
        steps, shape = [], (2, 4, 6)
        for _ in range(6):
            tried = [*steps, random_view(rng, shape)]
            ours, theirs = (outcome(follow, library, tried) for library in (gradsmith, torch))
            assert difference(ours, theirs) is None, tried
            if not isinstance(theirs, Exception):
                steps, shape = tried, tuple(theirs[0].shape)


def scattered(rng, shape, dtype):
    """An array whose dimensions lie in memory in any order, some with gaps and some repeated."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 2], len(shape))
    whole = rng.integers(-4, 5, [shape[d] * steps[d] for d in order]).astype(dtype)
    array = whole.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
    strides = [stride * (rng.random() > 0.1) for stride in array.strides]
    return np.lib.stride_tricks.as_strided(array, strides=strides)


def random_shape(rng):
    while True:
        shape = rng.choice([1, 2, 3, 8, 17, 33, 70, 130, 1030, 2050, 4100], rng.integers(1, 6)).tolist()
        if np.prod(shape, dtype=float) <= 150_000:
            return shape


# Small whole numbers keep every sum exact, so a lost or repeated element cannot hide in a tolerance.
@pytest.mark.parametrize("seed", range(3))
def test_reductions_over_any_dimensions_of_any_layout(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        array = scattered(rng, random_shape(rng), rng.choice(["float32", "float64", "int32", "uint8"]))
        dims, keep = rng.permutation(array.ndim)[: rng.integers(1, array.ndim + 1)].tolist(), bool(rng.integers(2))

        def program(library, array=array, dims=dims, keep=keep):
            x = library.from_numpy(array)
            return x.sum(dims, keep), x.amin(dims, keep), x.all(dims, keep), x.max(dims[0], keep), x.argmin()

        assert difference(program(gradsmith), program(torch), (0, 0)) is None, (array.shape, array.strides, dims)


@pytest.mark.parametrize("seed", range(3))
def test_broadcast_gradients_in_any_layout(seed):
    rng = np.random.default_rng(seed)
    for _ in range(50):
        shape = random_shape(rng)
        shapes = [[n if rng.random() < 0.6 else 1 for n in shape][rng.integers(0, 2) :] for _ in range(3)]
        arrays = [scattered(rng, each, rng.choice(["float32", "float64"])) for each in shapes]
        upstream = scattered(rng, np.broadcast_shapes(*shapes), "float64")

        def program(library, arrays=arrays, upstream=upstream):
            inputs = [library.from_numpy(array).requires_grad_() for array in arrays]
            result = library.addcmul(*inputs)
            return result, library.autograd.grad(result, inputs, library.from_numpy(upstream).to(result.dtype))

        assert difference(program(gradsmith), program(torch), (0, 0)) is None, shapes


@pytest.mark.parametrize("seed", range(2))
def test_rows_along_any_dimension_of_any_layout(seed):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        shape = random_shape(rng)
        array, upstream, dim = (
            scattered(rng, shape, "float64"),
            scattered(rng, shape, "float64"),
            rng.integers(len(shape)),
        )

        def program(library, array=array, upstream=upstream, dim=int(dim)):
            x = library.from_numpy(array).requires_grad_()
            result = x.log_softmax(dim)
            return result, library.autograd.grad(result, x, library.from_numpy(upstream))

        assert difference(program(gradsmith), program(torch)) is None, (shape, dim)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_matrix_products_of_any_size_and_layout(dtype):
    rng = np.random.default_rng(0)
    for _ in range(120):
        m, n, k = rng.choice([1, 2, 5, 6, 7, 16, 17, 31, 64, 100, 257], 3).tolist()
        batch = [[], [], [1], [3]][rng.integers(4)]
        a, b, bias = (scattered(rng, shape, dtype) for shape in ([*batch, m, k], [*batch, k, n], [n]))
        left, right, added = map(gradsmith.from_numpy, (a, b, bias))
        product = left @ right + added if batch else gradsmith.addmm(added, left, right)
        assert np.array_equal(product.numpy(), a.astype("float64") @ b + bias), (a.shape, a.strides, b.shape, b.strides)


def test_views_share_a_version_and_data_has_its_own():
    def program(library):
        base = library.zeros(2, 3)
        view, detached, data = base.t()[1], base.detach(), base.data
        view.add_(1)
        data.mul_(2)
        return base, base._version, detached._version, view._version, data._version

    assert_agree(program)


def test_as_strided_stays_inside_the_storage():
    x = gradsmith.arange(6.0)[2:]
    assert x.as_strided([2], [5], 0).tolist() == [0, 5]
    for arguments in (([5], [1]), ([2], [4]), ([2], [-1]), ([1], [1], 6), ([2, 2], [2**62, 2**62])):
        with pytest.raises(RuntimeError):
            x.as_strided(*arguments)


@pytest.mark.parametrize("seed", range(20))
def test_a_window_of_an_overlapping_base_has_pytorchs_gradient(seed):
    rng = np.random.default_rng(seed)
    sizes, strides = rng.integers(1, 5, 3).tolist(), rng.integers(0, 4, 3).tolist()

    def program(library):
        base = library.ones(40, dtype=library.float64).as_strided(sizes, strides, 1).requires_grad_()
        window = base.as_strided([38], [1], 0)
        return library.autograd.grad((window * library.arange(38)).sum(), base)

    assert_agree(program)


def test_a_window_costs_its_span_however_many_elements_overlap_in_it():
    whole, hole = [0, 90, 1], [3, *[2] * 40, *[2] * 40]
    cleared = gradsmith._ops._restride(gradsmith.ones(90), whole, whole, whole, hole)
    assert cleared.tolist() == [float(i not in range(3, 84, 2)) for i in range(90)]
    shared = gradsmith._ops._restride(gradsmith.ones(90, dtype=gradsmith.float64), whole, whole, hole)
    assert shared[3:84:2].tolist() == [1 / math.comb(40, k) for k in range(41)]
    with pytest.raises(RuntimeError, match="not a window"):
        gradsmith._ops._restride(gradsmith.ones(90), whole, whole, whole, [0, 2**40, 2**40, 0, 0])


def test_offsets_reach_beyond_32_bits():
    x = gradsmith.ones(1, dtype=gradsmith.uint8).expand(2**20, 2**20)
    assert (x.numel(), x[-1, -3:].tolist(), x.view(-1)[2**39].item()) == (2**40, [1, 1, 1], 1)


def test_an_empty_tensor_costs_nothing_however_long_its_other_dimensions_are():
    x = gradsmith.ones(2**45, 0)
    assert (x.sum().item(), x.t().sum().item(), x.softmax(1).shape) == (0, 0, x.shape)
