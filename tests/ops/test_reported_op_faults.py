"""Faults in values and layouts that users have reported of other libraries."""

import numpy as np
import pytest
from reported import assert_values, data, submodule

import gradsmith as torch
import gradsmith.nn.functional as F
from gradsmith import nn

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(("value", "width", "eps"), [(3.3, 768, 1e-12), (1234.567, 768, 1e-5), (100.1, 4096, 1e-5)])
def test_layer_norm_of_a_constant_row_is_zero(value, width, eps):
    """A row of equal numbers has no deviation from its mean, however long it is."""
    assert_values(F.layer_norm(torch.full((2, width), value), (width,), eps=eps), 0, atol=1e-3)


@pytest.mark.parametrize(
    "backward",
    [
        pytest.param(lambda grad, keep: grad.mul_(keep), id="multiplied in place"),
        pytest.param(lambda grad, keep: grad.index_put_((~keep,), torch.tensor(0.0)), id="assigned to"),
        pytest.param(lambda grad, keep: (grad.view(-1) * keep.view(-1)).view_as(grad), id="viewed flat"),
    ],
)
def test_the_gradient_that_a_mean_hands_to_a_custom_backward_is_dense(backward):
    """A straight-through backward that writes to or flattens its incoming gradient works below a mean."""

    class Sign(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.keep = x.abs() <= 1
            return x.sign()

        @staticmethod
        def backward(ctx, grad):
            return backward(grad, ctx.keep)

    x = torch.tensor([[0.5, 2.0], [-3.0, -0.5]], requires_grad=True)
    Sign.apply(x).mean(1).backward(torch.tensor([2.0, 4.0]))
    assert_values(x.grad, [[1, 0], [0, 2]])


@pytest.mark.parametrize(("name", "strides"), [("sum", (1, 0)), ("mean", (3, 1))])
def test_grad_is_expanded_only_where_pytorchs_is(name, strides):
    x = torch.ones(2, 3, requires_grad=True)
    assert torch.autograd.grad(getattr(x, name)(1), x, torch.ones(2))[0].stride() == strides


CONTIGUOUS_IN_PYTORCH = {
    "masked_fill": lambda x: x.masked_fill(x > 0, 0),
    "batch_norm in training": lambda x: nn.BatchNorm1d(4)(x),
    "batch_norm in evaluation": lambda x: nn.BatchNorm1d(4).eval()(x),
    "group_norm": lambda x: F.group_norm(x, 2),
    "interpolate to the same size": lambda x: F.interpolate(x, size=20),
}


@pytest.mark.parametrize("name", CONTIGUOUS_IN_PYTORCH)
def test_results_that_pytorch_makes_contiguous_can_be_viewed(name):
    """Given a transposed input, these ops return a result that view can flatten."""
    x = data(2, 20, 4).transpose(1, 2)
    result = CONTIGUOUS_IN_PYTORCH[name](x)
    assert_values(result.view(-1), CONTIGUOUS_IN_PYTORCH[name](x.contiguous()).detach().numpy().ravel())


def test_batch_first_attention_at_inference_can_be_viewed():
    """In evaluation and without gradients, self-attention's output can be flattened with view."""
    attention, x = nn.MultiheadAttention(4, 2, batch_first=True).eval(), data(2, 3, 4)
    with torch.no_grad():
        assert attention(x, x, x)[0].view(2, -1).shape == (2, 12)


def test_a_normal_can_be_squashed_by_tanh():
    """The policy distribution of soft actor-critic has the density that the change of variables gives."""
    distributions = submodule("distributions")
    squashed = distributions.TransformedDistribution(distributions.Normal(0.0, 1.0), [distributions.TanhTransform()])
    expected = -(np.arctanh(0.5) ** 2) / 2 - np.log(2 * np.pi) / 2 - np.log(1 - 0.5**2)
    assert_values(squashed.log_prob(torch.tensor(0.5)), expected)


def test_a_16_bit_volume_with_its_channels_last_is_convolved_in_order():
    volumes, weight = torch.randint(-3, 4, (2, 3, 4, 5, 2)).movedim(-1, 1), torch.randint(-3, 4, (3, 2, 2, 2, 2))
    assert torch.equal(F.conv3d(volumes.half(), weight.half()).long(), F.conv3d(volumes, weight))
