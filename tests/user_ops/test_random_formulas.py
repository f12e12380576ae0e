"""Random formulas have PyTorch's values, and its derivatives up to the third."""

import os
import random

import numpy as np
import pytest
import torch
from derivative_ladder import assert_same_as_pytorch

import gradsmith

SEED = int(os.environ.get("FORMULA_SEED", "0"))
COUNT = 20

# Each is safe for any real arguments, or is guarded by its own condition.
UNARY = [
    *(f"{name}({{}})" for name in ("sin", "cos", "tanh", "sigmoid", "atan", "erf", "asinh", "softplus", "abs", "relu")),
    *("-{}", "{} ** 2", "{} ** 3", "exp(sin({}))", "expm1(tanh({}))", "log1p({} ** 2)", "rsqrt({} ** 2 + 1)"),
    *("sqrt({} ** 2 + 0.5)", "tan(tanh({}))", "asin(tanh({}) / 2)", "acos(sin({}) / 2)", "atanh(sin({}) / 2)"),
    *(
        "acosh({} ** 2 + 2)",
        "sinh(sin({}))",
        "cosh(cos({}))",
        "exp2(sin({}))",
        "log2({} ** 2 + 1)",
        "log10(abs({}) + 1)",
    ),
    *(
        "clamp({}, -0.5, 0.7)",
        "{0} * detach({0})",
        "{0} - floor({0} + 0.123)",
        "{} * s",
        "({} ** 2 + 1) ** s",
        "gelu({})",
    ),
    *("CHOOSE({0} > 0.2, log(SAFE({0} > 0.2, {0})), {0})", "CHOOSE({0} < -0.1, sqrt(SAFE({0} < -0.1, -{0})), 1.5)"),
]
BINARY = [
    *(
        "{} + {}",
        "{} - {}",
        "{} * {}",
        "{} * {}",
        "{} / ({} ** 2 + 1)",
        "atan2({}, {} ** 2 + 1)",
        "hypot({}, abs({}) + 1)",
    ),
    *(
        "maximum({}, {} + 0.01)",
        "minimum({}, {} + 0.01)",
        "({} ** 2 + 1) ** tanh({})",
        "CHOOSE({0} > {1} + 0.01, {0} ** 2, {1})",
    ),
    *("CHOOSE(({0} > 0.1) & ({1} < 0.3), {0} * {1}, sin({1}))", "({0} > 0.1) * {1}"),
]
REDUCTIONS = ["sum({})", "mean({})", "amax({})", "amin({})", "logsumexp({})", "softmax({}, -1)"]


def random_steps(rng, rowwise):
    names, steps = ["x", "y", "z"], {}
    for index in range(rng.randint(3, 8)):
        patterns = rng.choice([UNARY, BINARY, BINARY, *([REDUCTIONS] * 2 * rowwise)])
        operands = [rng.choice(names[-3:]), rng.choice(names)]
        steps[f"v{index}"] = rng.choice(patterns).format(*operands)
        names.append(f"v{index}")
    return steps


def in_op_file(formula):
    """gradsmith gets the bare conditional, with nothing to protect the branch that is not taken."""
    formula = formula.replace("CHOOSE", "where")
    while "SAFE(" in formula:
        start = formula.index("SAFE(")
        formula = formula[:start] + "(" + formula[formula.index(", ", start) + 2 :]
    return formula


def in_pytorch(steps, results, rowwise):
    def reference(x, y, z):
        x, y, z = torch.broadcast_tensors(x, y, z)
        names = {name: getattr(torch, name) for name in dir(torch) if not name.startswith("_")}
        names |= {"softplus": torch.nn.functional.softplus, "gelu": torch.nn.functional.gelu, "CHOOSE": torch.where}
        names |= {"SAFE": lambda condition, value: torch.where(condition, value, 1.0), "x": x, "y": y, "z": z, "s": 1.5}
        for name in ("sum", "mean", "amax", "amin", "logsumexp"):
            names[name] = lambda value, name=name: getattr(torch, name)(value.expand_as(x), -1, keepdim=True)
        names["softmax"] = lambda value, dim: value.expand_as(x).softmax(dim)
        for name, formula in steps.items():
            names[name] = eval(formula, names)
        return tuple(names[name].squeeze(-1) if rowwise else names[name] for name in results)

    return reference


@pytest.fixture(scope="module", params=["pointwise", "rowwise"])
def formulas(request, op_file):
    rng, rowwise = random.Random(f"{request.param} {SEED}"), request.param == "rowwise"
    text, references = "", {}
    for index in range(COUNT):
        steps = random_steps(rng, rowwise)
        results = list(steps)[-rng.choice([1, 1, 2]) :]
        entry = (
            f"- name: f{index}(Tensor x, Tensor y, Tensor z, float s=1.5) -> ({', '.join(['Tensor'] * len(results))})\n"
        )
        entry += f"  kind: {request.param}\n  let:\n" + "".join(f"    {k}: {in_op_file(v)}\n" for k, v in steps.items())
        entry += f"  forward: [{', '.join(results)}]\n"
        text += entry
        references[f"f{index}"] = in_pytorch(steps, results, rowwise), entry
    return op_file(text), references


@pytest.mark.xdist_group("random formulas")
@pytest.mark.parametrize("library", [gradsmith, torch], ids=["load_ops", "load_torch_ops"])
def test_values_and_derivatives_up_to_the_third_are_pytorchs(formulas, library):
    path, references = formulas
    ops = (gradsmith.load_ops if library is gradsmith else gradsmith.load_torch_ops)(path)
    rng = np.random.default_rng(SEED)
    layouts = [((3, 19), (3, 19), (3, 19)), ((2, 9, 5), (5,), (9, 1)), ((4, 1), (3, 1, 33), ())]
    for index, (name, (reference, entry)) in enumerate(references.items()):
        arrays = [rng.normal(size=shape) for shape in layouts[index % len(layouts)]]
        assert_same_as_pytorch(library, getattr(ops, name), reference, arrays, note=f"of\n{entry}")
