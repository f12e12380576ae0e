"""Sparse tensors against PyTorch's, and their gradients against those of the dense tensors that they stand for."""

import copy
import io
import pickle
import warnings

import pytest
import torch
from agreement import assert_agree, assert_same_results

import gradsmith

LAYOUTS = ("sparse_coo", "sparse_csr", "sparse_csc")


def matrix(t, layout, shape=(4, 5)):
    return (t.randn(shape) * (t.rand(shape) > 0.6)).to_sparse(layout=getattr(t, layout))


def repeated(t):
    """Unsorted, with a place that comes twice."""
    return t.sparse_coo_tensor([[2, 0, 2, 1], [1, 3, 1, 0]], t.tensor([1.0, 2, -4, 8]), (4, 5))


def seen(value):
    return str(value.layout), value.to_dense()


ANY_LAYOUT = {
    "by dense": lambda t, s: s @ t.randn(5, 3),
    "dense by": lambda t, s: t.randn(3, 4) @ s,
    "addmm": lambda t, s: t.addmm(t.randn(4, 3), s, t.randn(5, 3), beta=2, alpha=3),
    "transposed": lambda t, s: s.t(),
    "scaled": lambda t, s: -s * 2.5,
    "plus dense": lambda t, s: t.randn(4, 5) + s,
    "pointwise": lambda t, s: s.abs().sqrt(),
    "converted": lambda t, s: s.float().clone().detach(),
    "total": lambda t, s: s.sum(),
    **{f"to {name}": lambda t, s, name=name: s.to_sparse(layout=getattr(t, name)) for name in LAYOUTS},
}
COO_ONLY = {
    "by sparse": lambda t, s: t.sparse.mm(s, matrix(t, "sparse_coo", (5, 3))),
    "by vector": lambda t, s: t.mv(s, t.randn(5)),
    "bmm": lambda t, s: t.bmm(t.stack([s, s * 2]), t.randn(2, 5, 3)),
    "minus sparse": lambda t, s: s - matrix(t, "sparse_coo"),
    "times sparse": lambda t, s: s * matrix(t, "sparse_coo"),
    "times dense": lambda t, s: s * t.randn(4, 1),
    "divided": lambda t, s: (s / 4).pow(2),
    "sum of rows": lambda t, s: t.sparse.sum(s, 1),
    "sum of both": lambda t, s: t.sparse.sum(s, (0, 1)),
    "kept sum": lambda t, s: s.sum(0, keepdim=True),
    "softmax": lambda t, s: t.sparse.softmax(s, 1),
    "log_softmax": lambda t, s: t.sparse.log_softmax(s, 0),
    "index_select": lambda t, s: s.index_select(0, t.tensor([2, 2, 0, 3])),
    "row": lambda t, s: s[2],
    "element": lambda t, s: s[2, 1],
    "cat": lambda t, s: t.cat([s, s], 1),
    "mask": lambda t, s: t.randn(4, 5).sparse_mask(s.coalesce()),
    "in place": lambda t, s: t.ones(4, 5).add_(s.clone().mul_(2), alpha=3),
    "linear": lambda t, s: t.nn.functional.linear(s, t.randn(2, 5), t.randn(2)),
    "hybrid": lambda t, s: t.sparse.sum(s.to_dense().to_sparse(1) * 2, 1),
    "zeros": lambda t, s: t.zeros_like(s),
}


@pytest.mark.parametrize(
    ("layout", "name"),
    [(layout, name) for layout in LAYOUTS for name in ANY_LAYOUT] + [("sparse_coo", name) for name in COO_ONLY],
)
def test_an_op_gives_pytorchs_layout_and_values(layout, name):
    operation = (ANY_LAYOUT | COO_ONLY)[name]

    def program(t):
        operands = [matrix(t, layout), *([repeated(t)] if layout == "sparse_coo" else [])]
        return [seen(operation(t, each)) for each in operands]

    assert_same_results(program, (1e-6, 1e-6))


@pytest.mark.parametrize("name", sorted((ANY_LAYOUT | COO_ONLY).keys() - {"converted", "in place", "mask", "zeros"}))
def test_gradients_reach_the_values(name):
    def of_values(values):
        gradsmith.manual_seed(0)
        sparse = gradsmith.sparse_coo_tensor(repeated(gradsmith)._indices(), values, (4, 5))
        return (ANY_LAYOUT | COO_ONLY)[name](gradsmith, sparse).to_dense()

    gradsmith.set_default_dtype(gradsmith.float64)
    try:
        values = repeated(gradsmith)._values().requires_grad_()
        assert gradsmith.autograd.gradcheck(of_values, values) and gradsmith.autograd.gradgradcheck(of_values, values)
    finally:
        gradsmith.set_default_dtype(gradsmith.float32)


@pytest.mark.parametrize("reduce", [None, "sum", "mean", "amax", "amin"])
def test_a_product_has_pytorchs_gradients_for_both_leaves(reduce):
    def program(t):
        sparse = (matrix(t, "sparse_csr") if reduce else repeated(t)).requires_grad_()
        dense = t.randn(5, 3, requires_grad=True)
        result = t.sparse.mm(sparse, dense, *filter(None, [reduce]))
        result.backward(t.randn(4, 3))
        return result, dense.grad, seen(sparse.grad)

    assert_same_results(program)


@pytest.mark.parametrize(
    "program",
    [
        lambda t: [(s := repeated(t).coalesce()).indices(), s.values(), s._nnz(), s.is_sparse, s.shape == (4, 5)],
        lambda t: [(s := repeated(t).to_sparse_csr()).crow_indices(), s.col_indices(), s.values(), s.is_sparse],
        lambda t: [(s := repeated(t).to_sparse_csc()).ccol_indices(), s.row_indices(), s.values(), str(s.device)],
        lambda t: t.sparse_csr_tensor(t.tensor([0, 1, 2]).int(), t.tensor([1, 0]).int(), [1.0, 2]).t().row_indices(),
        lambda t: [repr(repeated(t)), repr(repeated(t).double().to_sparse_csr()), repeated(t).type()],
        lambda t: repr(t.sparse_coo_tensor([[0], [1]], [1.0], requires_grad=True)),
        lambda t: t.sparse.spdiags(t.arange(8.0).view(2, 4), t.tensor([1, -2]), (3, 4)).to_dense(),
        lambda t: t.sparse.FloatTensor(t.tensor([[0], [1]]), t.ones(1), t.Size([2, 2])).to_dense(),
        lambda t: t.sparse.sampled_addmm(repeated(t).to_sparse_csr(), t.ones(4, 2), t.ones(2, 5), beta=2).to_dense(),
        lambda t: t.sparse_coo_tensor(size=(2, 3)) @ t.ones(3, 2),
        lambda t: repeated(t).long() @ t.ones(5, 2).long(),
        lambda t: t.eye(2).to_sparse(layout=t.sparse_csr, blocksize=None).to_dense(masked_grad=True),
        lambda t: repeated(t).unsqueeze(7),
        lambda t: repeated(t).data_ptr(),
        lambda t: repeated(t).indices(),
        lambda t: repeated(t).crow_indices(),
        lambda t: repeated(t) @ t.ones(4, 2),
        lambda t: repeated(t) + 1,
        lambda t: repeated(t).exp(),
        lambda t: repeated(t).tolist(),
        lambda t: t.sparse_coo_tensor([[0, 5]], [1.0, 2], (3,), check_invariants=True),
        lambda t: t.sparse_coo_tensor([[0, -1]], [1.0, 2], (3,), check_invariants=True),
        lambda t: t.sparse_csr_tensor([0, 2, 1], [0], [1.0], (2, 2), check_invariants=True),
    ],
)
def test_parts_and_refusals(program):
    assert_agree(program)


def test_a_huge_matrix_takes_only_its_entries_memory():
    huge = gradsmith.sparse_coo_tensor([[10**8 - 1] * 2, [3] * 2], [1.0, 2], (10**8, 10**8))
    assert (huge.t() * 2).coalesce().values().tolist() == [6]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_either_library_opens_the_others_checkpoint(layout):
    for writer, reader in ((torch, gradsmith), (gradsmith, torch)):
        with warnings.catch_warnings(action="ignore"):
            writer.save({"a": (stored := matrix(writer, layout))}, file := io.BytesIO())
            loaded = reader.load(io.BytesIO(file.getvalue()))["a"]
        assert (str(loaded.layout), loaded.to_dense().tolist()) == (str(stored.layout), stored.to_dense().tolist())


def test_a_module_copies_converts_and_loads_a_sparse_buffer():
    module = gradsmith.nn.Module()
    module.register_buffer("edges", repeated(gradsmith))
    wanted = module.edges.to_dense().tolist()
    for twin in (copy.deepcopy(module), pickle.loads(pickle.dumps(module)).double()):
        twin.edges.mul_(2)
        assert twin.edges.to_dense().tolist() != wanted == module.edges.to_dense().tolist()
        twin.load_state_dict(module.state_dict())
        assert twin.edges.to_dense().tolist() == wanted


def test_no_gradient_is_dropped_in_silence():
    class Product(gradsmith.autograd.Function):
        forward = staticmethod(lambda ctx, sparse: sparse.to_dense())
        backward = staticmethod(lambda ctx, grad: grad.to_sparse())

    with pytest.raises((NotImplementedError, RuntimeError), match="sparse|meta"):
        Product.apply(repeated(gradsmith).requires_grad_()).sum().backward()
    weight = gradsmith.nn.Parameter(repeated(gradsmith))
    weight.to_dense().sum().backward()
    assert weight.grad.values().tolist() == [1, 1, 1]
    with pytest.raises(NotImplementedError, match="sparse"):
        gradsmith.optim.Adam([weight]).step()


@pytest.mark.parametrize("is_coalesced", [True, False])
def test_autograd_takes_sparse_inputs_and_outputs(is_coalesced):
    def program(t):
        leaf = (repeated(t).coalesce() if is_coalesced else repeated(t)).requires_grad_()
        dense, weights = t.randn(5, 2, requires_grad=True), t.randn(4, requires_grad=True)
        found = t.autograd.grad(t.sparse.mm(leaf, dense).square().sum(), [dense, leaf], allow_unused=True)
        t.sparse.mm(leaf, dense).sum().backward(inputs=[leaf])
        built = t.sparse_coo_tensor(repeated(t)._indices(), weights, (4, 5))
        built.backward(matrix(t, "sparse_coo") + repeated(t))
        with t.no_grad():
            unrecorded = t.sparse_coo_tensor(repeated(t)._indices(), weights)
        flags = [dense.grad is None, built.is_leaf, unrecorded.requires_grad]
        return [found[0], found[1].to_dense(), leaf.grad.to_dense(), weights.grad, flags]

    assert_same_results(program)


@pytest.mark.parametrize("change", [lambda grad: grad.zero_(), lambda grad: grad.mul_(3), lambda grad: grad.div_(4)])
def test_a_change_to_a_sparse_gradient_lasts(change):
    def program(t):
        leaf, dense = repeated(t).requires_grad_(), t.randn(5, 2)
        t.sparse.mm(leaf, dense).sum().backward()
        change(leaf.grad)
        t.sparse.mm(leaf, dense).sum().backward()
        return leaf.grad.to_dense()

    assert_same_results(program)


def test_views_see_changes_in_place_and_clones_do_not():
    def program(t):
        listed, rows = repeated(t).coalesce(), repeated(t).to_sparse_csr()
        values, columns, twin = listed.values(), rows.t(), listed.clone()
        listed.div_(2).neg_()
        rows.mul_(3)
        twin._indices()[1] = 4
        return values, columns.to_dense(), listed.to_dense(), t.randn(4, 5).sparse_mask(repeated(t)).to_dense()

    assert_same_results(program)


def test_a_sparse_parameter_converts_loads_and_takes_a_step_by_hand():
    def program(t):
        module = t.nn.Module()
        module.weight = t.nn.Parameter(repeated(t).coalesce())
        module.load_state_dict({"weight": repeated(t).coalesce() * 2})
        t.sparse.mm(module.weight, t.randn(5, 2)).sum().backward()
        module.weight.data -= module.weight.grad
        module.float()
        t.testing.assert_close(module.weight, module.weight.clone())
        return module.weight.to_dense(), module.weight.grad.to_dense(), str(module.weight.dtype)

    assert_same_results(program)


def test_a_product_under_autocast_takes_both_precisions():
    def program(t):
        with t.autocast("cpu"):
            return repeated(t) @ t.ones(5, 2, dtype=t.bfloat16)

    assert_agree(program)
