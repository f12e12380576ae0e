"""Under `create_graph=True`, runs a large fused op's gradients as one more fused op, which is compiled on first use.

Its Node saves only what the first one did, and its own gradients are compiled in the same way.
"""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from gradsmith._op_files import op_cache
from gradsmith._op_module import OpDetails

LEAST_ELEMENTS = 1 << 16
"""Below it, the intermediates are too small to be worth a compilation. The core has the same number."""
Builder = Callable[[bytes, str], tuple[ModuleType, OpDetails]]
Loader = Callable[[ModuleType, OpDetails], ModuleType]


@functools.cache
def _compiled(
    build: Builder,
    details: OpDetails,
    full_name: str,
    wanted: tuple[int, ...],
    absent: frozenset[int],
    load: Loader | None,
) -> tuple[Callable[..., Any], list[int], dict[str, Any]] | None:
    """None where the formulas must run op by op: with no compiler, or if an op file cannot say them."""
    if not details.has("@text") or not op_cache.compiler_digest():
        return None
    from gradsmith.compiler import CompileError
    from gradsmith.compiler.build.kernels import generator_of
    from gradsmith.compiler.emit.gradient_entries import gradient_file

    try:
        with op_cache.loading:
            op = generator_of(details.of("@text")["text"], details.file).library.ops[full_name]
            text, name, taken = gradient_file(op, wanted, absent)
        module, own = build(text.encode(), f"<gradients of {op.name}>")
    except CompileError:
        return None
    return getattr(load(module, own) if load else module, name), taken, details.portable_forms()[full_name]


def recorded_gradients(
    build: Builder,
    details: OpDetails,
    full_name: str,
    wanted: tuple[int, ...],
    absent: frozenset[int],
    values: Sequence[Any],
    shape: Sequence[int],
    load: Loader | None = None,
) -> list[Any] | None:
    """`values` are the arguments, the results and their gradients. Each gradient has the call's whole `shape`."""
    if (found := _compiled(build, details, full_name, wanted, absent, load)) is None:
        return None
    function, taken, form = found
    count = len(form["parameters"])
    dim = values[form["along"]] if form["along"] >= 0 else -1

    def whole(tensor: Any) -> Any:
        return tensor if tensor.ndim == len(shape) else tensor.unsqueeze(dim).expand(shape)

    gradients = function(*[values[at] if at < count else whole(values[at]) for at in taken])
    return list(map(whole, gradients if len(wanted) > 1 else [gradients]))
