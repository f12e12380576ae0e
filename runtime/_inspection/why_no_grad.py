"""`gradsmith.why_no_grad`."""

from .. import _C
from .._tensor import Tensor
from ..autograd import _origins
from ..autograd.anomaly_mode import is_anomaly_enabled


def _is_reachable(loss: Tensor, tensor: Tensor) -> bool:
    from .survey import reachable

    root, goal = _C.gradient_edge(loss), _C.gradient_edge(tensor)
    return root[0] is not None and (root == goal or any(goal in node.next_functions for node in reachable([root[0]])))


def _has_run(loss: Tensor) -> bool:
    """A pass leaves no mark but the saved tensors that it frees."""
    from .survey import reachable

    nodes = reachable([loss.grad_fn] if loss.grad_fn else [])
    return any(value is Ellipsis for node in nodes for value in node._stored().values())


def _cut(result: Tensor, source: Tensor | None) -> str | None:
    cut = _origins.find_cut(result, source)
    if cut is None:
        return None
    place = cut.place
    where = "" if place is None else f" at {place.file}:{place.line}" + (f" (`{place.code}`)" if place.code else "")
    return f"{cut.cause} cut the path{where}"


def _why_unreachable(loss: Tensor, tensor: Tensor) -> str:
    opening = "The tensor is not reachable from the loss" + (
        "" if loss.requires_grad else ", which has no graph at all"
    )
    if cut := _cut(loss, tensor):
        return f"{opening}: {cut}."
    if is_anomaly_enabled() or _origins.was_followed(loss):
        return f"{opening}: the loss was not computed from it, or only by way of item(), NumPy or a new tensor."
    return (
        f"{opening}: either it was not used, or a detach(), no_grad or non-differentiable op cut the path; run the "
        "forward pass under autograd.detect_anomaly() and ask again to learn the line."
    )


def why_no_grad(loss: Tensor, tensor: Tensor) -> str:
    """A sentence on why `tensor.grad` is None, or would be after `loss.backward()`.

    If the forward pass ran in anomaly mode, it names the line that cut the path from the tensor to the loss.
    """
    for name, value in (("loss", loss), ("tensor", tensor)):
        if not isinstance(value, Tensor):
            raise TypeError(f"why_no_grad: the {name} must be a Tensor, not {type(value).__name__}")
    if not tensor.requires_grad:
        if cut := _cut(tensor, None):
            return f"The tensor does not require grad: {cut}."
        if not tensor.dtype._has_gradients:
            return f"The tensor does not require grad, and cannot, because its dtype is {tensor.dtype._name}."
        return "The tensor does not require grad; call requires_grad_() on it before computing the loss."
    if not _is_reachable(loss, tensor):
        return _why_unreachable(loss, tensor)
    if not tensor.is_leaf and not tensor.retains_grad:
        return (
            f"The tensor is not a leaf ({type(tensor.grad_fn).__name__} made it), so backward() passes its gradient on "
            "without keeping it; call retain_grad() on it first."
        )
    if tensor.grad is not None:
        return "Nothing is wrong: the loss reaches the tensor, and its .grad is set."
    if _has_run(loss):
        return (
            "The loss reaches the tensor and a backward pass has run, but .grad was cleared since, or the pass left it "
            "out: grad() fills no .grad, nor does a Function or hook that gives None."
        )
    return "The loss reaches the tensor, but backward() has not run yet, or .grad has been cleared since."
