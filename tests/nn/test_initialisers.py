"""With the same seed, nn.init gives PyTorch's values."""

import pytest
import torch
from numpy.testing import assert_allclose

import gradsmith
from gradsmith.nn import init


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("uniform_", ()),
        ("uniform_", (-2, 3)),
        ("normal_", (1, 0.5)),
        ("constant_", (0.25,)),
        ("zeros_", ()),
        ("ones_", ()),
        ("xavier_uniform_", (2.0,)),
        ("xavier_normal_", ()),
        ("kaiming_uniform_", (0.2,)),
        ("kaiming_normal_", (0, "fan_out", "tanh")),
        ("trunc_normal_", (0, 0.02)),
        ("trunc_normal_", (0.5, 1, -1, 1)),
        ("trunc_normal_", (0, 1, 1, 1.9)),
        ("orthogonal_", (2,)),
        ("dirac_", (2,)),
        ("xavier_uniform", ()),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_parameter_is_filled_as_in_pytorch(name, arguments):
    def filled(library):
        library.manual_seed(1)
        parameter = library.nn.Parameter(library.empty(4, 3, 2, dtype=library.float64))
        assert getattr(library.nn.init, name)(parameter, *arguments) is parameter and parameter.is_leaf
        return parameter.detach().numpy()

    assert_allclose(filled(gradsmith), filled(torch), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("name", ["linear", "conv_transpose2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu"])
def test_gains_are_pytorchs(name):
    assert init.calculate_gain(name) == torch.nn.init.calculate_gain(name)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: init.calculate_gain("gelu"), "gelu"),
        (lambda: init.calculate_gain("leaky_relu", True), "slope"),
        (lambda: init.kaiming_normal_(gradsmith.empty(2, 2), mode="fan"), "mode"),
        (lambda: init.xavier_uniform_(gradsmith.empty(2)), "2 dimensions"),
    ],
)
def test_bad_arguments_are_refused(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_a_layer_without_inputs_warns_and_gets_a_zero_bias():
    with pytest.warns(UserWarning, match="no elements"):
        assert gradsmith.nn.Linear(0, 2).bias.tolist() == [0, 0]


@pytest.mark.parametrize("name", ["eye_", "orthogonal_"])
@pytest.mark.parametrize("shape", [(5, 3), (3, 5)])
def test_a_strided_matrix_is_filled_as_in_pytorch(name, shape):
    def filled(library):
        library.manual_seed(1)
        return getattr(library.nn.init, name)(library.empty(shape, dtype=library.float64).t()).numpy()

    assert_allclose(filled(gradsmith), filled(torch), rtol=1e-12, atol=1e-14)
