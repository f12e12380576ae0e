"""The card's kernels for attention, batch norm, pooling, recurrent layers and optimizers, on awkward sizes."""

import pytest
from agreement import difference
from beside_the_cpu import assert_agrees, drawn

import gradsmith as torch
import gradsmith.nn.functional as F
from gradsmith import nn

attention = F.scaled_dot_product_attention
# heads, key heads, queries, keys, key width, value width. A tile has 64 queries, keys and features.
SIZES = [(4, 2, 5, 7, 3, 2), (1, 1, 70, 131, 5, 4), (1, 1, 130, 65, 2, 3), (1, 1, 3, 6, 67, 9), (2, 1, 1, 5, 9, 70)]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_attention(sizes, causal):
    heads, key_heads, queries, keys, width, value_width = sizes
    query = drawn(1, queries, heads, width).transpose(1, 2)
    key, value = drawn(1, key_heads, width, keys).mT, drawn(1, key_heads, keys, value_width + 1)[..., 1:]
    assert_agrees(lambda *given: attention(*given, is_causal=causal, enable_gqa=True), query, 3 * key, value)


def test_attention_under_a_mask_that_hides_whole_tiles_and_whole_rows():
    allowed = drawn(2, 1, 4, 70) > 0
    allowed[:, :, 0], allowed[:, :, 1, :64] = False, False
    assert_agrees(attention, drawn(2, 2, 4, 3), drawn(2, 2, 70, 3), drawn(2, 2, 70, 2), allowed)
    assert_agrees(attention, drawn(2, 2, 4, 3), drawn(2, 2, 5, 3), drawn(2, 2, 5, 2), drawn(2, 1, 5), order=2)


@pytest.mark.parametrize("causal", [False, True])
def test_attentions_dropout_has_one_mask_in_the_result_and_in_every_gradient(causal):
    inputs = [drawn(1, heads, length, 3).cuda().requires_grad_() for heads, length in ((2, 66), (1, 67), (1, 67))]
    upstream = drawn(1, 2, 66, 3).cuda()

    def dropped(value, seed=1):
        torch.manual_seed(seed)
        return attention(*inputs[:2], value, dropout_p=0.25, is_causal=causal, enable_gqa=True)

    identity = torch.eye(67, dtype=torch.float64, device="cuda")[None, None]
    kept = dropped(identity) != 0
    weights = attention(*inputs[:2], identity, is_causal=causal, enable_gqa=True)
    assert (kept.sum() / (weights != 0).sum()).item() == pytest.approx(0.75, abs=0.03)
    assert not torch.equal(kept[0, 0], kept[0, 1]) and not torch.equal(kept, dropped(identity, 2) != 0)
    weights = torch._ops._attention_weights(*inputs[:2], None, causal, 3**-0.5)
    expected = (weights * kept / 0.75) @ inputs[2]
    expected = [expected, *torch.autograd.grad(expected, inputs, upstream)]
    for create_graph in (False, True):
        ours = dropped(inputs[2])
        ours = [ours, *torch.autograd.grad(ours, inputs, upstream, create_graph=create_graph)]
        assert difference(ours, expected) is None


def test_attention_that_drops_everything_gives_zeros():
    x = drawn(1, 1, 3, 2).cuda().requires_grad_()
    result = attention(x, x, x, dropout_p=1)
    assert not result.any() and not torch.autograd.grad(result.sum(), x)[0].any()


@pytest.mark.parametrize("shape", [(7, 3), (20, 2, 3), (2, 3, 5, 7), (1, 2, 300), (300, 2, 1, 2)], ids=str)
def test_batch_norm(shape):
    def normalise(x, *affine):
        mean, variance = torch.zeros_like(x[0].flatten()[: shape[1]]), x.new_ones(shape[1])
        return F.batch_norm(x, mean, variance, *affine, training=True), mean, variance

    x = drawn(*shape) + 100
    assert_agrees(normalise, x, drawn(shape[1]), -drawn(shape[1]), order=2)
    assert_agrees(normalise, x.movedim(1, -1).contiguous().movedim(-1, 1))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16], ids=str)
def test_max_pooling_takes_the_first_of_equal_elements_and_any_nan(dtype):
    x = drawn(2, 3, 9, 8).round().to(dtype)
    x[0, 1, 2:4, 3] = torch.nan
    assert_agrees(lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True), x, order=0)
    assert_agrees(lambda x: F.max_pool2d(x, 2), x)
    assert_agrees(lambda x: F.max_pool3d(x, (2, 3, 2), (1, 2, 3), 1, (1, 2, 1), return_indices=True), x, order=0)
    assert_agrees(lambda x: F.adaptive_max_pool3d(x, (2, 4, 5), return_indices=True), x, order=0)
    assert_agrees(torch.vmap(lambda x: F.max_pool2d(x, (2, 3))), x, order=0)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_layers(kind):
    layer = kind(3, 5, bidirectional=True).double()
    names = [name for name, _ in layer.named_parameters()]

    def run(x, *parameters):
        outputs, state = torch.func.functional_call(layer, dict(zip(names, parameters, strict=True)), (x,))
        return outputs, *(state if kind is nn.LSTM else [state])

    assert_agrees(run, drawn(9, 2, 3), *(each.detach() for each in layer.parameters()))


@pytest.mark.parametrize("make", [lambda p: torch.optim.SGD(p, 0.1, 0.9), torch.optim.AdamW], ids=["SGD", "AdamW"])
def test_an_optimizer_bundles_only_the_updates_that_can_go_together(make):
    """There are more than a bundle holds, and some share memory, have gaps, are empty, or are of another dtype."""

    def train(device):
        flat = drawn(9000, dtype=torch.float32).to(device)
        tensors = [flat[1:8500], flat[8400:8600], flat[8600:8700:2], flat[:0], flat[8999], flat[:7].double()]
        tensors += [flat[:9].bfloat16(), *(flat[:3].clone() for _ in range(500))]
        optimizer = make([{"params": tensors[:-2]}, {"params": tensors[-2:], "lr": 0.5}])
        for step in range(3):
            for at, tensor in enumerate(tensors):
                tensor.grad = None if at == 9 + step else torch.full_like(tensor, at % 5 - step)
            optimizer.step()
        return [flat, *tensors[5:7], torch.cat(tensors[7:])]

    assert difference(train("cuda"), train("cpu")) is None
