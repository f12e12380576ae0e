"""vmap, and what is built on it, against PyTorch."""

import warnings

import pytest
from agreement import assert_agree, assert_same_results

import gradsmith
from gradsmith import func


def flat(tree):
    parts = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, tuple | list) else None
    return [tree] if parts is None else [leaf for part in parts for leaf in flat(part)]


def network(T):
    nn = T.nn
    features = nn.Sequential(
        nn.Conv2d(2, 4, 3), nn.GroupNorm(2, 4), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 4, 2, groups=2)
    )
    return nn.Sequential(features, nn.Flatten(), nn.Linear(16, 3))


def test_per_sample_gradients():
    def program(T):
        model = network(T)

        def loss(weights, image, label):
            return T.nn.functional.cross_entropy(T.func.functional_call(model, weights, image[None]), label[None])

        weights = {name: value.detach() for name, value in model.named_parameters()}
        return flat(T.vmap(T.func.grad(loss), (None, 0, 0))(weights, T.randn(5, 2, 8, 8), T.randint(3, (5,))))

    assert_same_results(program)


def test_an_ensemble_trains_through_vmap():
    def program(T):
        models, x = [network(T) for _ in range(3)], T.randn(4, 2, 8, 8, requires_grad=True)
        weights, _ = T.func.stack_module_state(models)
        y = T.vmap(lambda own: T.func.functional_call(models[0], own, x))(weights)
        return y, *T.autograd.grad(y.square().sum(), [x, *weights.values()])

    assert_same_results(program)


def test_levels_nest_with_trees_dims_and_chunks():
    def program(T):
        x, y, shared = (T.randn(shape, requires_grad=True) for shape in ((3, 5, 4), (4, 2), (4,)))

        def inner(pair, scale):
            total = T.zeros_like(pair["a"] * pair["b"])
            total[1:] += (pair["a"] * pair["b"] * shared)[1:] * scale
            return {"total": total, "shared": shared.sin()}

        mapped = T.vmap(inner, ({"a": None, "b": 1}, None), {"total": -1, "shared": 0})
        found = flat(T.vmap(lambda rows: T.vmap(lambda row: mapped({"a": row, "b": y}, 2))(rows), 1, chunk_size=2)(x))
        grads = T.autograd.grad(sum(each.square().sum() for each in found), (x, y, shared), create_graph=True)
        return *found, *grads, *T.autograd.grad(sum(each.square().sum() for each in grads), (x, y, shared))

    assert_same_results(program)


@pytest.mark.parametrize("name", ["jacrev", "jacfwd", "hessian"])
def test_jacobians_of_trees(name):
    def program(T):
        def f(a, b):
            return (a["x"] @ b).tanh().diag(), (b.softmax(0) * a["y"]).cumsum(0)[T.tensor([2, 0])]

        a, b = {"x": T.randn(2, 3), "y": T.randn(())}, T.randn(3, requires_grad=True)
        found = flat(getattr(T.func, name)(f, (0, 1))(a, b))
        return *found, *T.autograd.grad(sum(each.square().sum() for each in found), b)

    assert_same_results(program)


def test_the_modes_nest_in_any_order_and_carry_aux():
    def program(T):
        x, modes = T.randn(2, 3), (T.func.jacrev, T.func.jacfwd)
        found = [T.vmap(outer(inner(lambda x: x.sin() * x.sum())))(x) for outer in modes for inner in modes]
        return found + flat([mode(lambda x: (x.exp(), x + 1), has_aux=True)(x) for mode in modes])

    assert_same_results(program)


def test_linearize_runs_the_function_once():
    calls, x, direction = [], gradsmith.randn(3), gradsmith.randn(3)
    value, derivative = func.linearize(lambda x: calls.append(1) or x.sin(), x)
    assert value.equal(x.sin())
    assert derivative(direction).allclose(x.cos() * direction) and derivative(2 * direction).allclose(
        2 * x.cos() * direction
    )
    assert len(calls) == 1


def test_batched_gradients_take_one_pass():
    x, passes = gradsmith.randn(4, requires_grad=True), []

    def f(x):
        y = x.sin()
        y.register_hook(lambda grad: passes.append(1))
        return y * 2

    assert gradsmith.autograd.functional.jacobian(f, x, vectorize=True).allclose((2 * x.cos()).diag())
    assert gradsmith.autograd.grad(f(x), x, gradsmith.eye(4), is_grads_batched=True)[0].allclose((2 * x.cos()).diag())
    assert len(passes) == 2


def test_the_launches_do_not_grow_with_the_batch():
    model = network(gradsmith)

    def launches(count):
        images = gradsmith.randn(count, 1, 2, 8, 8)
        with gradsmith.profiler.profile() as profile:
            gradsmith.vmap(func.grad(lambda image: model(image).sum()))(images)
        return len(profile.events())

    launches(2)  # pooling makes its table of windows once
    assert launches(3) == launches(17)


def test_a_kernel_with_no_rule_loops_and_warns():
    layer, x = gradsmith.nn.GRU(3, 4), gradsmith.randn(2, 5, 1, 3)
    with pytest.warns(UserWarning, match="no batching rule for _recur"):
        mapped = gradsmith.vmap(lambda x: layer(x)[0])(x)
    assert mapped.allclose(gradsmith.stack([layer(each)[0] for each in x]), atol=1e-6)


@pytest.mark.parametrize("has_rule", [False, True])
def test_a_function_keeps_each_samples_gradient(has_rule):
    def program(T):
        class Scale(T.autograd.Function):
            generate_vmap_rule = not has_rule

            @staticmethod
            def forward(x, weight):
                return x * weight

            @staticmethod
            def setup_context(ctx, inputs, output):
                ctx.save_for_backward(*inputs)

            @staticmethod
            def backward(ctx, grad):
                return grad * ctx.saved_tensors[1], 3 * grad * ctx.saved_tensors[0]

            if has_rule:

                @staticmethod
                def vmap(info, in_dims, x, weight):
                    assert info.batch_size == 4
                    return Scale.apply(x, weight), 0

        gradient = T.func.grad(lambda weight, x: Scale.apply(x, weight).square().sum())
        return [T.vmap(gradient, (None, 0))(T.randn(3), T.randn(4, 3))]

    assert_same_results(program)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda T, x: T.vmap(lambda row: row.sum().item())(x),
        lambda T, x: T.vmap(lambda row: row if row.sum() > 0 else -row)(x),
        lambda T, x: T.vmap(lambda row: x[0].add_(row))(x),
        lambda T, x: T.vmap(lambda row: row.nonzero())(x),
        lambda T, x: T.vmap(lambda row: 3)(x),
        lambda T, x: T.vmap(T.add)(x, x.t()),
        lambda T, x: T.vmap(T.sin, 2)(x),
        lambda T, x: T.vmap(T.sin, None)(x),
        lambda T, x: T.vmap(T.sin, (0, 0))(x),
        lambda T, x: T.vmap(T.sin, randomness="some")(x),
        lambda T, x: T.vmap(T.sin)(x[:0]),
    ],
)
def test_it_refuses_and_takes_what_pytorch_does(misuse):
    assert_agree(lambda T: misuse(T, T.ones(2, 3)))


def test_it_composes_with_compile():
    def per_sample(weight, x):
        return gradsmith.vmap(func.grad(lambda weight, row: (weight * row).tanh().square().sum()), (None, 0))(weight, x)

    compiled, weight = gradsmith.compile(per_sample), gradsmith.randn(500)
    with warnings.catch_warnings(action="error"):
        for _ in range(4):
            x = gradsmith.randn(64, 500)
            assert compiled(weight, x).allclose(per_sample(weight, x), atol=1e-5)
            assert gradsmith.vmap(gradsmith.compile(lambda row: row.sin() * 2))(x).allclose(x.sin() * 2, atol=1e-6)


def test_each_sample_can_have_its_own_integer_index():
    x, picks = gradsmith.randn(3, 4, 4, 5), gradsmith.tensor([0, -1, 2])

    def loss(sample, pick):
        written = sample.clone()
        written[:, pick] += sample[pick, :, pick].unsqueeze(1)
        return written.sin().sum() * sample[pick, gradsmith.tensor([0, 1])].sum()

    looped = gradsmith.stack([func.grad(loss)(*pair) for pair in zip(x, picks, strict=True)])
    gradsmith.testing.assert_close(func.vmap(func.grad(loss))(x, picks), looped, rtol=1e-4, atol=1e-4)
    with pytest.raises(IndexError, match="two steps"):
        func.vmap(lambda sample, pick: sample[pick, :, gradsmith.tensor([0, 1])])(x, picks)


def test_a_change_to_an_argument_raises_if_its_derivative_would_be_lost():
    x = gradsmith.ones(3, 2, requires_grad=True)
    with pytest.raises(RuntimeError, match="cannot be differentiated"):
        func.vmap(gradsmith.Tensor.copy_)(gradsmith.zeros(3, 2), x)
    with pytest.raises(RuntimeError, match="cannot be differentiated"):
        func.jvp(func.vmap(lambda row: row.mul_(2)), (gradsmith.ones(3, 2),), (gradsmith.ones(3, 2),))
    with pytest.raises(RuntimeError, match="argument that requires grad"):
        func.vmap(lambda row: row.mul_(2))(x * 1)


@pytest.mark.parametrize("changed", [0, 1])
def test_gradients_agree_with_values_after_a_change_to_a_view_or_its_argument(changed):
    def program(x):
        argument = x * 1
        both = argument, func.vmap(lambda row: row[1:])(argument)
        both[changed].mul_(2)
        return both[1 - changed]

    x = gradsmith.randn(3, 2, dtype=gradsmith.float64, requires_grad=True)
    assert gradsmith.autograd.gradcheck(program, x, check_forward_ad=True)


def test_results_that_share_memory_keep_their_own_gradients_through_a_later_change():
    weight, x = gradsmith.ones(3, requires_grad=True), gradsmith.ones(2, 3)
    shared = weight * 1

    def results(row):
        own = row * weight
        return own, own, own[:], shared

    found = gradsmith.vmap(results)(x)
    found[0].mul_(5)
    shared.mul_(7)
    for result in found[1:]:
        assert gradsmith.autograd.grad(result.sum(), weight, retain_graph=True)[0].tolist() == result.sum(0).tolist()
