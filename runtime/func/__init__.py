"""Differentiation and batching as transforms of functions. The transforms nest, and work inside ordinary autograd."""

from gradsmith._compat.absences import explain_absences

from ._functional_call import functional_call, stack_module_state
from ._grad import grad, grad_and_value
from ._jacobians import hessian, jacfwd, jacrev, linearize
from ._jvp import jvp
from ._vjp import vjp
from ._vmap import vmap

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "linearize",
    "stack_module_state",
    "vjp",
    "vmap",
]

explain_absences(__name__)
