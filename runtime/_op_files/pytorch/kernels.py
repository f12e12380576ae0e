"""Runs an op's kernels on the memory of PyTorch's tensors, and on PyTorch's threads or stream. Nothing is copied."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch

from gradsmith import _C, _dtypes, _ops
from gradsmith._device import ON_CUDA, open_device
from gradsmith._interop.numpy_arrays import as_numpy_has_it, to_numpy
from gradsmith._tensor import Tensor

DTYPES = {getattr(torch, name): dtype for name, dtype in _dtypes.BY_NAME.items() if not dtype.is_complex}
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_TABLE = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
EXCHANGE = _TABLE and (_TABLE, _PLAIN_TYPES, torch.Tensor.is_neg, torch.Tensor._is_zerotensor)
"""What `_C.borrow_all` needs. Older PyTorch has no such table."""
_usable: dict[torch.device, bool] = {}


def can_run_on(device: torch.device) -> bool:
    if device.type != "cuda":
        return bool(device.type == "cpu")
    if device not in _usable:
        try:
            _usable[device] = open_device(str(device)) == ON_CUDA
        except RuntimeError as error:
            _usable[device] = False
            warnings.warn(f"on {device}, gradsmith's ops run unfused, as PyTorch's own ops: {error}", stacklevel=2)
    return _usable[device]


def are_plain(tensors: Sequence[torch.Tensor]) -> bool:
    """Whether they have memory of their own, and nothing is tracing or transforming the call."""
    if torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active() or torch._C._is_tracing():
        return False
    return all(type(x) in _PLAIN_TYPES and not x.is_meta and torch._C._has_storage(x) for x in tensors)


def device_of(arguments: Sequence[Any]) -> torch.device:
    return next(value.device for value in arguments if isinstance(value, torch.Tensor))


def borrow(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    # PyTorch resolves these lazy forms for an operator's tensors, but not for those in a list, as gradients are.
    if value._is_zerotensor():
        value = torch.zeros((), dtype=value.dtype, device=value.device).expand(value.shape)
    elif value.is_neg():
        value = value.resolve_neg()
    dtype = DTYPES[value.dtype]
    return _C.wrap_memory(value, value.data_ptr(), dtype, value.shape, value.stride(), True, value.is_cuda)


def borrow_all(values: Sequence[Any]) -> tuple[Any, ...]:
    return (EXCHANGE and _C.borrow_all(EXCHANGE, tuple(values))) or tuple(map(borrow, values))


class _OnCpu:
    """Results stay in memory from our caching allocator, which spares PyTorch's page faults."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        return _C.as_guest(function, arguments)

    def share(self, tensor: Tensor, dtype: torch.dtype) -> torch.Tensor:
        return torch.from_numpy(to_numpy(_ops._reinterpret(tensor, as_numpy_has_it(tensor.dtype)))).view(dtype)

    def hand_over(self, tensor: Tensor) -> torch.Tensor:
        if _TABLE and (shared := _C.hand_over(_TABLE, tensor)) is not None:
            return shared
        dtype = getattr(torch, tensor.dtype._name)
        if tensor.numel() == 0:
            return torch.empty(tensor.shape, dtype=dtype, device=self.device)
        if tensor._is_read_only() or not tensor.is_contiguous():  # an operator's result may not be one of its inputs
            tensor = self.call(lambda source: source.new_empty(source.shape).copy_(source), (tensor,))
        return self.share(tensor, dtype)


class _OnCuda(_OnCpu):
    """All memory is PyTorch's, because only its allocator knows which streams are using what."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        open_device(str(device))
        self._blocks: dict[int, torch.Tensor] = {}

    def _allocate(self, size: int) -> tuple[torch.Tensor, int]:
        block = torch.empty(size, dtype=torch.uint8, device=self.device)
        self._blocks[block.data_ptr()] = block
        return block, block.data_ptr()

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        stream = torch.cuda.current_stream(self.device).cuda_stream
        return _C.cuda_on_stream(stream, self._allocate, _C.as_guest, (function, arguments))

    def share(self, tensor: Tensor, dtype: torch.dtype) -> torch.Tensor:
        storage = self._blocks[tensor._whole_storage().data_ptr()].untyped_storage()
        return torch.empty(0, dtype=dtype, device=self.device).set_(storage, tensor.storage_offset(), tensor.shape)


ON_CPU = _OnCpu(torch.device("cpu"))


def host_of(arguments: Sequence[Any]) -> _OnCpu:
    device = device_of(arguments)
    return _OnCuda(device) if device.type == "cuda" else ON_CPU


def forward(function: Callable[..., Any], overload: str, arguments: Sequence[Any]) -> Any:
    host = host_of(arguments)
    results = host.call(_C.call_overload, (function, overload, tuple(map(borrow, arguments)), None))
    return host.hand_over(results) if isinstance(results, Tensor) else tuple(map(host.hand_over, results))


def backward(
    function: Callable[..., Any],
    overload: str,
    arguments: Sequence[Any],
    results: Sequence[torch.Tensor],
    grads: Sequence[torch.Tensor | None],
    wanted: Sequence[bool],
) -> list[torch.Tensor]:
    """Makes the Node that the forward pass would have made, and calls it."""
    host = host_of(arguments)
    ours, outputs = tuple(map(borrow, arguments)), tuple(map(borrow, results))
    for argument, want in zip(ours, wanted, strict=True):
        if want:
            argument.requires_grad = True
    _C.call_overload(function, overload, ours, outputs)
    node = next(output.grad_fn for output in outputs if output.grad_fn is not None)
    gradients = host.call(node, tuple(map(borrow, grads)))
    return [
        host.hand_over(gradient)
        for gradient in ((gradients,) if isinstance(gradients, Tensor) else gradients)
        if gradient is not None
    ]
