"""autograd.functional, gradcheck and func."""

import pytest

import gradsmith


def pair(lib, requires_grad=False):
    values = [[0.3, -0.8, 1.1], [[0.5], [1.5]]]
    return tuple(lib.tensor(value, dtype=lib.float64, requires_grad=requires_grad) for value in values)


def several(a, b):
    return (a * b).sin(), a.exp().sum()


def scalar(a, b):
    return (a * b).sin().square().sum()


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", ["jacobian", "hessian", "vjp", "jvp", "hvp", "vhp"])
def test_functional_matches_pytorch(agree, name, create_graph):
    def flatten(tree):
        return [leaf for item in tree for leaf in flatten(item)] if isinstance(tree, tuple) else [tree]

    def scenario(lib):
        run, inputs = getattr(lib.autograd.functional, name), pair(lib, requires_grad=True)
        func = scalar if name.startswith("h") or name == "vhp" else several
        vector = {"jacobian": (), "hessian": (), "vjp": (several(*pair(lib)),)}.get(name, (pair(lib),))
        with lib.no_grad():
            results = run(func, inputs, *vector, create_graph=create_graph)
        single = run(lambda x: (x**3 * inputs[0][:1]).sum(), inputs[0][:1], create_graph=create_graph)
        tensors = flatten((results, single))
        if not create_graph:
            return results, single, [tensor.requires_grad for tensor in tensors]
        return results, single, lib.autograd.grad(sum(tensor.sin().sum() for tensor in tensors), inputs)

    agree(scenario)


def test_an_unused_input_gives_zeros_unless_strict(lib):
    functional = lib.autograd.functional
    assert functional.jacobian(lambda a, b: a.sum(), pair(lib))[1].tolist() == [[0], [0]]
    assert not functional.hessian(lambda a: a.sum(), pair(lib)[0]).any()
    with pytest.raises(RuntimeError, match="independent"):
        functional.jacobian(lambda a, b: a.sum(), pair(lib), strict=True)


def test_functional_refuses_bad_arguments(lib):
    functional, (a, b) = lib.autograd.functional, pair(lib)
    for call in (
        lambda: functional.hessian(lib.sin, a),
        lambda: functional.vjp(lib.sin, a),
        lambda: functional.jvp(lib.sin, a, b),
        lambda: functional.vjp(lib.sin, a, (a, a)),
    ):
        with pytest.raises(RuntimeError):
            call()
    with pytest.raises(TypeError):
        functional.jacobian(lib.sin, [a])


def cube(lib, slope):
    class Cube(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return slope(ctx.saved_tensors[0], grad)

    return Cube.apply


def test_gradcheck_passes_right_derivatives_and_leaves_the_inputs_alone(lib):
    inputs = pair(lib, requires_grad=True)
    assert lib.autograd.gradcheck(several, inputs)
    assert lib.autograd.gradgradcheck(several, inputs, gen_non_contig_grad_outputs=True)
    assert lib.autograd.gradcheck(lambda a, dim: a.max(dim), (inputs[0], 0))
    assert [(x.tolist(), x.grad) for x in inputs] == [(x.tolist(), None) for x in pair(lib)]
    with pytest.raises(ValueError):
        lib.autograd.gradcheck(several, pair(lib))


@pytest.mark.parametrize(
    "slope", [lambda x, g: 3.1 * x * x * g, lambda x, g: None, lambda x, g: g * float("nan"), lambda x, g: 3 * x * x]
)
def test_gradcheck_finds_a_wrong_gradient(lib, leaf, slope):
    assert not lib.autograd.gradcheck(cube(lib, slope), leaf(0.5), raise_exception=False)
    with pytest.raises(RuntimeError):
        lib.autograd.gradcheck(cube(lib, slope), leaf(0.5, 2))


def test_gradcheck_finds_a_cut_graph_and_gradgradcheck_a_cut_backward(lib, leaf):
    assert not lib.autograd.gradcheck(lambda x: x.detach() * 2, leaf(1), raise_exception=False)
    first_order_only = cube(lib, lambda x, g: 3 * x.detach() * x * g)
    assert lib.autograd.gradcheck(first_order_only, leaf(0.5))
    assert not lib.autograd.gradgradcheck(first_order_only, leaf(0.5), raise_exception=False)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_gradcheck_checks_forward_mode(lib, leaf):
    class Wrong(lib.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: grad * 2)
        jvp = staticmethod(lambda ctx, tangent: tangent * 3)

    assert lib.autograd.gradcheck(several, pair(lib, True), check_forward_ad=True)
    assert lib.autograd.gradgradcheck(several, pair(lib, True), check_fwd_over_rev=True)
    with pytest.raises(RuntimeError, match="forward mode"):
        lib.autograd.gradcheck(Wrong.apply, leaf(1), check_forward_ad=True)


def test_grad_takes_argnums_trees_and_aux(agree):
    def scenario(lib):
        def func(number, tree, b, *, scale):
            loss = scalar(tree["a"][0], b) * number * scale
            return loss, {"twice": loss * 2}

        a, b = pair(lib)
        tree = {"a": [a], "unused": b}
        with lib.no_grad():
            quiet = lib.func.grad(scalar)(a, b)
        grads, (value, aux) = lib.func.grad_and_value(func, (1, -1), has_aux=True)(2, tree, b, scale=3)
        flags = [x.requires_grad for x in (grads[1], value, aux["twice"], a)]
        return quiet, grads, value, aux, flags, lib.func.grad(func, 2, has_aux=True)(2, tree, b, scale=3)

    agree(scenario)


def test_nested_transforms_keep_their_levels_apart(agree):
    def scenario(lib):
        grad, x = lib.func.grad, lib.tensor(0.7, dtype=lib.float64)

        def constant_inside(x):
            with lib.no_grad():
                slope = grad(lib.sin)(x)
            return x * slope

        return [
            grad(grad(grad(lib.sin)))(x),
            grad(lambda x: x * grad(lambda y: x + y)(x))(x),
            grad(lambda x: x * grad(lambda y: x * y * y)(x))(x),
            grad(lambda x: grad(lambda y: x * x * y)(lib.ones_like(x)))(x),
            grad(lambda x: lib.func.grad_and_value(lib.sin)(x)[1])(x),
            grad(lambda x: grad(lambda y: (y * 1, x * y), has_aux=True)(lib.ones_like(x))[1])(x),
            grad(lambda x: lib.func.vjp(lib.exp, lib.ones_like(x))[1](x * x)[0])(x),
            grad(lambda x: lib.ones_like(x))(x),
            grad(constant_inside)(x),
        ]

    agree(scenario)


def test_transforms_work_inside_ordinary_autograd(agree):
    def scenario(lib):
        a, b = pair(lib, requires_grad=True)
        penalty = lib.func.grad(lambda x: scalar(x, b))(a.detach()).square().sum()
        outputs, pull_back = lib.func.vjp(several, a, b)
        pulled = pull_back(outputs)
        (penalty + pulled[0].sum()).backward()
        return pulled, a.grad, b.grad

    agree(scenario)


def test_transforms_refuse_bad_functions(lib):
    a, _ = pair(lib)
    for call in (
        lambda: lib.func.grad(lib.sin)(a),
        lambda: lib.func.grad(lib.sum, 1)(a),
        lambda: lib.func.grad(lib.sum, (0, 0))(a),
        lambda: lib.func.grad(lib.sum, has_aux=True)(a),
        lambda: lib.func.grad(lib.sum)(a.long()),
        lambda: lib.func.vjp(lib.sin, a)[1]((a, a)),
    ):
        with pytest.raises(RuntimeError):
            call()


def tied_model(lib):
    model = lib.nn.Sequential(lib.nn.Linear(3, 3), lib.nn.Tanh(), lib.nn.Linear(3, 3, bias=False)).double()
    model[2].weight = model[0].weight
    return model


def test_functional_call_differentiates_through_tied_weights(agree):
    def scenario(lib):
        model, (a, _) = tied_model(lib), pair(lib)
        weights = {"0.weight": lib.outer(a, a.cos()), "0.bias": a * 2}
        return lib.func.grad(lambda weights: lib.func.functional_call(model, weights, a, strict=True).sum())(weights)

    agree(scenario)


def test_functional_call_puts_the_module_back_after_an_error(lib):
    model, (a, _) = tied_model(lib), pair(lib)
    weight, call = model[0].weight, lib.func.functional_call
    with pytest.raises(RuntimeError):
        call(model, {"0.weight": lib.ones(5, 5)}, a)
    with pytest.raises(RuntimeError, match="Missing"):
        call(model, {}, a, strict=True)
    with pytest.raises(ValueError, match="tied"):
        call(model, {"0.weight": weight * 1, "2.weight": weight * 2}, a)
    assert model[0].weight is model[2].weight is weight
    assert [name for name, _ in model.named_parameters()] == ["0.weight", "0.bias"]


def test_checks_that_do_not_exist_are_refused():
    with pytest.raises(NotImplementedError):
        gradsmith.autograd.gradcheck(several, pair(gradsmith, True), check_batched_grad=True)
