"""Devices. Any of PyTorch's can be named, and tensors live on the CPU, on one CUDA card, or on `meta`."""

from _thread import _local
from typing import Self, final

from gradsmith import _C

_TYPES = ("cpu", "cuda", "mps", "xpu", "meta")


@final
class device:
    """Where a tensor lives, as in `device("cpu")` or `device("cuda", 0)`."""

    __slots__ = ("_index", "_type")
    _type: str
    _index: int | None

    def __init__(self, type: "str | int | device", index: int | None = None) -> None:
        if isinstance(type, int) and not isinstance(type, bool):
            type = f"cuda:{type}"
        if not isinstance(type, str | device):
            raise TypeError(f"a device is named by a str, an int or a device, not by {type.__class__.__name__}")
        name, colon, number = str(type).partition(":")
        if name not in _TYPES or (colon and not (number.isascii() and number.isdigit())):
            raise RuntimeError(
                f"Invalid device string: '{type}'; expected one of {', '.join(_TYPES)}, with an optional ':index'"
            )
        if index is not None and (colon or index < 0):
            raise RuntimeError(f"a device has one index, which must not be negative; got '{type}' and {index}")
        self._type, self._index = name, int(number) if colon else index

    @property
    def type(self) -> str:
        return self._type

    @property
    def index(self) -> int | None:
        return self._index

    def __str__(self) -> str:
        return self._type if self._index is None else f"{self._type}:{self._index}"

    def __repr__(self) -> str:
        return f"device(type='{self._type}'" + (")" if self._index is None else f", index={self._index})")

    def __eq__(self, other: object) -> bool:
        return (self._type, self._index) == (other._type, other._index) if isinstance(other, device) else NotImplemented

    def __hash__(self) -> int:
        return hash((self._type, self._index))

    def __reduce__(self) -> tuple[object, ...]:
        return device, (str(self),)

    def __enter__(self) -> Self:
        """Makes this the device of the thread's new tensors, where a call names none."""
        _defaults.blocks.append(self)
        _defaults.apply()
        return self

    def __exit__(self, *exception: object) -> None:
        _defaults.blocks.pop()
        _defaults.apply()


DeviceName = device | str | int | None
CPU = device("cpu")
META = device("meta")
_card = device("cuda")
ON_CPU, ON_CUDA, ON_META = range(3)  # the core's numbers


class _Defaults(_local):
    def __init__(self) -> None:
        self.outermost: device | None = None
        self.blocks: list[device] = []

    def apply(self) -> None:
        _C.swap_default_device(self.blocks[-1] if self.blocks else self.outermost)


_defaults = _Defaults()


def set_default_device(device: DeviceName) -> None:
    """Sets the device of this thread's new tensors, where neither a call nor a `with` block names one."""
    _defaults.outermost = None if device is None else type(CPU)(device)
    _defaults.apply()


def get_default_device() -> device:
    return device_of(open_device(_C.default_device()))


def device_of(code: int) -> device:
    return (CPU, _card, META)[code]


def open_device(where: DeviceName) -> int:
    """Makes a device ready for tensors, and gives the core's number for it. None is the CPU."""
    global _card
    if where is None or where is CPU or where == "cpu":
        return ON_CPU
    if where is _card:
        return ON_CUDA
    named = device(where)
    if named.type == "cuda":
        from gradsmith._cuda.card import start

        if (index := start(named.index).index) != _card.index:
            _card = device("cuda", index)
        return ON_CUDA
    if named.type not in ("cpu", "meta"):
        raise RuntimeError(f"gradsmith cannot put tensors on '{named.type}': it runs on 'cpu', 'cuda' and 'meta'")
    return ON_META if named.type == "meta" else ON_CPU
