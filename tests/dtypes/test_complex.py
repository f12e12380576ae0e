"""Complex numbers, beyond the first derivatives of PyTorch's op samples."""

import cmath
import math

import pytest
from agreement import assert_agree, assert_same_results

import gradsmith
from gradsmith import linalg

FUNCTIONS = {
    "arithmetic": lambda z: (z * z.conj() + 1 / z - z**1.5).exp().sqrt().log(),
    "inverse trigonometry": lambda z: z.asin() + z.acos() * z.atan() + z.acosh().tanh(),
    "parts": lambda z: gradsmith.polar(z.abs(), z.angle() * z.real) + z.sgn(),
    "products": lambda z: (z @ z.mH).prod(0) + z.cumsum(1).cumprod(0).var(1),
    "transforms": lambda z: gradsmith.fft.rfft(gradsmith.fft.hfft(gradsmith.fft.ifft2(z), 5)),
    "cholesky": lambda z: linalg.cholesky(z @ z.mH + gradsmith.eye(3), upper=True),
    "solving": lambda z: linalg.solve(z, z.mT) * linalg.det(z) + linalg.slogdet(z)[0] + linalg.pinv(z),
    "factors": lambda z: linalg.qr(z).R + linalg.eigh(z + z.mH)[1].abs() + gradsmith.matmul(*linalg.svd(z)[::2]),
    "stft": lambda z: gradsmith.istft(z, 3, 1, 2, z[0, :2] + 2, return_complex=True),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives_of_two_orders_and_both_modes_match_finite_differences(name):
    gradsmith.manual_seed(1)
    z = gradsmith.randn(3, 3, dtype=gradsmith.complex128, requires_grad=True)
    assert gradsmith.autograd.gradcheck(FUNCTIONS[name], z, check_forward_ad=True)
    assert gradsmith.autograd.gradgradcheck(FUNCTIONS[name], z)


def test_a_gradient_that_is_not_conjugated_fails_the_check():
    class Square(gradsmith.autograd.Function):
        @staticmethod
        def forward(ctx, z):
            ctx.save_for_backward(z)
            return z * z

        @staticmethod
        def backward(ctx, grad):
            return grad * 2 * ctx.saved_tensors[0]

    z = gradsmith.tensor([1 + 2j], dtype=gradsmith.complex128, requires_grad=True)
    assert not gradsmith.autograd.gradcheck(Square.apply, z, raise_exception=False)


@pytest.mark.parametrize(
    "name", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam", "LBFGS"]
)
def test_optimizers_take_pytorchs_steps(name):
    def train(T):
        z, target = T.nn.Parameter(T.randn(5, dtype=T.complex128)), T.randn(5, dtype=T.complex128)
        optimizer = getattr(T.optim, name)([z], lr=0.1)

        def closure():
            optimizer.zero_grad()
            loss = (z * z - target).abs().square().sum()
            loss.backward()
            T.nn.utils.clip_grad_norm_([z], 100)
            return loss

        for _ in range(3):
            optimizer.step(closure)
        return [z.detach()]

    assert_same_results(train, (1e-6, 1e-8))


def test_changes_in_place_have_pytorchs_gradients():
    def program(T):
        z = T.randn(3, 4, dtype=T.complex128, requires_grad=True)
        y = T.zeros(3, 6, dtype=T.complex128)
        y[:, :4] = z * 2j
        y[0] = 1 - 1j
        y[1].mul_(z[0, 0])
        y += z.real.sum()
        return y, *T.autograd.grad(y.abs().sum(), z)

    assert_same_results(program)


def test_a_change_through_a_real_view_is_seen_or_refused():
    z = gradsmith.ones(2, dtype=gradsmith.complex64)
    z.imag = 3
    assert z.tolist() == [1 + 3j] * 2
    with pytest.raises(RuntimeError, match="real view"):
        (z.requires_grad_() * 2).real.mul_(2)


def test_a_loss_that_depends_on_a_vectors_phase_has_no_gradient():
    z = gradsmith.randn(3, 3, dtype=gradsmith.complex128, requires_grad=True)
    for vectors in (linalg.eigh(z + z.mH)[1], linalg.svd(z).U):
        with pytest.raises(RuntimeError, match="phase"):
            (1000 * vectors.real).sum().backward()


@pytest.mark.parametrize("name", ["bartlett", "blackman", "hamming", "hann", "kaiser"])
def test_windows_are_pytorchs(name):
    for length, periodic in ((0, True), (1, True), (8, True), (9, False)):
        assert_agree(lambda T, n=length, p=periodic: getattr(T, f"{name}_window")(n, p, dtype=T.float64))


def test_frequencies_are_pytorchs():
    assert_agree(lambda T: [make(count, 0.1) for make in (T.fft.fftfreq, T.fft.rfftfreq) for count in (1, 6, 7)])


def test_a_real_result_can_be_written_to_a_complex_out():
    assert_agree(lambda T: T.mul(T.arange(3.0), 2, out=T.full((3,), 1j)))


@pytest.mark.parametrize("method", ["float", "double", "half", "bfloat16"])
def test_converting_a_module_to_a_real_dtype_leaves_its_complex_parameters(method):
    weights = gradsmith.nn.ParameterList([gradsmith.ones(2), gradsmith.full((2,), 1j)])
    getattr(weights, method)()
    assert weights[0].dtype is getattr(gradsmith, method)
    assert weights[1].tolist() == [1j, 1j]


def test_numbers_meet_a_complex_tensor_on_its_device():
    z = gradsmith.empty(3, 4, dtype=gradsmith.complex64, device="meta", requires_grad=True)
    result = gradsmith.fft.fft((z + 2j - gradsmith.tensor(1.0)) ** 2).masked_fill(z.real > 0, 1j)
    (grad,) = gradsmith.autograd.grad(result.abs().sum(), z)
    assert (grad.shape, grad.dtype, grad.is_meta) == (z.shape, z.dtype, True)


def test_roots_of_special_values_are_those_of_cmath():
    values = [complex(a, b) for a in (0.0, -4.0, 4.0, math.inf, -math.inf) for b in (0.0, -0.0, math.inf, -math.inf)]
    assert gradsmith.tensor(values, dtype=gradsmith.complex128).sqrt().tolist() == list(map(cmath.sqrt, values))
