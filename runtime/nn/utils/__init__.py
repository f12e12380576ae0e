"""Tools for gradients, weights and sequences."""

from gradsmith._compat.absences import explain_absences as _explain_absences
from gradsmith.nn.utils import parametrizations, parametrize, rnn
from gradsmith.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_, clip_grads_with_norm_, get_total_norm
from gradsmith.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters
from gradsmith.nn.utils.spectral_norm import remove_spectral_norm, spectral_norm
from gradsmith.nn.utils.weight_norm import remove_weight_norm, weight_norm

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "clip_grads_with_norm_",
    "get_total_norm",
    "parameters_to_vector",
    "parametrizations",
    "parametrize",
    "remove_spectral_norm",
    "remove_weight_norm",
    "rnn",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]

_LAZY = {name: name for name in ("fusion", "init", "memory_format", "prune", "stateless")} | {"skip_init": "init"}
_LAZY |= {f"fuse_{layer}_bn_{form}": "fusion" for layer in ("conv", "linear") for form in ("eval", "weights")}
_LAZY |= {f"convert_conv{dims}d_weight_memory_format": "memory_format" for dims in (2, 3)}
_explain_absences(__name__, _LAZY)
for _module in (parametrize.__name__, rnn.__name__):
    _explain_absences(_module)
