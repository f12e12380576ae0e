"""The examples, and users' ops, on the card."""

import re

import pytest
import variations
from agreement import TOLERANCES, difference
from gradient_calls import upstream_for
from on_device import CUDA
from op_table import arguments_for, differentiable_inputs, flattened, over, samples
from test_examples import EXAMPLES, run_example

import gradsmith
from gradsmith.compiler.semantics.library import load_library


def test_xor_learns_the_truth_table(tmp_path):
    output = run_example("xor.py", "--device", "cuda", folder=tmp_path).stdout
    assert re.findall(r"\d xor \d = \d", output) == ["0 xor 0 = 0", "0 xor 1 = 1", "1 xor 0 = 1", "1 xor 1 = 0"]


def test_digits_learns_as_on_the_cpu(tmp_path):
    outputs = [
        run_example("digits.py", "--epochs", "2", "--device", device, folder=tmp_path).stdout
        for device in ("cuda", "cpu")
    ]
    ours, expected = (float(re.search(r"held-out accuracy: ([\d.]+)%", output)[1]) for output in outputs)
    assert ours > 85 and ours == pytest.approx(expected, abs=0.5)


@pytest.mark.xdist_group("example ops")
@over(list(load_library(str(EXAMPLES / "ops.yaml")).ops.values()))
def test_an_example_op_agrees_with_the_cpu(op):
    function = getattr(gradsmith.load_ops(EXAMPLES / "ops.yaml"), op.name)

    def results_and_gradients(library, sample):
        arguments = arguments_for(library, op, sample)
        inputs = [x.requires_grad_() for x in differentiable_inputs(op, sample, arguments)]
        results = flattened([function(**arguments)])
        return [*results, *gradsmith.autograd.grad(results, inputs, upstream_for(library, results, 0))]

    wide = variations.resized(op, samples(op)[0], {5: 1500})
    for sample in [*variations.floats(op), wide]:
        ours, expected = results_and_gradients(CUDA, sample), results_and_gradients(gradsmith, sample)
        assert all(result.is_cuda for result in ours)
        assert difference(ours, expected, TOLERANCES[ours[0].dtype._name]) is None


def test_a_fused_function_runs_on_the_card():
    function = gradsmith.fuse(lambda x, y: (x * y).softmax(-1) * x.sigmoid())
    x, y = (gradsmith.randn(3, 4, dtype=gradsmith.float64, device="cuda", requires_grad=True) for _ in range(2))
    assert difference(function(x, y), (x * y).softmax(-1) * x.sigmoid()) is None
    assert gradsmith.autograd.gradcheck(function, (x, y))
