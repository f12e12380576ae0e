"""The arguments on which ops are checked."""

import numpy
import pytest

from gradsmith.compiler.errors import CompileError
from gradsmith.compiler.samples import Constant, Dense, samples_of
from gradsmith.compiler.semantics.library import Library, load_library


def samples(entry):
    (op,) = Library(entry.encode(), "ops.yaml").analyse().ops.values()
    return samples_of(op, numpy.random.default_rng(0))


def test_every_built_in_op_has_samples_that_name_all_its_parameters():
    for op in load_library(None).ops.values():
        made = samples_of(op, numpy.random.default_rng(0))
        assert made
        assert all(list(sample) == [p.name for p in op.signature.parameters] for sample in made)


def test_a_signature_gives_broadcasts_absent_inputs_and_each_choice():
    made = samples("""
- name: f(Tensor x, Tensor? y, float scale=1.0, bool flip=False, str mode="a") -> Tensor
  choices: {mode: [a, b]}
  domain: {x: [3, 4], scale: [5, 6]}
  forward: x * scale if y is None or flip or mode == "b" else x * y
""")
    assert all(((sample["x"] >= 3) & (sample["x"] <= 4)).all() for sample in made)
    assert any(sample["x"].ndim == 0 for sample in made)
    assert any(sample["y"] is None for sample in made)
    assert any(sample["y"] is not None and sample["y"].shape != sample["x"].shape for sample in made)
    assert {sample["mode"] for sample in made} == {"a", "b"}
    assert {sample["flip"] for sample in made} == {False, True}
    assert {int(sample["scale"]) for sample in made} == {1, 5}


def test_a_rowwise_op_gets_a_shared_weight_and_one_value_a_row():
    made = samples("- {name: 'f(Tensor x, Tensor w) -> Tensor', kind: rowwise, forward: x * w / sum(x)}")
    assert {((3, 5), (5,)), ((3, 5), (3, 1))} <= {(sample["x"].shape, sample["w"].shape) for sample in made}


def test_written_samples_keep_their_markers():
    (sample,) = samples("""
- name: f(Tensor a, Tensor b, Tensor c, int n=4) -> Tensor
  forward: a + b + c + n
  samples: [{a: {dense: [2]}, b: {constant: []}, c: {indices: [2]}}]
""")
    assert isinstance(sample["a"], Dense)
    assert isinstance(sample["b"], Constant)
    assert (sample["c"].dtype, sample["n"]) == (numpy.int64, 4)


@pytest.mark.parametrize(
    "sample",
    [
        "{n: 1}",
        "{x: 3}",
        "{x: null}",
        "{x: [-1]}",
        "{x: [1.5]}",
        "{x: {sparse: [2]}}",
        "{x: [99999, 99999]}",
        "{x: [2], n: 0.5}",
        "{x: [2], n: [1]}",
    ],
)
def test_a_malformed_sample_is_reported_at_its_line(sample):
    with pytest.raises(CompileError, match=r"ops.yaml:3:\d+: in a sample of 'f'"):
        samples(f"- name: f(Tensor x, int n=1) -> Tensor\n  forward: x * n\n  samples: [{sample}]")
