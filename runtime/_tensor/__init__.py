"""Tensor. Its ops, operators and indexing are C; here are its conversions and Python's protocols."""

from __future__ import annotations

import builtins
import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from gradsmith import _C, _dtypes, _memory, _ops
from gradsmith._device import CPU, ON_CPU, ON_CUDA, device_of, open_device
from gradsmith._device import device as _device
from gradsmith._dtypes import dtype as _dtype
from gradsmith._hooks import RemovableHandle, register
from gradsmith._interop import cuda_arrays, dlpack
from gradsmith._interop.numpy_arrays import convert_array, from_numpy, to_numpy
from gradsmith._tensor import memory_formats, overriding, pinned
from gradsmith._tensor.legacy_types import TYPE_NAMES, check_legacy_device, from_legacy_arguments
from gradsmith._tensor.printing import format_tensor
from gradsmith._tensor.raw_bytes import bytes_of, from_bytes

if TYPE_CHECKING:
    from numpy.typing import NDArray

_Subclass = TypeVar("_Subclass", bound=_C.TensorBase)


def _converter(name: str, dtype: _dtype) -> Callable[..., Tensor]:
    op_name = "_as" if dtype is _dtypes.boolean else "_to_copy"

    def convert(self: Tensor, *, memory_format: memory_formats.memory_format | None = None) -> Tensor:
        if memory_format is not None:
            return self.to(dtype, memory_format=memory_format)
        return self if self.dtype is dtype else getattr(_ops, op_name)(self, dtype)

    convert.__name__ = name
    convert.__doc__ = f"The tensor as {dtype._name}; itself, if it already is."
    return convert


def _converted(result: Any, kind: type[Tensor]) -> Any:
    if isinstance(result, Tensor):
        return result if isinstance(result, kind) else result.as_subclass(kind)
    if type(result) in (tuple, list) or hasattr(result, "_make"):
        return getattr(result, "_make", type(result))([_converted(item, kind) for item in result])
    return result


def _unpickle(
    kind: type[Tensor],
    dtype: _dtype,
    shape: tuple[int, ...],
    data: bytes,
    requires_grad: bool,
    order: Sequence[int] = (),
    device: str = "cpu",
) -> Tensor:
    """`order` permutes the stored dimensions back. Pickles name this function, so it can only gain arguments."""
    if device == "meta":
        values = _ops.empty(shape, dtype=dtype, device=device)
    else:
        values = from_bytes(bytearray(data), dtype).view(shape).to(device, copy=True)
    return Tensor._make_subclass(kind, values.permute(order) if order else values, requires_grad)


class Tensor(_C.TensorBase):
    """A strided array of one dtype, which can record how it was computed."""

    __module__ = "gradsmith"
    __array_priority__ = 1000  # so that `array * tensor` comes here

    def __new__(cls, *args: Any, device: _device | str | None = None) -> Self:
        check_legacy_device(device)
        wraps = len(args) == 1 and isinstance(args[0], Tensor)
        made = from_legacy_arguments(args, args[0].dtype if wraps else _C.get_default_dtype())
        return made if isinstance(made, cls) else Tensor._make_subclass(cls, made)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        method = getattr(cls.__torch_function__, "__func__", cls.__torch_function__)
        if method not in (None, overriding.disabled):
            overriding.watch(cls, method is not vars(Tensor)["__torch_function__"].__func__)
        if sharing := sys.modules.get("gradsmith._tensor.shared_memory"):
            sharing.send_shared(cls)

    # Subclasses

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        """Runs `func` as on plain tensors, and gives its results this class."""
        if not all(issubclass(cls, kind) for kind in types):
            return NotImplemented
        with overriding.with_flag(overriding.NO_SUBCLASSES):
            return _converted(func(*args, **(kwargs or {})), cls)

    def as_subclass(self, cls: builtins.type[_Subclass]) -> _Subclass:
        """The same memory and history, as an instance of another class."""
        with overriding.with_flag(overriding.NOTHING):
            alias: Any = _ops.alias(self)
        alias.__class__ = cls
        return cast(_Subclass, alias)

    # Autograd

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Calls `hook(grad)` whenever this tensor's gradient is computed. A tensor that it returns replaces it."""
        if not self.requires_grad:
            raise RuntimeError("cannot register a hook on a tensor that doesn't require gradient")
        return register(self._gradient_hooks(), hook)

    def register_post_accumulate_grad_hook(self, hook: Callable[[Tensor], None]) -> RemovableHandle:
        """Calls `hook(tensor)` whenever a backward pass has added into this leaf's `.grad`."""
        if not self.requires_grad:
            raise RuntimeError("cannot register a hook on a tensor that doesn't require gradient")
        if not self.is_leaf:
            raise RuntimeError("post accumulate grad hooks cannot be registered on non-leaf tensors")
        return register(_C.table_of(self, "accumulated"), hook)

    def is_inference(self) -> builtins.bool:
        """False: a tensor that was made in `inference_mode` is an ordinary one, with a version."""
        return False

    # Devices and dtypes

    @property
    def device(self) -> _device:
        return device_of(self._device_code)

    def get_device(self) -> builtins.int:
        """The card's index, or -1 on the CPU."""
        index = self.device.index
        return -1 if index is None else index

    def to(
        self,
        *args: Any,
        device: _device | str | None = None,
        dtype: _dtype | None = None,
        non_blocking: builtins.bool = False,
        copy: builtins.bool = False,
        memory_format: memory_formats.memory_format | None = None,
    ) -> Tensor:
        """The tensor on a device and in a dtype, named or taken from another tensor; itself, if nothing changes."""
        if memory_format is not None:
            converted = self.to(*args, device=device, dtype=dtype, non_blocking=non_blocking, copy=copy)
            return memory_formats.lay_out(converted, memory_format)
        rest = list(args)
        if rest and isinstance(rest[0], Tensor) and device is None and dtype is None:
            rest[:1] = rest[0].device, rest[0].dtype
        if (
            rest
            and device is None
            and isinstance(rest[0], _device | str | int | None)
            and not isinstance(rest[0], bool)
        ):
            device = rest.pop(0)
        if rest and dtype is None and isinstance(rest[0], _dtype | type | None):
            dtype = rest.pop(0)
        if len(rest) > 2 or not all(isinstance(flag, bool) for flag in rest):
            raise TypeError(
                f"to() takes a device, a dtype, both, or a tensor, and then non_blocking and copy; got {args}"
            )
        code = self._device_code if device is None else open_device(device)
        if (non_blocking or rest[:1] == [True]) and {code, self._device_code} == {ON_CPU, ON_CUDA}:
            there = (
                pinned.empty_like(self, dtype) if self.is_cuda else _ops.empty_like(self, dtype=dtype, device="cuda")
            )
            return there.copy_(self, True)
        if copy or rest[1:] == [True] or code != self._device_code:
            return _ops._to_copy(self, dtype or self.dtype, code)
        return self if dtype is None or dtype is self.dtype else _ops._as(self, dtype)

    def cpu(self, memory_format: memory_formats.memory_format | None = None) -> Tensor:
        return self if self.is_cpu and memory_format is None else self.to(CPU, memory_format=memory_format)

    def cuda(
        self,
        device: _device | str | builtins.int | None = None,
        non_blocking: builtins.bool = False,
        memory_format: memory_formats.memory_format | None = None,
    ) -> Tensor:
        if device is not None and _device(device).type != "cuda":
            raise RuntimeError(f"Invalid device, must be cuda device, not {device}")
        return self.to("cuda" if device is None else device, non_blocking=non_blocking, memory_format=memory_format)

    def type(self, dtype: Any = None, non_blocking: builtins.bool = False) -> Any:
        """With no argument, a name such as "torch.FloatTensor". With a dtype or such a name, the tensor converted."""
        if dtype is None:
            return TYPE_NAMES[self.dtype].replace(".", "." if self.is_cpu else f".{self.device.type}.")
        if isinstance(dtype, str):
            kinds = {name: kind for kind, name in TYPE_NAMES.items()}
            if (kind := kinds.get(dtype.replace(".cuda.", "."))) is None:
                raise ValueError(f"invalid type: '{dtype}'")
            return self.to("cuda" if ".cuda." in dtype else CPU, kind, non_blocking)
        if dtype is Tensor:
            return self.to(CPU, _C.get_default_dtype(), non_blocking)
        if hasattr(dtype, "dtype"):
            return self.to("cuda" if dtype.is_cuda else CPU, dtype.dtype, non_blocking)
        return self.to(dtype=dtype, non_blocking=non_blocking)

    @property
    def _cdata(self) -> builtins.int:
        """The address of PyTorch's C++ object, by which libraries tell tensors apart."""
        return id(self)

    def element_size(self) -> builtins.int:
        return self.dtype.itemsize

    def new(self, *args: Any, device: _device | str | None = None) -> Tensor:
        """A tensor of this dtype and on this device: `new(2, 3)` takes sizes, and `new([2, 3])` takes data."""
        return from_legacy_arguments(args, self.dtype).to(self.device if device is None else device)

    def is_floating_point(self) -> builtins.bool:
        return self.dtype.is_floating_point

    def is_complex(self) -> builtins.bool:
        return self.dtype.is_complex

    def is_signed(self) -> builtins.bool:
        return self.dtype.is_signed

    is_mkldnn = is_nested = is_quantized = is_sparse = is_sparse_csr = property(lambda _: False)
    is_ipu = is_maia = is_mps = is_mtia = is_vulkan = is_xla = is_xpu = property(lambda _: False)

    # Memory

    @property
    def itemsize(self) -> builtins.int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> builtins.int:
        return self.numel() * self.dtype.itemsize

    @property
    def layout(self) -> _memory.layout:
        return _memory.strided

    def untyped_storage(self) -> _memory.UntypedStorage:
        """The memory that this tensor and its views share."""
        return _memory.UntypedStorage(self)

    def storage(self) -> _memory.TypedStorage:
        return _memory.TypedStorage(self, dtype=self.dtype)

    _is_in_format = memory_formats.is_in_format

    def is_shared(self) -> builtins.bool:
        # Nothing is shared until that module has loaded, and loading it changes how `multiprocessing` sends tensors.
        ask = getattr(sys.modules.get("gradsmith._tensor.shared_memory"), "is_shared", None)
        return ask is not None and ask(self)

    def pin_memory(self) -> Tensor:
        """The tensor in memory from which the card can copy while Python goes on; itself, if it already is."""
        if not self.is_cpu:
            raise RuntimeError(f"only a tensor on the CPU can be pinned, and this one is on {self.device}")
        return self if self.is_pinned() else pinned.empty_like(self).copy_(self)

    def is_pinned(self) -> builtins.bool:
        return self.is_cpu and _C.cuda_is_pinned(self._address())

    def record_stream(self, s: Any) -> None:
        """Keeps the memory from being used again before the stream has done its work. Ops see to that by themselves."""
        _C.cuda_visit(self, s.cuda_stream)

    # Views

    @property
    def T(self) -> Tensor:
        return self.permute(tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Tensor:
        if self.ndim == 1:
            raise RuntimeError("tensor.mT is only supported on matrices or batches of matrices. Got a 1-D tensor.")
        return self.transpose(-min(2, self.ndim), -1)

    @property
    def mH(self) -> Tensor:
        return _ops._conjugate(self.mT)

    @property
    def H(self) -> Tensor:
        return _ops._conjugate(self.t())

    @property
    def real(self) -> Tensor:
        return _ops._real(self)

    @real.setter
    def real(self, value: Tensor | builtins.float) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Tensor:
        if not self.dtype.is_complex:
            raise RuntimeError(f"imag is not implemented for tensors with non-complex dtypes, such as {self.dtype}")
        return _ops._imaginary(self)

    @imag.setter
    def imag(self, value: Tensor | builtins.float) -> None:
        self.imag[...] = value

    def index_put_(self, indices: Sequence[Tensor], values: Tensor, accumulate: builtins.bool = False) -> Tensor:
        """`self[indices] = values`. With `accumulate`, the values are added, once for each time an index appears."""
        positions: list[Tensor] = []
        for index in indices:
            is_mask = index.dtype in (_dtypes.boolean, _dtypes.uint8)
            if is_mask and (not index.ndim or index.shape != self.shape[len(positions) :][: index.ndim]):
                raise IndexError(f"The shape of the mask {list(index.shape)} does not match {list(self.shape)}")
            positions += index.nonzero().unbind(1) if is_mask else (index,)
        return _ops._index_put_(self, positions, values, accumulate)

    def index_put(self, indices: Sequence[Tensor], values: Tensor, accumulate: builtins.bool = False) -> Tensor:
        """The out-of-place form of `index_put_`."""
        return self.clone().index_put_(indices, values, accumulate)

    # NumPy

    def numpy(self, *, force: builtins.bool = False) -> NDArray[Any]:
        """An array on this tensor's own memory."""
        if self.requires_grad and not force and _C.is_grad_enabled():
            raise RuntimeError(
                "Can't call numpy() on a Tensor that requires grad. Use tensor.detach().numpy() instead."
            )
        return to_numpy(self.detach().cpu() if force else self)

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> NDArray[Any]:
        return convert_array(self.numpy(), dtype, copy)

    def __array_wrap__(self, array: NDArray[Any], context: Any = None, return_scalar: builtins.bool = False) -> Tensor:
        """A ufunc of a tensor gives a tensor. As in PyTorch, its bools become uint8."""
        return from_numpy(array.astype("uint8") if array.dtype.kind == "b" else array)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return cuda_arrays.describe(self)

    # DLPack

    def __dlpack__(
        self,
        *,
        stream: builtins.int | None = -1,
        max_version: tuple[builtins.int, builtins.int] | None = None,
        dl_device: tuple[builtins.int, builtins.int] | None = None,
        copy: builtins.bool | None = None,
    ) -> Any:
        if self.requires_grad:
            raise BufferError("cannot export a tensor that requires grad; use tensor.detach()")
        return dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return dlpack.DEVICE_CODES[self.device.type], self.device.index or 0

    # Python's protocols

    def __repr__(self) -> str:
        return format_tensor(self, "tensor(" if builtins.type(self) is Tensor else f"{builtins.type(self).__name__}(")

    def __format__(self, spec: str) -> str:
        return (
            format(self.item(), spec)
            if self.ndim == 0 and builtins.type(self) is Tensor and not self.is_meta
            else object.__format__(self, spec)
        )

    def __complex__(self) -> complex:
        return complex(self.item())

    def __iter__(self) -> Iterator[Tensor]:
        if self.ndim == 0:
            raise TypeError("iteration over a 0-d tensor")
        return iter(self.unbind(0))

    def __reversed__(self) -> Tensor:
        return self[_ops.arange(len(self) - 1, -1, -1, device=self.device)] if self.ndim else self

    def __contains__(self, element: Tensor | builtins.float) -> builtins.bool:
        if not isinstance(matches := self == element, Tensor):
            raise RuntimeError(f"a Tensor holds only numbers, so it cannot contain a {builtins.type(element).__name__}")
        return builtins.bool(matches.any())

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Only the elements are stored, in their order in memory, so that a slice of a data set pickles small."""
        values, order = self.detach(), []
        if not self.is_contiguous() and all(self.stride()):
            outermost_first = sorted(range(self.ndim), key=self.stride().__getitem__, reverse=True)
            values, order = values.permute(outermost_first), sorted(range(self.ndim), key=outermost_first.__getitem__)
        stored = (self.dtype, tuple(values.shape), b"" if self.is_meta else bytes(bytes_of(values)))
        return (
            _unpickle,
            (builtins.type(self), *stored, self.requires_grad, order, str(self.device)),
            vars(self) or None,
        )

    def __copy__(self) -> Self:
        result = Tensor._make_subclass(builtins.type(self), self, self.requires_grad)
        vars(result).update(vars(self))
        return result

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        """Tensors that share memory are copied as tensors that share memory."""
        if not self.is_leaf:
            raise RuntimeError(
                "Only Tensors created explicitly by the user (graph leaves) support the deepcopy protocol"
            )
        storage = self._whole_storage()
        key = ("gradsmith storage", self.device, storage._address(), storage.numel(), self.dtype)
        if key not in memo:
            memo[key] = (storage, storage.clone())
        values = memo[key][1].as_strided(self.shape, self.stride(), self.storage_offset())
        result = memo[id(self)] = Tensor._make_subclass(builtins.type(self), values, self.requires_grad)
        result.grad = copy.deepcopy(self.grad, memo)
        vars(result).update(copy.deepcopy(vars(self), memo))
        return result

    # These come last, because they hide Python's own names from the rest of the class.
    bool = _converter("bool", _dtypes.boolean)
    byte = _converter("byte", _dtypes.uint8)
    int = _converter("int", _dtypes.int32)
    long = _converter("long", _dtypes.int64)
    float = _converter("float", _dtypes.float32)
    double = _converter("double", _dtypes.float64)
    char = _converter("char", _dtypes.int8)
    short = _converter("short", _dtypes.int16)
    cfloat = _converter("cfloat", _dtypes.complex64)
    cdouble = _converter("cdouble", _dtypes.complex128)
    half = _converter("half", _dtypes.float16)
    bfloat16 = _converter("bfloat16", _dtypes.bfloat16)
