"""Layers with weights, state or masks: from the same seed, everything about them is PyTorch's."""

import copy
import io
import math

import op_db_layouts as layouts
import pytest
import torch
from agreement import assert_agree, assert_same_results, difference, is_tensor

import gradsmith
from gradsmith._tree import leaves

SIGNAL, IMAGE, VOLUME = (3, 4, 9), (3, 4, 7, 6), (2, 4, 4, 5, 4)
LAYERS = [
    ("Conv1d(4, 6, 3, 2, 1)", SIGNAL),
    ("Conv1d(4, 2, 4, padding='same', padding_mode='circular', bias=False)", SIGNAL[1:]),
    ("Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), 2)", IMAGE),
    ("Conv2d(4, 4, 3, padding='same', groups=4)", IMAGE),
    ("Conv2d(4, 3, 3, padding=(1, 2), padding_mode='reflect')", IMAGE),
    ("Conv3d(4, 3, 2, padding='valid')", VOLUME),
    ("ConvTranspose1d(4, 2, 3, 2, 1, 1)", SIGNAL),
    ("ConvTranspose2d(4, 6, 4, 2, 1, groups=2, bias=False, dilation=2)", IMAGE),
    ("ConvTranspose3d(4, 2, 2, 2)", VOLUME),
    *(
        (f"{name}{dims}d{settings}", shape)
        for dims, shape in enumerate((SIGNAL, IMAGE, VOLUME), 1)
        for name, settings in [
            ("MaxPool", "(2)"),
            ("MaxPool", "(3, 2, 1, 1, True, True)"),
            ("AvgPool", "(2)"),
            ("AvgPool", "(3, 2, 1, True, False)"),
            ("AdaptiveAvgPool", "(3)"),
            ("LPPool", "(2, 2)"),
            ("AdaptiveMaxPool", "(2)"),
            ("BatchNorm", "(4)"),
            ("InstanceNorm", "(4)"),
            ("Dropout", "(0.3)"),
            ("ZeroPad", "(1)"),
            ("ConstantPad", "(2, 1.5)"),
            ("ReflectionPad", "(2)"),
            ("ReplicationPad", "(1)"),
            ("CircularPad", "(2)"),
        ]
    ),
    ("AvgPool2d(2, divisor_override=3)", IMAGE),
    ("AdaptiveAvgPool2d((None, 1))", IMAGE),
    ("BatchNorm1d(4, 0.1, None, bias=False)", (5, 4)),
    ("BatchNorm2d(4, affine=False, track_running_stats=False)", IMAGE),
    ("InstanceNorm2d(4, affine=True, track_running_stats=True)", IMAGE[1:]),
    ("GroupNorm(2, 4)", IMAGE),
    ("GroupNorm(4, 4, 0.1, False)", SIGNAL),
    ("LocalResponseNorm(3, 0.5)", IMAGE),
    ("Dropout()", IMAGE),
    ("AlphaDropout(0.2)", IMAGE),
    ("Upsample(scale_factor=2)", IMAGE),
    ("Upsample((5, 9), mode='bilinear', align_corners=False)", IMAGE),
    ("UpsamplingBilinear2d(scale_factor=(2, 1.5))", IMAGE),
    ("UpsamplingNearest2d(4)", IMAGE),
    ("PixelShuffle(2)", IMAGE),
    ("PixelUnshuffle(2)", (1, 2, 4, 6)),
    ("Unfold(2, 1, 1, 2)", IMAGE),
    ("Fold((4, 4), 2)", SIGNAL),
    ("Bilinear(9, 2, 3)", SIGNAL, (3, 4, 2)),
    ("CosineSimilarity()", SIGNAL, SIGNAL),
    ("PairwiseDistance(3.0)", (3, 4), (3, 4)),
    ("TripletMarginLoss(0.5, swap=True)", (3, 4), (3, 4), (3, 4)),
    ("RNN(9, 5, 2, 'relu', False, True)", SIGNAL),
    ("RNN(9, 5, bidirectional=True)", SIGNAL, (2, 4, 5)),
    ("GRU(9, 5, 2, dropout=0.3, bidirectional=True)", SIGNAL),
    ("GRU(9, 5, bias=False)", SIGNAL[1:], (1, 5)),
    ("LSTM(9, 5, 2, batch_first=True)", SIGNAL),
    ("LSTM(9, 5, 2, bidirectional=True, proj_size=3)", SIGNAL, [(4, 4, 3), (4, 4, 5)]),
    ("LSTM(9, 5)", SIGNAL[1:], [(1, 5), (1, 5)]),
    ("RNNCell(9, 5, nonlinearity='relu')", (4, 9), (4, 5)),
    ("GRUCell(9, 5)", (9,), (5,)),
    ("LSTMCell(9, 5, False)", (4, 9)),
    ("LSTMCell(9, 5)", (4, 9), [(4, 5), (4, 5)]),
    ("MultiheadAttention(6, 2, 0.2)", (5, 3, 6), (4, 3, 6), (4, 3, 6)),
    ("MultiheadAttention(6, 3, 0, False, True, True, 2, 4, True)", (3, 5, 6), (3, 4, 2), (3, 4, 4)),
    ("MultiheadAttention(6, 2)", (5, 6), (4, 6), (4, 6)),
    ("TransformerEncoderLayer(6, 2, 8, 0.0, 'gelu', norm_first=True, batch_first=True)", (3, 5, 6)),
    ("TransformerEncoderLayer(6, 2, 8, 0.2, batch_first=True)", (3, 5, 6)),
    ("TransformerDecoderLayer(6, 2, 8, 0.0, bias=False)", (5, 6), (4, 6)),
    ("Transformer(6, 2, 2, 2, 8, 0.1)", (5, 3, 6), (4, 3, 6)),
]


def build(library, source):
    return eval(source, vars(library.nn))


def draw(library, shape):
    if isinstance(shape, list):
        return tuple(draw(library, part) for part in shape)
    return library.randn(shape, requires_grad=True)


def behaviour(library, layer, *inputs, **options):
    """Two steps in training and one in evaluation: the outputs, all the gradients, and the state that is left."""
    results = [repr(layer), list(layer.state_dict()), [name for name, _ in layer.named_parameters()]]
    for training in (True, True, False):
        outputs = [leaf for leaf in leaves(layer.train(training)(*inputs, **options)) if leaf is not None]
        sum((output * library.rand(output.shape)).sum() for output in outputs if output.requires_grad).backward()
        results += outputs
    sources = [leaf for leaf in leaves((inputs, options)) if is_tensor(leaf) and leaf.is_leaf]
    return [*results, *(tensor.grad for tensor in (*sources, *layer.parameters())), *layer.state_dict().values()]


@pytest.mark.parametrize("case", LAYERS, ids=lambda case: case[0])
def test_a_layer_is_pytorchs(case):
    source, *shapes = case
    assert_same_results(lambda t: behaviour(t, build(t, source), *(draw(t, shape) for shape in shapes)))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("case", LAYERS, ids=lambda case: case[0])
def test_an_output_is_contiguous_wherever_pytorchs_is(case, training):
    source, *shapes = case
    calls = layouts.rearrangements([draw(torch, shape) for shape in shapes], {})
    with torch.set_grad_enabled(training), gradsmith.set_grad_enabled(training):
        outputs = list(layouts.compare(*(build(t, source).train(training) for t in (gradsmith, torch)), calls))
    assert outputs
    assert [call[0] for call, ours, theirs in outputs if theirs.is_contiguous() and not ours.is_contiguous()] == []


@pytest.mark.parametrize("case", LAYERS, ids=lambda case: case[0])
def test_a_whole_layer_that_pytorch_saved_runs_here_and_can_be_copied(case):
    source, *shapes = case
    theirs, inputs = build(torch, source).eval(), [draw(torch, shape) for shape in shapes]
    torch.save([theirs, inputs], file := io.BytesIO())
    ours, given = gradsmith.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert difference(copy.deepcopy(ours)(*given), theirs(*inputs)) is None


@pytest.mark.parametrize(
    "source",
    ["Embedding(7, 3)", "Embedding(7, 3, -2, 1.0, 1.0)", "Embedding(7, 3, scale_grad_by_freq=True)"],
)
def test_embeddings(source):
    assert_same_results(lambda t: behaviour(t, build(t, source), t.tensor([[1, 5, 1], [0, 6, 5]])))


@pytest.mark.parametrize(
    "call",
    [
        lambda t, x, y: t.nn.BCELoss(y.detach())(x.sigmoid(), y),
        lambda t, x, y: t.nn.BCEWithLogitsLoss(y.detach(), pos_weight=y[0].detach())(x, y),
        lambda t, x, y: t.nn.SmoothL1Loss(beta=0.3)(x, y) + t.nn.HuberLoss("sum", 0.3)(x, y),
        lambda t, x, y: t.nn.KLDivLoss(reduction="batchmean", log_target=True)(x, y),
        lambda t, x, y: t.nn.MarginRankingLoss(0.2)(x, y, (y.detach() - 0.5).sign()),
        lambda t, x, y: t.nn.CosineEmbeddingLoss(-0.2)(x, y, t.tensor([1, -1, -1])),
        lambda t, x, y: t.nn.GaussianNLLLoss(full=True, eps=0.3)(x, x.detach() * 2, y),
        lambda t, x, y: t.nn.Embedding.from_pretrained(x)(t.tensor([2, 0])).sum() * x.sum() * y.sum(),
        lambda t, x, y: (t.nn.MaxUnpool1d(2)(*t.nn.MaxPool1d(2, return_indices=True)(x)) * y).sum(),
        lambda t, x, y: t.conv1d(x, y[None]).sum() + t.cosine_similarity(x, y).sum(),
        lambda t, x, y: t.nn.ConvTranspose1d(3, 2, 3, 3)(x * y, output_size=[14]).square().sum(),
    ],
)
def test_further_arguments(call):
    def program(t):
        x, y = t.randn(3, 4, requires_grad=True), t.rand(3, 4, requires_grad=True)
        return [loss := call(t, x, y), *t.autograd.grad(loss, [x, y])]

    assert_same_results(program)


def causal(t, length):
    return t.nn.Transformer.generate_square_subsequent_mask(length)


def padding(t):
    return t.arange(5) >= t.tensor([[5], [2], [4]])


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        lambda t: {"attn_mask": causal(t, 5), "is_causal": True},
        lambda t: {"attn_mask": causal(t, 5).isinf(), "is_causal": True, "key_padding_mask": padding(t)},
        lambda t: {"attn_mask": t.randn(6, 5, 5, requires_grad=True), "average_attn_weights": False},
        lambda t: {"key_padding_mask": padding(t) * -3.0},
    ],
)
@pytest.mark.parametrize("source", ["MultiheadAttention(6, 2)", "MultiheadAttention(6, 2, add_bias_kv=True)"])
def test_attention_masks(source, options, need_weights):
    def program(t):
        x, given = draw(t, (5, 3, 6)), options(t)
        return behaviour(t, build(t, source), x, x, x, need_weights=need_weights, **given)

    assert_same_results(program)


def test_a_transformer_passes_every_mask_on():
    def program(t):
        masks = {"src_mask": causal(t, 5), "tgt_mask": causal(t, 4), "memory_mask": t.randn(4, 5)}
        masks |= {"memory_key_padding_mask": padding(t), "tgt_key_padding_mask": padding(t)[:, :4]}
        model, source = t.nn.Transformer(6, 2, 1, 1, 8, 0.0), draw(t, (5, 3, 6))
        results = behaviour(t, model, source, draw(t, (4, 3, 6)), **masks)
        return results + behaviour(t, model.encoder, source, t.randn(5, 5), padding(t) * -math.e)

    assert_same_results(program)


@pytest.mark.parametrize("enforce_sorted", [True, False])
@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_packed_sequences(name, enforce_sorted):
    def program(t):
        layer, rnn = getattr(t.nn, name)(3, 4, 2, bidirectional=True), t.nn.utils.rnn
        x, state = draw(t, (4, 6, 3)), draw(t, [(4, 4, 4)] * 2 if name == "LSTM" else (4, 4, 4))
        packed = rnn.pack_padded_sequence(x, [5, 3, 3, 1] if enforce_sorted else [2, 5, 1, 4], True, enforce_sorted)
        output, final = layer(packed, state)
        padded, lengths = rnn.pad_packed_sequence(output, True, -1.0, 6)
        loss = sum((part * t.rand(part.shape)).sum() for part in leaves([padded, final]))
        return [tuple(packed), padded, lengths, final, *t.autograd.grad(loss, [x, *leaves(state), *layer.parameters()])]

    assert_same_results(program)


@pytest.mark.parametrize(
    "mistake",
    [
        "Conv2d(3, 4, 1, groups=2)",
        "Conv2d(3, 4, 1, 2, 'same')",
        "Conv2d(3, 4, 1, padding_mode='wrap')",
        "ConvTranspose1d(1, 1, 2, 2)(ones(1, 3), [9])",
        "BatchNorm2d(3)(ones(2, 3))",
        "BatchNorm1d(3)(ones(1, 3))",
        "InstanceNorm1d(3, affine=True)(ones(2, 4, 5))",
        "GroupNorm(2, 3)",
        "Dropout(1.5)",
        "Embedding(3, 2, 3)",
        "RNN(2, 3, nonlinearity='gelu')",
        "LSTM(2, 3, proj_size=3)",
        "LSTM(2, 3)(ones(4, 1, 5))",
        "LSTM(2, 3)(ones(4, 1, 2).double())",
        "LSTM(2, 3)(ones(0, 1, 2))",
        "GRU(2, 3)(ones(4, 2, 2), ones(1, 1, 3))",
        "GRUCell(2, 3)(ones(4, 2), ones(1, 3))",
        "MultiheadAttention(5, 2)",
        "MultiheadAttention(2, 1)(*[ones(3, 1, 2)] * 3, attn_mask=ones(3, 1))",
        "MultiheadAttention(2, 1)(*[ones(3, 1, 2)] * 3, attn_mask=ones(3, 3).long())",
        "MultiheadAttention(2, 1)(*[ones(3, 1, 2)] * 3, key_padding_mask=ones(3, 1))",
        "MultiheadAttention(2, 1)(*[ones(3, 1, 2)] * 3, is_causal=True)",
        "Transformer(2, 1, 1, 1)(ones(3, 1, 2), ones(3, 2, 2))",
        "utils.rnn.pack_padded_sequence(ones(3, 2), [1, 3])",
        "utils.rnn.pack_padded_sequence(ones(3, 2), [3, 0])",
    ],
)
def test_a_mistake_raises_what_pytorch_raises(mistake):
    def program(t):
        return eval(mistake, vars(t.nn) | {"ones": t.ones})

    with pytest.raises((AssertionError, RuntimeError, ValueError)):
        program(gradsmith)
    assert_agree(program)


def test_weights_from_before_the_count_of_batches_load():
    layer = gradsmith.nn.BatchNorm1d(2)
    state = {name: gradsmith.full((2,), 3.0) for name in ("weight", "bias", "running_mean", "running_var")}
    assert not any(layer.load_state_dict(state))
    assert (layer.running_var.tolist(), layer.num_batches_tracked.item(), len(state)) == ([3, 3], 0, 4)


def test_a_parameter_dict():
    def program(t):
        table = t.nn.ParameterDict({"b": t.ones(2), "a": t.nn.Parameter(t.zeros(1))})
        table["c"] = table.pop("b") * 2
        return [repr(table), list(table), "b" in table, table.get("b"), list(table.state_dict()), list(table.values())]

    assert_same_results(program)


def test_a_model_changes_its_memory_format_and_its_parts():
    def program(t):
        model = t.nn.Sequential(t.nn.Conv2d(2, 3, 2), t.nn.Tanh()).to(memory_format=t.channels_last)
        model.set_submodule("1", t.nn.ReLU(), strict=True)
        return [model[0].weight.stride(), *behaviour(t, model, draw(t, (2, 2, 4, 4)))]

    assert_same_results(program)
