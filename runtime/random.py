"""Random number generators. The same seed gives the same stream as PyTorch's CPU generator."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

from gradsmith import _C
from gradsmith._compat.generator_state import as_ours, as_pytorchs
from gradsmith._device import ON_CUDA, ON_META, device, device_of, open_device
from gradsmith._dtypes import uint8

if TYPE_CHECKING:
    from gradsmith._tensor import Tensor

__all__ = ["Generator", "default_generator", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]

_PYTORCH_DEFAULT_SEED = 67280421310721


class Generator:
    """A stream of random numbers, for the `generator=` argument of random ops."""

    # It is only ever written in place, because an op on another thread may be holding its address.
    _state: bytearray
    _on_cuda = False

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        generator = super().__new__(cls)
        generator._state = _C.seeded_state(_PYTORCH_DEFAULT_SEED)
        return generator

    def __init__(self, device: device | str | None = None) -> None:
        if (code := open_device(device)) == ON_META:
            raise RuntimeError("a Generator cannot be on meta, where nothing is drawn")
        self._on_cuda = code == ON_CUDA

    def __setstate__(self, attributes: dict[str, Any] | tuple[int, object, "Tensor"]) -> None:
        if isinstance(attributes, tuple):  # as PyTorch pickles one
            self.set_state(attributes[2])
            return
        self._restore(bytearray(attributes["_state"]))
        vars(self).update(attributes, _state=self._state)

    @property
    def device(self) -> device:
        return device_of(self._on_cuda)

    def manual_seed(self, seed: int) -> Self:
        if not -(2**63) <= seed < 2**64:
            raise ValueError(f"Overflow when unpacking the seed {seed}: it must fit in 64 bits")
        self._restore(_C.seeded_state(seed))
        return self

    def seed(self) -> int:
        """Seeds the stream from the system's randomness, and returns the seed."""
        return self.manual_seed(int.from_bytes(os.urandom(8)) >> 11).initial_seed()

    def initial_seed(self) -> int:
        return _C.seed_of_state(self._state) or 0

    def get_state(self) -> "Tensor":
        """On the CPU it is in PyTorch's layout, so either library goes on with the other's stream."""
        return _C.tensor_from_data(list(self._state if self._on_cuda else as_pytorchs(self._state)), uint8)

    def set_state(self, new_state: "Tensor") -> Self:
        if not isinstance(new_state, _C.TensorBase) or new_state.dtype is not uint8:
            raise TypeError("a generator's state must be a uint8 tensor, as get_state() gives")
        self._restore(as_ours(bytes(new_state.flatten().tolist())))
        return self

    def _restore(self, state: bytearray) -> None:
        if witness := _C.recording_witness():
            witness.refuse("sets the state of a random generator")
        if _C.seed_of_state(state) is None:
            raise RuntimeError("this is not the state of a gradsmith generator, or of PyTorch's CPU generator")
        self._state[:] = state


default_generator = Generator()
default_generator.seed()
# It exists from the start, so that it can be seeded before the card is opened, or where there is none.
_cuda_generator = Generator()
_cuda_generator._on_cuda = True
_cuda_generator.seed()


def manual_seed(seed: int) -> Generator:
    """Seeds the default generators of the CPU and of CUDA."""
    _cuda_generator.manual_seed(int(seed))
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    return manual_seed(default_generator.seed()).initial_seed()


def initial_seed() -> int:
    return default_generator.initial_seed()


def get_rng_state() -> "Tensor":
    return default_generator.get_state()


def set_rng_state(new_state: "Tensor") -> None:
    default_generator.set_state(new_state)


@contextlib.contextmanager
def fork_rng(
    devices: Iterable[object] | None = None, enabled: bool = True, *, device_type: str | None = None
) -> Iterator[None]:
    """Puts the default generators back on leaving. The card's is left out if `devices` is empty."""
    if device_type not in (None, "cpu", "cuda", "meta"):
        raise RuntimeError(f"gradsmith has no generators for the device {device_type!r}")
    has_card = device_type in (None, "cuda") and (devices is None or list(devices))
    generators = [default_generator, _cuda_generator] if has_card else [default_generator]
    enabled = enabled and device_type != "meta"
    states = [(generator, generator.get_state()) for generator in generators if enabled]
    try:
        yield
    finally:
        for generator, state in states:
            generator.set_state(state)
