"""A composite can index tensors and call every public function, and gets PyTorch's answer under both loaders."""

import inspect
import json
import re
import warnings

import numpy as np
import pytest
import torch
from derivative_ladder import assert_same_as_pytorch
from public_calls import FORMULAS, LETS, SHAPES

import gradsmith
from gradsmith.compiler.semantics.elaboration import functions

pytestmark = pytest.mark.xdist_group("public functions")

F = torch.nn.functional
AT_THE_TOP = {*gradsmith._functions.__all__, *gradsmith._ops.__all__}
SCOPE = dict(vars(torch))
for ours, theirs in (
    (gradsmith.special, torch.special),
    (gradsmith.linalg, torch.linalg),
    (gradsmith.nn.functional, F),
):
    SCOPE |= {name: getattr(theirs, name) for name in ours.__all__ if name not in AT_THE_TOP}
OTHERS = """
- name: padded(Tensor x, int[] sizes, str mode, Tensor? bias=None) -> Tensor
  kind: composite
  forward: conv1d(pad(x, sizes, mode), x[:1].expand(2, -1, -1), bias)
- name: contract(Tensor x, Tensor y, str equation) -> Tensor
  kind: composite
  forward: einsum(equation, x, y)
  x: einsum("ik,jk->ij", grad, y) if equation == "ij,jk->ik" else einsum(equation, grad, y)
  y: non_differentiable
- name: middle(Tensor x) -> (Tensor values, Tensor indices)
  kind: composite
  forward: median(x, -1)
- name: forgot_to_pick(Tensor x) -> Tensor
  kind: composite
  forward: median(x, -1) + 1
- name: rotate_half(Tensor x) -> Tensor
  kind: composite
  let:
    half: x.size(-1) // 2
  forward: cat([-x[..., half:], flip(x[..., :half], -1)], -1)
- name: roll(Tensor x) -> Tensor
  kind: composite
  forward: roll(x, 1) + 1
- name: shadowed(Tensor F) -> Tensor
  kind: composite
  forward: F.roll()
"""


def names_in(formula):
    words = set(re.findall(r"(?<![\w.'])\w+(?![\w=(])", formula))
    lets = {name: LETS[name] for name in LETS if name in words}
    words |= {word for text in lets.values() for word in re.findall(r"\w+", text)}
    return [name for name in SHAPES if name in words] or ["v"], lets


def entry(number, formula):
    inputs, lets = names_in(formula)
    signature = ", ".join(f"Tensor {name}" for name in inputs)
    fields = {"name": f"f{number}({signature}) -> Tensor", "kind": "composite", "let": lets, "forward": formula}
    return f"- {json.dumps(fields)}\n"


@pytest.fixture(scope="module")
def path(op_file):
    return op_file("".join(entry(*each) for each in enumerate(FORMULAS)) + OTHERS)


def seeded(library, function):
    def call(*args):
        library.manual_seed(3)
        return function(*args)

    return call


@pytest.mark.parametrize("number", range(len(FORMULAS)), ids=FORMULAS)
def test_values_and_gradients_are_pytorchs(library, ops, number):
    inputs, lets = names_in(FORMULAS[number])

    def reference(*tensors):
        names = dict(zip(inputs, tensors, strict=True), F=F)
        names |= {name: eval(text, SCOPE, names) for name, text in lets.items()}
        return eval(FORMULAS[number], SCOPE, names)

    rng = np.random.default_rng(number)
    arrays = [rng.normal(size=SHAPES[name]) for name in inputs]
    with warnings.catch_warnings(action="ignore"):
        assert_same_as_pytorch(
            library, seeded(library, getattr(ops, f"f{number}")), seeded(torch, reference), arrays, 1
        )


def test_every_public_function_has_a_formula():
    called = {
        (functions.PREFIXES[prefix], name) if prefix else (found.home, name)
        for prefix, name in re.findall(r"(?:\b(F|linalg|special)\.)?(\w+)\(", " ".join(FORMULAS))
        if (found := functions.find(name, as_method=False))
    }
    reached = {functions.functions_in(home)[name].implementation for home, name in called}
    public = [each for home in ("", *functions.PREFIXES.values()) for each in functions.functions_in(home).values()]
    pure = [each for each in public if inspect.isfunction(each.implementation) and not each.name.endswith("_")]
    assert len(pure) > 200 and [each.name for each in pure if each.implementation not in reached] == []


@pytest.mark.parametrize("mode", ["constant", "circular"])
def test_an_entrys_own_arguments_reach_a_function(library, ops, mode):
    assert_same_as_pytorch(
        library,
        lambda x: ops.padded(x, [1, 2], mode),
        lambda x: F.conv1d(F.pad(x, [1, 2], mode), x[:1].expand(2, -1, -1)),
        [np.random.default_rng(0).normal(size=(2, 3, 4))],
    )


def test_a_written_gradient_can_call_one_with_a_text_that_has_since_gone(library, ops):
    x, y = library.ones(2, 3, requires_grad=True), library.arange(6.0).view(2, 3)
    result = ops.contract(x, y, ",".join(["ij", "ij->ij"]))
    assert library.autograd.grad(result.sum(), x)[0].tolist() == y.tolist()


def test_several_results_are_given_or_picked(library, ops):
    x = library.tensor([[3.0, 1, 2]])
    assert [each.tolist() for each in ops.middle(x)] == [[2], [2]]
    with pytest.raises(TypeError, match="one tensor from 'median'.*pick one"):
        ops.forgot_to_pick(x)


def test_a_files_own_names_come_first(library, ops):
    assert ops.shadowed(library.tensor([1, 2, 3])).tolist() == [4, 2, 3]


def test_forward_mode_passes_through(library, ops):
    x = library.arange(4.0)
    assert library.func.jvp(ops.rotate_half, (x * x,), (x,))[1].tolist() == [-2, -3, 1, 0]


def test_torch_compile_takes_indexing_whole(path):
    rotate = gradsmith.load_torch_ops(path).rotate_half
    compiled = torch.compile(lambda x: rotate(x), fullgraph=True, backend="aot_eager", dynamic=True)
    assert [compiled(torch.arange(n)).tolist() for n in (4, 5)] == [[-2, -3, 1, 0], [-2, -3, -4, 1, 0]]
