"""Lazy modules, the rarer layers and the tools of `nn.utils` give PyTorch's results from the same seed."""

import copy
import importlib
import pickle

import pytest
from agreement import assert_agree, assert_same_results
from child_process import run_python

import gradsmith

LAZY = [
    ("LazyLinear", (4,), (2, 3)),
    ("LazyLinear", (4, False), (3,)),
    *((f"LazyConv{kind}{n}d", (4, 2, 2), (2, 6, *[4] * n)) for kind in ("", "Transpose") for n in (1, 2, 3)),
    ("LazyConv1d", (4, 2, 1, 0, 1, 2), (6, 5)),
    ("LazyConvTranspose1d", (4, 2, 1, 0, 0, 2), (6, 5)),
    *((f"Lazy{kind}Norm{n}d", (), (2, 3, *[4] * n)) for kind in ("Batch", "Instance") for n in (1, 2, 3)),
]


def gradients(module, output):
    (output * output.new_empty(output.shape).normal_()).sum().backward()
    return [output, [parameter.grad for parameter in module.parameters()], list(module.state_dict().items())]


@pytest.mark.parametrize(("name", "arguments", "shape"), LAZY, ids=str)
def test_a_lazy_layer_takes_its_shapes_from_an_input_or_a_state_dict(name, arguments, shape):
    def program(t):
        layer, loaded = (getattr(t.nn, name)(*arguments).float().double() for _ in range(2))
        held, x = list(layer.parameters()), t.randn(shape)
        before = [repr(layer), repr(layer.weight), list(layer.state_dict()), layer.has_uninitialized_params()]
        twin, thawed = copy.deepcopy(t.nn.LazyLinear(2)), pickle.loads(pickle.dumps(layer))
        found = gradients(layer, layer(x))
        loaded.load_state_dict(layer.state_dict())
        is_kept = all(a is b and type(a) is t.nn.Parameter for a, b in zip(held, layer.parameters(), strict=True))
        return [before, found, repr(layer), is_kept, list(loaded.state_dict().values()), twin(x), thawed(x)]

    assert_same_results(program)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda t: t.nn.UninitializedParameter() + 1,
        lambda t: t.nn.UninitializedParameter().shape,
        lambda t: t.nn.UninitializedBuffer().sum(),
        lambda t: t.nn.LazyLinear(2).share_memory(),
        lambda t: t.nn.LazyConv1d(4, 1, groups=2)(t.ones(1, 3, 2)),
        lambda t: t.nn.LazyConv2d(4, 1)(t.ones(3, 2)),
        lambda t: t.nn.Linear(2, 2).load_state_dict(t.nn.LazyLinear(2).state_dict()),
        lambda t: t.nn.AdaptiveLogSoftmaxWithLoss(4, 5, [3, 2]),
        lambda t: t.nn.AdaptiveLogSoftmaxWithLoss(4, 5, [3])(t.ones(1, 4), t.tensor([5])),
        lambda t: t.nn.utils.skip_init(t.nn.ReLU),
    ],
)
def test_misuse_raises_as_in_pytorch(misuse):
    assert_agree(misuse)


def test_a_layer_can_be_given_a_class_with_a_mixin():
    layer = gradsmith.nn.ReLU()
    layer.__class__ = type("Mixed", (type("Mixin", (), {"forward": lambda self, x: x + 1}), gradsmith.nn.ReLU), {})
    assert layer(1) == 2


def test_importing_nn_makes_no_call_look_for_overrides():
    run_python("import gradsmith.nn; from gradsmith._tensor import overriding; assert not overriding._types")


RARE = [
    lambda t, nn: (nn.EmbeddingBag(6, 3, padding_idx=-1), t.tensor([1, 5, 2, 2]), t.tensor([0, 3])),
    lambda t, nn: (nn.EmbeddingBag.from_pretrained(t.randn(6, 3), False, mode="max"), t.tensor([[1, 5], [2, 0]])),
    lambda t, nn: (nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(nn.BatchNorm2d(3))), t.randn(2, 3, 2, 2)),
    lambda t, nn: (nn.FractionalMaxPool2d(2, output_ratio=0.6), t.randn(2, 2, 7, 7)),
    lambda t, nn: (nn.FractionalMaxPool3d(2, 3), t.randn(1, 2, 5, 6, 7)),
    lambda t, nn: (nn.MultiLabelMarginLoss(), t.randn(1, 4), t.tensor([[3, 0, -1, 1]])),
    lambda t, nn: (nn.LinearCrossEntropyLoss(4, 3, out_features=(2,), bias=True), t.randn(5, 4), t.randint(3, (5, 2))),
    lambda t, nn: (nn.RReLU(), t.randn(9)),
    lambda t, nn: (nn.Softmax2d(), t.randn(3, 2, 2)),
    lambda t, nn: (nn.FeatureAlphaDropout(), t.randn(4, 3, 2, 2)),
    lambda t, nn: (nn.ChannelShuffle(2), t.randn(1, 6, 2, 2)),
    lambda t, nn: (nn.MultiMarginLoss(2, 0.5, t.rand(3)), t.randn(2, 3), t.tensor([0, 2])),
    lambda t, nn: (nn.MultiLabelSoftMarginLoss(t.rand(3)), t.randn(2, 3), t.rand(2, 3).round()),
    lambda t, nn: (nn.TripletMarginWithDistanceLoss(swap=True), *t.randn(3, 4, 2)),
]


@pytest.mark.parametrize("make", RARE)
def test_rare_layers(make):
    def program(t):
        layer, x, *rest = make(t, t.nn)
        return [gradients(layer, layer(x.requires_grad_(x.is_floating_point()), *rest)), x.grad, repr(layer)]

    assert_same_results(program)


def test_the_adaptive_softmax():
    def program(t):
        layer, x = t.nn.AdaptiveLogSoftmaxWithLoss(16, 9, [2, 5], 2.0, True), t.randn(6, 16) * 9
        result = layer(x, t.tensor([0, 8, 3, 1, 5, 4]))
        return [gradients(layer, result.output), result.loss, layer.log_prob(x), layer.predict(x)]

    assert_same_results(program)


@pytest.mark.parametrize("has_base", [True, False])
@pytest.mark.parametrize("method", ["matrix_exp", "cayley", "householder"])
@pytest.mark.parametrize("sizes", [(3, 5), (4, 4), (5, 3)])
def test_orthogonal_weights(sizes, method, has_base):
    def program(t):
        layer = t.nn.utils.parametrizations.orthogonal(
            t.nn.Linear(*sizes), "weight", method, use_trivialization=has_base
        )
        found = [layer.weight]
        gradients(layer, layer.weight)
        t.optim.SGD(layer.parameters(), 0.1).step()
        return [*found, layer.weight, list(layer.state_dict())]

    assert_same_results(program)


def test_pruning_in_turns():
    def program(t):
        prune, masks = importlib.import_module(f"{t.__name__}.nn.utils.prune"), []
        model = t.nn.Sequential(t.nn.Linear(8, 9), t.nn.Linear(9, 7))
        both = [(layer, "weight") for layer in model]
        for step in (
            lambda: prune.identity(model[0], "weight"),
            lambda: prune.ln_structured(model[0], "weight", 2, 1, 0),
            lambda: prune.random_structured(model[0], "weight", 0.3, -1),
            lambda: prune.l1_unstructured(model[0], "weight", 0.2, t.randn(9, 8)),
            lambda: prune.random_unstructured(model[0], "weight", 3),
            lambda: prune.global_unstructured(both, prune.L1Unstructured, amount=0.4),
        ):
            step()
            masks.append([mask.clone() for mask in model.buffers()])
        found = [masks, gradients(model, model(t.randn(2, 8))), prune.is_pruned(model)]
        return [*found, [list(prune.remove(*each).named_parameters()) for each in both], prune.is_pruned(model)]

    assert_same_results(program)


def test_fusing_skipping_and_transferring():
    def program(t):
        nn, found = t.nn, []
        for layer, flags in ((nn.Conv1d(2, 3, 2, bias=False), ()), (nn.ConvTranspose1d(2, 3, 2), (True,))):
            norm = nn.BatchNorm1d(3)
            norm(t.randn(5, 3))
            found.append(list(nn.utils.fuse_conv_bn_eval(layer.eval(), norm.eval(), *flags).parameters()))
        found.append(list(nn.utils.fuse_linear_bn_eval(nn.Linear(2, 3).eval(), norm).parameters()))
        source, target = nn.utils.parametrizations.weight_norm(nn.Linear(2, 3)), nn.Linear(2, 3)
        nn.utils.parametrize.transfer_parametrizations_and_params(source, target)
        found += [target.weight, tuple(nn.utils.skip_init(nn.Linear, 2, 3).weight.shape)]
        return [*found, nn.init.sparse_(t.empty(5, 3), 0.3)]

    assert_same_results(program)


def test_a_packed_sequence_converts_its_data():
    def program(t):
        packed = t.nn.utils.rnn.pack_sequence([t.randn(2), t.randn(3)], enforce_sorted=False)
        return [packed.double() is packed, packed.is_cuda, packed.half(), packed.long(), packed.cpu()]

    assert_same_results(program)


def test_sync_batch_norm_refuses_to_train_on_several_ranks(monkeypatch):
    monkeypatch.setattr(gradsmith.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(gradsmith.distributed, "get_world_size", lambda group: 2)
    with pytest.raises(NotImplementedError, match="across ranks"):
        gradsmith.nn.SyncBatchNorm(2)(gradsmith.randn(3, 2))


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_the_gradients_of_a_convolution_as_functions(dims):
    def program(t):
        x, weight, grad = t.randn(2, 4, *[6] * dims), t.randn(6, 2, *[3] * dims), t.randn(2, 6, *[3] * dims)
        of_input, of_weight = (getattr(t.nn.grad, f"conv{dims}d_{name}") for name in ("input", "weight"))
        return [of_input(x.shape, weight, grad, 2, 1, 1, 2), of_weight(x, weight.shape, grad, 2, 1, 1, 2)]

    assert_same_results(program)


def test_batch_norm_moves_one_running_statistic_if_it_is_given_only_one():
    x, mean, variance = gradsmith.arange(6.0).view(3, 2), gradsmith.ones(2), gradsmith.ones(2)
    gradsmith.nn.functional.batch_norm(x, mean, None, training=True)
    gradsmith.nn.functional.batch_norm(x, None, variance, training=True)
    assert [*mean.tolist(), *variance.tolist()] == pytest.approx([1.1, 1.2, 1.3, 1.3])
