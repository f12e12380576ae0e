"""Arithmetic on indices, sizes and `int` arguments is exact int64, in every form of an op and under both loaders."""

import numpy as np
import pytest
import torch
from derivative_ladder import assert_same_as_pytorch

import gradsmith

pytestmark = pytest.mark.xdist_group("whole numbers")

# Each formula, and the same in PyTorch where Python would not read it so.
POINTWISE = {
    "(i * 2654435761) % 1024": None,
    "x * ((i * 2654435761) % 1024)": None,
    "x * x * (i - j)": None,
    "x if i == j else 2 * x": "where(i == j, x, 2 * x)",
    "i > 16777216": None,
    "ge(i, j + 1)": "i >= j + 1",
    "x * (i // 3 - j // 3) + fmod(i, -7) + div(i, 5, rounding_mode='trunc') % 3": None,
    "x * (maximum(i, j) - minimum(i, j) + abs(j - i) + sign(i - j) + relu(i - j))": None,
    "clamp(i, 16777217) - floor(j) + i ** 2 % 5": None,
    "i if x > 0 else -j": "where(x > 0, i, -j)",
    "x * (masked_fill(i, x > 0, 3) % 2)": None,
    "((i ^ (i >> 3)) & 255 | (j << 2) & 1024) + ~i": None,
    "x * (0 if i == j else i % (i - j))": "x * where(i == j, 0, i % where(i == j, 1, i - j))",
    "x * ((i + n) % 7) + (n * 2654435761) % 1024 + n // 2 % 5 + max(n, 3) % 2": None,
    "x * 2 ** -k + 2 ** k % 5 + (i % 2 ** k)": None,
    "x * sin((i % 4 * 1.0) ** 40 / 3.0 ** 40)": None,
    "x * ((i - j) / 2) + exp(j - i)": None,
    "x * (scatter(i) + scatter(j + 1))": "x * ((i * 2654435761) % 1024 + ((j + 1) * 2654435761) % 1024)",
    "scale(x, i)": "x * (i % 7)",
    "x * (i % 5 if n > 16777216 else j % 3)": None,
}
ROWWISE = {
    "sum(i * 3) % 1000": "(i * 3).sum(-1) % 1000",
    "x * (i - amin(i) + amax(j) - j > 3)": "x * (i - i.amin(-1, True) + j.amax(-1, True) - j > 3)",
    "x * ((column * 2654435761 + width // 2) % 1024)": None,
    "sum(x * x if column == i % width else 0)": "where(column == i % width, x * x, 0).sum(-1)",
    "softmax(x * (i - j)) * mean(i - j)": "(x * (i - j)).softmax(-1) * (i - j).to(x.dtype).mean(-1, True)",
}
ON_SIZES = [
    "n // 2",
    "-n // 2",
    "n % 3",
    "(n + 1) // 2 * 2 - n",
    "n ** 2 // 7",
    "min(n, 4)",
    "max(n // 3, 1, 2)",
    "abs(2 - n)",
    "n >> 1 | 1",
    "(n * 2654435761 * 2654435) % 5",
    "1 if n * 2 ** 56 + 1 > n * 2 ** 56 else 2",
    "(big + 1) % 4 + (big - 1) // 2 ** 60",
]
HELPERS = """
- name: scatter(Tensor i) -> Tensor
  roles: {i: index}
  forward: (i * 2654435761) % 1024
- name: scale(Tensor x, Tensor by) -> Tensor
  forward: x * (by % 7)
- name: passes_on(Tensor x, Tensor i) -> Tensor
  forward: x * scatter(i)
- name: pair(Tensor x, Tensor i, Tensor? j=None) -> (Tensor, Tensor)
  roles: {i: index, j: index}
  forward: [x * x * (i % 2), i + 1 if j is None else i + j]
- name: reads_result(Tensor x, Tensor i) -> (Tensor, Tensor)
  kind: rowwise
  roles: {i: index}
  forward: [x * (amax(i) % 2), amax(i)]
  x: grads[0] * (result1 % 2)
- name: divide(Tensor x, Tensor i, int n) -> Tensor
  roles: {i: index}
  forward: x * (7 // i) * (7 % n)
- name: number_first(Tensor x, int n) -> Tensor
  kind: composite
  forward: x * scatter(n) * 2 ** -x.ndim / 2 ** (n % 100)
- name: odd_count(Tensor x, int n) -> Tensor
  kind: reduction
  identity: 0
  combine: a + b
  finish: total * ((n + count) % 2)
  x: grad * ((n + count) % 2)
"""


def entries(prefix, formulas, signature, fields):
    return "".join(
        f'- name: {prefix}{number}{signature}\n  {fields}\n  forward: "{formula}"\n'
        for number, formula in enumerate(formulas)
    )


FUSED = "(Tensor x, Tensor i, Tensor j, int n, int k) -> Tensor"
OPS = (
    HELPERS
    + entries("pointwise", POINTWISE, FUSED, "roles: {i: index, j: index}")
    + entries("rowwise", ROWWISE, FUSED, "kind: rowwise\n  roles: {i: index, j: index}")
    + entries(
        "size",
        [f"narrow(x, 0, 0, ({each}) % 7) * ({each})" for each in ON_SIZES],
        "(Tensor x, int big) -> Tensor",
        "kind: composite\n  let: {n: x.size(0)}",
    )
)
FORMULAS = {f"pointwise{n}": ours if theirs is None else theirs for n, (ours, theirs) in enumerate(POINTWISE.items())}
FORMULAS |= {f"rowwise{n}": ours if theirs is None else theirs for n, (ours, theirs) in enumerate(ROWWISE.items())}
N, K = 2**24 + 1, 3


@pytest.fixture(scope="module")
def path(op_file):
    return op_file(OPS)


def inputs(shape=(3, 37)):
    """Neighbouring indices that neither float32 nor float64 can tell apart."""
    rng = np.random.default_rng(0)
    i = rng.choice([2**24, 2**53, -(2**40)], (shape[0], 1)) + rng.integers(-3, 4, shape)
    return rng.normal(size=shape), i, i + rng.integers(-2, 3, shape)


def reference(name, x, i, j):
    width = x.shape[-1]
    names = {"x": x, "i": i, "j": j, "n": N, "k": K, "width": width, "column": torch.arange(width), "max": max}
    # The whole numbers that meet a fraction take the dtype of x.
    torch.set_default_dtype(x.dtype)
    try:
        return eval(FORMULAS[name], dict(vars(torch)), names)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FORMULAS)
def test_values_dtypes_and_derivatives_are_pytorchs(library, ops, name, dtype):
    x, i, j = inputs()

    def ours(x):
        return getattr(ops, name)(x, library.tensor(i), library.tensor(j), N, K)

    def theirs(x):
        return reference(name, x, torch.tensor(i), torch.tensor(j))

    assert_same_as_pytorch(library, ours, theirs, [x], 2, dtype)
    found, expected = ours(library.tensor(x.astype(dtype))), theirs(torch.tensor(x.astype(dtype)))
    assert expected.is_floating_point() or found.tolist() == expected.tolist()


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("name", FORMULAS)
def test_the_op_by_op_form_is_exact_too(path, name):
    x, i, j = map(torch.tensor, inputs())
    op = getattr(gradsmith.load_torch_ops(path), name)
    found = torch.func.vmap(lambda *tensors: op(*tensors, N, K))(x.float(), i, j)
    torch.testing.assert_close(found, reference(name, x.float(), i, j))


LAYOUTS = {
    "transposed": lambda i: i.t().contiguous().t(),
    "strided": lambda i: i.repeat_interleave(2, 1)[:, ::2],
    "one a row": lambda i: i[:, :1],
    "one a column": lambda i: i[0],
    "one in all": lambda i: i[1, 1],
    "int32": lambda i: (i % 2**31).int(),
    "uint8": lambda i: (i % 256).byte(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(2, 3), (150, 301)])
def test_indices_in_any_layout(library, ops, layout, shape):
    x, i, _ = inputs(shape)
    indices = LAYOUTS[layout](library.tensor(i))
    whole = np.broadcast_to(indices.numpy().astype("int64"), shape)
    ours, after = ops.pair(library.tensor(x.astype("float32")), indices)
    assert (after.dtype, after.tolist()) == (library.int64, (whole + 1).tolist())
    assert (ours != 0).tolist() == (whole % 2 == 1).tolist()


def test_a_number_for_an_index_and_an_optional_index(library, ops):
    assert ops.pair(library.ones(1), 2**60 + 1, library.tensor([2]))[1].tolist() == [2**60 + 3]
    assert ops.number_first(library.ones(1), 2**24 * 100 + 65).tolist() == [
        (2**24 * 100 + 65) * 2654435761 % 1024 / 2**66
    ]


def test_indices_beside_narrow_integers_are_not_narrowed(library, ops):
    x, i = library.tensor([1, 2], dtype=library.int32), library.tensor([2**40 + 1, 2**40 + 2])
    assert ops.pointwise1(x, i, i, 0, 0).tolist() == (x * (i * 2654435761 % 1024)).tolist()


def test_an_input_that_is_passed_on_as_an_index_is_one(library, ops):
    i = library.tensor([2**24, 2**24 + 1])
    assert ops.passes_on(library.ones(2), i).tolist() == (i * 2654435761 % 1024).tolist()


@pytest.mark.parametrize("graph", [False, True])
def test_a_gradient_can_read_a_whole_result(library, ops, graph):
    x = library.ones(2, 2, requires_grad=True)
    values, largest = ops.reads_result(x, library.tensor([[0, 2**24], [2**24 + 1, 0]]))
    assert (largest.tolist(), largest.requires_grad) == ([2**24, 2**24 + 1], False)
    assert library.autograd.grad(values.sum(), x, create_graph=graph)[0].tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_a_zero_divisor_and_a_float_index_raise(library, ops, dtype):
    x, i = library.ones(2, dtype=getattr(library, dtype)), library.tensor([1, 0])
    for arguments in ((i, 2), (i + 1, 0)):
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            ops.divide(x, *arguments)
    with pytest.raises(RuntimeError, match="must hold int64"):
        ops.divide(x, library.ones(2), 2)


def test_a_divisor_is_tested_under_pytorchs_transforms(path):
    divide, x, i = gradsmith.load_torch_ops(path).divide, torch.ones(2, dtype=torch.bfloat16), torch.tensor([1, 0])
    assert divide(x.to("meta"), i.to("meta"), 2).is_meta
    for transformed in (
        torch.func.vmap(divide, (0, 0, None)),
        torch.compile(divide, fullgraph=True, backend="aot_eager"),
    ):
        assert transformed(x, i + 1, 2).tolist() == [3, 7]
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            transformed(x, i, 2)


@pytest.mark.parametrize("number", range(len(ON_SIZES)), ids=ON_SIZES)
def test_arithmetic_on_sizes_is_pythons(library, ops, number):
    expected = eval(ON_SIZES[number], {"n": 7, "big": 2**61})
    found = getattr(ops, f"size{number}")(library.ones(7, dtype=library.int64), 2**61)
    assert (found.dtype, found.tolist()) == (library.int64, [expected] * (expected % 7))


def test_a_reduction_keeps_its_count_whole(path):
    ops = gradsmith.load_ops(path)
    assert [ops.odd_count(gradsmith.ones(2), 2**24 + n).item() for n in (0, 1)] == [0, 2]


def test_sizes_may_be_symbols(path):
    halved = torch.compile(gradsmith.load_torch_ops(path).size0, fullgraph=True, backend="aot_eager", dynamic=True)
    assert [halved(torch.ones(n), 0).tolist() for n in (5, 7)] == [[2, 2], [3, 3, 3]]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x * ((i * 2654435761) % 1024),
        lambda x, i: (x * (i == 2**24), i + 1),
        lambda x, i: (i * 2654435761) % 1024 / 1024,
    ],
)
def test_fuse_keeps_integer_tensors_whole(library, function):
    x, i = library.ones(3), library.tensor([2**24, 2**24 + 1, 2**40 + 3])
    found, expected = gradsmith.fuse(function)(x, i), function(torch.ones(3), torch.tensor(i.tolist()))
    for ours, theirs in zip(*((r if isinstance(r, tuple) else (r,)) for r in (found, expected)), strict=True):
        assert (str(ours.dtype), ours.tolist()) == (str(theirs.dtype), theirs.tolist())
