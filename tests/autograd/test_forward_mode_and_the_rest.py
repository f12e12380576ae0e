"""Forward mode where it meets the other modes, the watchers and `autograd.functional`."""

import time

import pytest

import gradsmith


def ramp(lib, count):
    return lib.arange(count, dtype=lib.float64) * 0.3 + 0.5


@pytest.mark.parametrize("accumulate", [False, True])
def test_a_write_with_repeated_indices_has_the_tangent_of_what_it_keeps(agree, accumulate):
    def scenario(lib):
        def write(x):
            return (x * 1).index_put((lib.tensor([0, 0, 2]),), x[1:] ** 2, accumulate)

        return lib.func.jvp(write, (ramp(lib, 4),), (ramp(lib, 4).cos(),))

    agree(scenario)


def test_inference_mode_stops_tangents_but_not_jvp(lib):
    forward_ad, x = lib.autograd.forward_ad, ramp(lib, 2)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, x)
        with lib.inference_mode():
            square = dual * dual
            assert forward_ad.unpack_dual(dual).tangent is None
        assert forward_ad.unpack_dual(square + dual).tangent.tolist() == x.tolist()
    with lib.inference_mode():
        assert lib.func.jvp(lambda y: y * 2, (x,), (x,))[1].tolist() == (x * 2).tolist()


def test_watchers_do_not_see_tangents_being_computed():
    x = gradsmith.zeros(2)
    with gradsmith.autograd.detect_anomaly(), gradsmith.trace() as steps:
        _, tangent = gradsmith.func.jvp(lambda y: y.sqrt() * y, (x,), (x,))
    assert tangent.isnan().all()
    assert not steps.steps


def test_an_op_takes_no_longer_for_the_history_behind_it():
    def seconds(weight):
        start = time.perf_counter()
        gradsmith.func.jvp(lambda y: y * weight, (gradsmith.ones(()),), (gradsmith.ones(()),))
        return time.perf_counter() - start

    young = old = gradsmith.ones((), requires_grad=True) + 1
    for _ in range(100_000):
        old = old + 1
    assert min(seconds(old) for _ in range(10)) < 10 * min(seconds(young) for _ in range(10))


@pytest.mark.parametrize("tracked", [False, True])
def test_jacobians_and_hessians_by_forward_mode(agree, tracked):
    def scenario(lib):
        functional = lib.autograd.functional
        x, w = ramp(lib, 2).requires_grad_(tracked), ramp(lib, 6).reshape(2, 3)
        options = {"vectorize": True}
        jacobian = functional.jacobian(
            lambda a, b: (a.sin()[:, None] * b, ramp(lib, 2)), (x, w), strategy="forward-mode", **options
        )
        options["outer_jacobian_strategy"] = "forward-mode"
        single = functional.hessian(lambda a: (a**4).sum(), x, **options)
        pair = functional.hessian(lambda a, b: (a[:, None] * b).sin().sum(), (x, w), **options)
        third = lib.autograd.grad(single.sum() + jacobian[0][0].sum(), x) if tracked else ()
        return [list(row) for row in (*jacobian, *pair)], single, third

    agree(scenario)
