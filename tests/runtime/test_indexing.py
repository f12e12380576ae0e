"""`tensor[index]`, read and written, with its gradients."""

import numpy as np
import pytest
import torch
from agreement import DTYPES, assert_agree, difference, outcome

import gradsmith


def random_index(rng, shape, advanced):
    """A tuple that is nearly always valid, with NumPy arrays standing for index tensors."""
    items, dim, count = [], 0, int(rng.integers(0, 4))
    kinds = ["int", "slice", "all", "none", "ellipsis"] + ["tensor", "list", "mask", "flag", "0-d"] * advanced
    while dim < len(shape) and rng.random() < 0.85:
        size, kind = shape[dim], rng.choice(kinds)
        reach = max(size, 1)
        if kind == "ellipsis":
            kinds.remove("ellipsis")
            return (
                *items,
                ...,
                *[item for item in random_index(rng, shape[max(dim, len(shape) - 1) :], 0) if item is not ...][:1],
            )
        if kind == "mask":
            items.append(rng.random(shape[dim : dim + rng.integers(1, 3)]) < 0.5)
            dim += items[-1].ndim
            continue
        ends = [None, *range(-size - 2, size + 3)]
        items.append(
            {
                "int": int(rng.integers(-reach, reach + (rng.random() < 0.1))),
                "slice": slice(rng.choice(ends), rng.choice(ends), rng.choice([None, 1, 2, 3, 9])),
                "all": slice(None),
                "none": None,
                "tensor": rng.integers(-reach, reach, [(count,), (2, 1), (1,)][rng.integers(3)]),
                "list": rng.integers(-reach, reach, count).tolist(),
                "flag": bool(rng.random() < 0.8),
                "0-d": np.array(rng.integers(-reach, reach)),
            }[kind]
        )
        dim += kind not in ("none", "flag")
    return tuple(items)


def cases(seed, advanced):
    rng = np.random.default_rng(seed)
    for _ in range(300):
        shape = tuple(rng.integers(1, 5, rng.integers(0, 5)).tolist())
        values = np.asarray(rng.normal(size=shape), order=rng.choice(["C", "F"]))
        yield rng, values, random_index(rng, shape, advanced)


def for_library(library, index):
    return tuple(library.from_numpy(item) if isinstance(item, np.ndarray) else item for item in index)


def weights(library, tensor):
    return library.arange(1, tensor.numel() + 1, dtype=library.float64).view(tensor.shape)


def read(library, values, index):
    x = library.from_numpy(values).requires_grad_()
    picked = x[for_library(library, index)]
    (gradient,) = library.autograd.grad(picked * picked, x, weights(library, picked), create_graph=True)
    (second,) = library.autograd.grad(gradient, x, weights(library, x))
    return picked, gradient, second, np.shares_memory(picked.detach().numpy(), values)


def write(library, values, index, source):
    x = library.from_numpy(values).requires_grad_()
    target, inputs = x.clone(), [x]
    if isinstance(source, np.ndarray):
        inputs.append(source := library.from_numpy(source).requires_grad_())
    target[for_library(library, index)] = source
    return target, library.autograd.grad(target, inputs, weights(library, target))


@pytest.mark.parametrize("advanced", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_random_reads(seed, advanced):
    for _, values, index in cases(seed, advanced):
        ours, theirs = (outcome(read, library, values, index) for library in (gradsmith, torch))
        assert difference(ours, theirs) is None, (values.shape, index)


@pytest.mark.parametrize("advanced", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_random_writes(seed, advanced):
    for rng, values, index in cases(seed, advanced):
        places = outcome(torch.arange(values.size).view(values.shape).__getitem__, for_library(torch, index))
        sources = [2.5]
        # Which of several writes to one place wins is not defined.
        if not isinstance(places, Exception) and places.numel() and places.unique().numel() == places.numel():
            shape = tuple(places.shape)
            sources += [np.asarray(rng.normal(size=size)) for size in (shape, shape[1:], (1, *shape), ())]
        for source in sources:
            ours, theirs = (outcome(write, library, values, index, source) for library in (gradsmith, torch))
            assert difference(ours, theirs) is None, (values.shape, index, np.shape(source))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_read_and_written(dtype):
    def program(library):
        x = library.arange(60).view(3, 20).to(getattr(library, dtype))
        x[library.tensor([2, 0], dtype=library.int32), 1:] = x[[1, 1], :-1]
        x[1, ::3] = 2.7
        x[x == 0] = True
        x[0] = library.arange(20) / 4
        return x[[2, 0, 2]], x[:, [-1]]

    assert_agree(program)


@pytest.mark.parametrize(
    "index",
    [
        1.0,
        slice(1.0, None),
        slice(None, None, 0),
        slice(None, None, -1),
        slice(2**70),
        (0, 0, 0),
        [],
        (),
        range(2),
        [[0, 1], [1, 2]],
        [True, False],
        [True, False, True],
        np.int64(1),
        np.array([2, 0]),
        np.array([]),
        np.array([True, False, True]),
        ([0, 1], [0, 1, 2]),
        [3],
        {},
    ],
    ids=repr,
)
def test_unusual_indices(index):
    assert_agree(lambda library: library.arange(9).view(3, 3)[index])


@pytest.mark.parametrize("bad", [4, -5, 2**32, 2**62, -(2**62)])
def test_an_index_out_of_range_raises_and_writes_nothing(bad):
    x, index = gradsmith.zeros(4, 4), gradsmith.tensor([0, bad])
    for attempt in (
        lambda: x[bad],
        lambda: x[:, index],
        lambda: x.__setitem__(index, 1.0),
        lambda: gradsmith.nn.functional.cross_entropy(x[:2], index),
    ):
        with pytest.raises(IndexError):
            attempt()
    assert not x.any()


def test_a_write_from_the_same_memory_reads_it_first():
    x = gradsmith.arange(5)
    x[1:] = x[:-1]
    assert x.tolist() == [0, 0, 1, 2, 3]
    x[[4, 3, 2, 1, 0]] = x
    assert x.tolist() == [3, 2, 1, 0, 0]
    x[x] = 4
    assert x.tolist() == [4, 4, 4, 4, 0]


def test_changing_an_index_before_backward_is_refused():
    x, index = gradsmith.ones(3, requires_grad=True), gradsmith.tensor([0, 1])
    picked = x[index]
    index += 1
    with pytest.raises(RuntimeError, match="inplace"):
        picked.sum().backward()
