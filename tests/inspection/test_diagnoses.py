"""why_no_grad and anomaly mode."""

import pytest

import gradsmith
from gradsmith import why_no_grad
from gradsmith.autograd import detect_anomaly, set_detect_anomaly


@pytest.fixture
def x():
    return gradsmith.tensor([0.0, 2.0], requires_grad=True)


def test_each_reason_has_its_sentence(x):
    middle, constant = x * 2, gradsmith.ones(2)
    loss = (middle * constant).sum()
    assert "not a leaf" in why_no_grad(loss, middle)
    assert "does not require grad" in why_no_grad(loss, constant)
    assert "int64" in why_no_grad(loss, constant.long())
    assert "not reachable" in why_no_grad(loss, gradsmith.ones(1, requires_grad=True))
    assert "detect_anomaly" in why_no_grad(loss.detach(), x)
    assert "has not run yet" in why_no_grad(loss, x)
    loss.backward()
    assert "Nothing is wrong" in why_no_grad(loss, x)
    x.grad = None
    assert "cleared" in why_no_grad(loss, x)


def test_the_unused_output_of_a_reached_node_is_not_reachable(x):
    used, unused = x.unbind()
    assert "not reachable" in why_no_grad(used * 2, unused)


def by_detach(y):
    return y.detach()


def by_no_grad(y):
    with gradsmith.no_grad():
        return y + 1


def by_argmax(y):
    return y.argmax()


def by_conversion(y):
    return y.long()


def by_a_write(y):
    result = gradsmith.zeros(3)
    result[1:] = y > 0
    return result


@pytest.mark.parametrize(
    ("cut", "cause", "line"),
    [
        (by_detach, "detach()", 1),
        (by_no_grad, "no_grad", 2),
        (by_argmax, "non-differentiable argmax", 1),
        (by_conversion, "conversion", 1),
        (by_a_write, "non-differentiable gt", 2),
    ],
)
def test_anomaly_mode_names_the_line_that_cut_the_path(x, cut, cause, line):
    weight = gradsmith.ones((), requires_grad=True)
    with detect_anomaly():
        x.detach().sum()  # This cut is not on the way to the loss.
        result = cut(x.sin())
        loss = (result * 2 * weight).sum()
    for sentence in (why_no_grad(loss, x), why_no_grad(loss, result)):
        assert f"{cause} " in sentence
        assert f"{__file__}:{cut.__code__.co_firstlineno + line} " in sentence


def test_an_unused_tensor_is_not_blamed_on_a_cut(x):
    with detect_anomaly():
        unused = gradsmith.ones(1, requires_grad=True)
        unused.detach()
        loss = x.detach().sum()
    assert "was not computed from it" in why_no_grad(loss, unused)


def test_the_first_nan_names_the_node_the_formula_and_the_line(x):
    with detect_anomaly():
        root = (x * 1).sqrt()
        with pytest.raises(RuntimeError) as caught:
            (root * 0).sum().backward()
    message = str(caught.value)
    assert message.startswith("Function 'SqrtBackward0' returned nan values in its 0th output")
    assert root.grad_fn.formula["self"] in message
    assert message.endswith("root = (x * 1).sqrt()")
    assert x.grad is None


def test_a_nan_from_a_function_names_the_call_of_apply(x):
    class Bad(gradsmith.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.sum())
        backward = staticmethod(lambda ctx, grad: gradsmith.full((2,), gradsmith.nan))

    with detect_anomaly(), pytest.raises(RuntimeError, match=r"(?s)'BadBackward'.*Bad\.apply\(x\)"):
        Bad.apply(x).backward()


def test_other_errors_gain_the_forward_line(x):
    with detect_anomaly(check_nan=False):
        (x.sqrt() * 0).sum().backward()
        y = x.exp()
        with pytest.raises(RuntimeError, match="inplace") as caught:
            y.add_(1).sum().backward()
    assert caught.value.__notes__[0].endswith("y = x.exp()")


def test_the_mode_is_set_and_restored(x):
    set_detect_anomaly(True)
    try:
        with set_detect_anomaly(False):
            (x.sqrt() * 0).sum().backward()
        assert gradsmith.is_anomaly_enabled()
    finally:
        set_detect_anomaly(False)
    assert not gradsmith.is_anomaly_enabled()


@pytest.mark.parametrize(
    ("cut", "cause"),
    [
        (lambda y: y.data, ".data"),
        (lambda y: y.detach_(), "detach"),
        (lambda y: y.argmax(), "the non-differentiable argmax"),
    ],
)
def test_the_cut_is_named_with_its_line(x, cut, cause):
    with detect_anomaly():
        loss = (cut(x * 2) * gradsmith.ones(2, requires_grad=True)).sum()
    answer = why_no_grad(loss, x)
    assert f"loss: {cause}" in answer
    assert f"test_diagnoses.py:{cut.__code__.co_firstlineno} " in answer
