"""Devices. Any of PyTorch's can be named, and tensors live on the CPU or on one CUDA card."""

from typing import final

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


DeviceName = device | str | int | None
CPU = device("cpu")
_card = device("cuda")


def device_of(on_cuda: bool) -> device:
    return _card if on_cuda else CPU


def open_device(where: DeviceName) -> bool:
    """Makes a device ready for tensors, and says whether it is the card. None is the CPU."""
    global _card
    if where is None or where is CPU or where == "cpu":
        return False
    if where is _card:
        return True
    named = device(where)
    if named.type == "cuda":
        from .cuda._card import start

        if (index := start(named.index).index) != _card.index:
            _card = device("cuda", index)
    elif named.type != "cpu":
        raise RuntimeError(f"gradsmith cannot put tensors on '{named.type}': it runs on 'cpu' and 'cuda'")
    return named.type == "cuda"
