"""The layers give on the card what they give on the CPU."""

import pytest
from agreement import difference
from layer_cases import LARGE, SMALL, results_and_gradients

import gradsmith

CASES = SMALL | {name: LARGE[name] for name in ("attention_causal", "attention_long", "attention_padded", "multi_head")}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_cpu(name):
    ours = results_and_gradients(gradsmith, CASES[name], device="cuda")
    assert all(result.is_cuda for result in ours)
    assert difference(ours, results_and_gradients(gradsmith, CASES[name])) is None


def test_dropout_keeps_its_share_and_its_gradient_uses_the_same_mask():
    x = gradsmith.ones(4000, device="cuda", requires_grad=True)
    result = gradsmith.nn.functional.dropout(x, 0.25)
    result.sum().backward()
    assert gradsmith.equal(x.grad, result)
    assert (result != 0).float().mean().item() == pytest.approx(0.75, abs=0.04)


def test_a_negative_index_is_no_row_of_an_embedding():
    with pytest.raises(IndexError, match="index -1 is out of bounds"):
        gradsmith.nn.functional.embedding(gradsmith.tensor([-1]).cuda(), gradsmith.ones(3, 2).cuda()).cpu()
