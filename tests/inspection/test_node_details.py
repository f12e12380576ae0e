import pydoc
from pathlib import Path

import pytest

import gradsmith


def test_a_node_shows_its_formulas_saved_values_and_source():
    x = gradsmith.ones(2, requires_grad=True)
    node = (2 * x).grad_fn
    assert node.formula == {"self": "grad * other", "other": "grad * self"}
    assert {name: value.item() for name, value in node.saved.items()} == {"other": 2}
    assert "GsOp gs_op_mul" in node.source
    assert "grad * other" in pydoc.render_doc(type(node))
    declarations = Path(node.file).read_text().splitlines()
    assert declarations[node.line - 1].startswith("- name: mul(")


def test_saved_raises_once_the_values_are_freed():
    y = gradsmith.ones(1, requires_grad=True).exp()
    y.backward()
    with pytest.raises(RuntimeError, match="freed its saved 'result'"):
        y.grad_fn.saved


def test_an_accumulator_has_no_entry():
    node = gradsmith.ones(1, requires_grad=True).exp().grad_fn.next_functions[0][0]
    assert (node.formula, node.saved, node.source, node.file, node.line) == ({}, {}, None, None, None)


def test_a_functions_node_points_at_its_python():
    class Twice(gradsmith.autograd.Function):
        @staticmethod
        def forward(ctx, number, x):
            ctx.save_for_backward(x)
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return None, grad * 2

    x = gradsmith.ones(1, requires_grad=True)
    node = Twice.apply(0, x).grad_fn
    assert (node.formula, node.file) == ({"input 1": "Twice.backward"}, __file__)
    assert node.saved["tensor 0"] is x
    assert "return None, grad * 2" in node.source
