"""Recurrent layers, and their single steps."""

from __future__ import annotations

import math
import warnings
from typing import Any

import gradsmith
from gradsmith._autocast import is_autocast_enabled
from gradsmith._tensor import Tensor
from gradsmith.nn import functional, init
from gradsmith.nn._packed_sequence import PackedSequence
from gradsmith.nn.modules._recurrence import Cell, State
from gradsmith.nn.modules._settings import Device, Dtype, new_parameter
from gradsmith.nn.modules.module import Module
from gradsmith.nn.parameter import Parameter

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


class _Recurrent(Module):
    input_size: int
    hidden_size: int

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly within `1 / sqrt(hidden_size)` of zero."""
        bound = 1 / math.sqrt(self.hidden_size) if self.hidden_size else 0.0
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _initial_state(self, rows: Tensor, given: Any, shapes: list[tuple[int, ...]]) -> State:
        """Zeros, or what was given once it has been checked."""
        name = type(self).__name__
        if rows.size(-1) != self.input_size:
            raise RuntimeError(f"{name} has input_size={self.input_size}, and its input has {rows.size(-1)} features")
        if given is None:
            return tuple(rows.new_zeros(shape) for shape in shapes)
        state = (given,) if isinstance(given, Tensor) else tuple(given)
        if (found := [tuple(part.shape) for part in state]) != shapes:
            wanted, got = (" and ".join(map(str, side)) for side in (shapes, found))
            raise RuntimeError(f"{name} expected a hidden state of shape {wanted}, got {got}")
        return state

    def _describe(self, **usual: object) -> str:
        unusual = [f", {name}={getattr(self, name)}" for name, value in usual.items() if getattr(self, name) != value]
        return f"{self.input_size}, {self.hidden_size}{''.join(unusual)}"


class RNNBase(_Recurrent):
    """Stacked layers that run along a sequence, in one direction or both.

    The input is (length, batch, features), or (batch, length, features) with `batch_first`, or has no batch, or is a
    `PackedSequence`. A state is (layers * directions, batch, features). `dropout` acts between the layers.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: Dtype = None,
    ) -> None:
        super().__init__()
        if mode not in _GATES:
            raise ValueError(f"mode must be one of {', '.join(_GATES)}, not {mode!r}")
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"dropout must be a probability, not {dropout!r}")
        if not all(isinstance(flag, bool) for flag in (bias, batch_first)):
            raise TypeError(f"bias and batch_first must be True or False, not {bias!r} and {batch_first!r}")
        if min(input_size, hidden_size, num_layers) <= 0 or not 0 <= proj_size < hidden_size:
            raise ValueError("input_size, hidden_size and num_layers must be positive, and proj_size below hidden_size")
        if dropout and num_layers == 1:
            warnings.warn("dropout acts between recurrent layers, so with num_layers=1 it does nothing", stacklevel=3)
        self.mode, self.input_size, self.hidden_size, self.num_layers = mode, input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        gates, width = _GATES[mode] * hidden_size, proj_size or hidden_size
        self._all_weights: list[list[str]] = []
        for layer in range(num_layers):
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (gates, width * (1 + bidirectional) if layer else input_size),
                "weight_hh": (gates, width),
            }
            shapes |= {"bias_ih": (gates,), "bias_hh": (gates,)} if bias else {}
            shapes |= {"weight_hr": (proj_size, hidden_size)} if proj_size else {}
            for suffix in self._suffixes(layer):
                self._all_weights.append([name + suffix for name in shapes])
                for name, shape in shapes.items():
                    self.register_parameter(name + suffix, new_parameter(shape, device, dtype))
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """The parameters of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights(self) -> list[Tensor | None]:
        return [getattr(self, name, None) for names in self._all_weights for name in names]

    @_flat_weights.setter
    def _flat_weights(self, weights: list[Tensor | None]) -> None:
        """PyTorch caches the weights in this list, so programs refresh it. Here each call reads the attributes."""
        if list(map(id, weights)) != list(map(id, self._flat_weights)):
            warnings.warn("the layer reads its weights by name; assign to weight_hh_l0 and so on", stacklevel=3)

    def flatten_parameters(self) -> None:
        """cuDNN wants the weights in one block. These kernels read them where they are, so this does nothing."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at every step, and every layer's final state."""
        if isinstance(input, PackedSequence):
            counts = input.batch_sizes.tolist()
            initial = self._initial_state(input.data, hx, self._state_shapes(counts[0]))
            rows, final = self._run(input.data, counts, _reordered(initial, input.sorted_indices))
            output: Any = input._replace(data=rows)
            final = _reordered(final, input.unsorted_indices)
        elif input.ndim == 2:
            initial = self._initial_state(input, hx, self._state_shapes())
            output, final = self._run(input, [1] * len(input), tuple(part.unsqueeze(1) for part in initial))
            final = tuple(part.squeeze(1) for part in final)
        elif input.ndim == 3:
            steps = input.transpose(0, 1) if self.batch_first else input
            length, batch, _ = steps.shape
            initial = self._initial_state(steps, hx, self._state_shapes(batch))
            rows, final = self._run(steps.flatten(0, 1), [batch] * length, initial)
            output = rows.unflatten(0, (length, batch)).transpose(0, int(self.batch_first))
        else:
            raise ValueError(f"{type(self).__name__} takes a 2-D or 3-D input, not a {input.ndim}-D one")
        return output, final if self.mode == "LSTM" else final[0]

    def _state_shapes(self, *batch: int) -> list[tuple[int, ...]]:
        widths = [self.proj_size or self.hidden_size, self.hidden_size][: 1 + (self.mode == "LSTM")]
        return [(self.num_layers * (1 + self.bidirectional), *batch, width) for width in widths]

    def _run(self, rows: Tensor, counts: list[int], initial: State) -> tuple[Tensor, State]:
        if not counts:
            raise RuntimeError(f"{type(self).__name__} needs a sequence of at least one step")
        if rows.dtype is not (dtype := self.weight_ih_l0.dtype) and not is_autocast_enabled(rows.device.type):
            raise ValueError(f"the input is {rows.dtype}, and the weights are {dtype}; convert one of them")
        starts, finals = zip(*(part.unbind() for part in initial), strict=True), []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                rows = functional.dropout(rows, self.dropout, self.training)
            outputs = []
            for direction, suffix in enumerate(self._suffixes(layer)):
                weights: list[Any] = [getattr(self, name + suffix, None) for name in Cell._fields[1:]]
                output, final = Cell(self.mode, *weights).run(rows, counts, next(starts), direction == 1)
                outputs.append(output)
                finals.append(final)
            rows = gradsmith.cat(outputs, 1) if self.bidirectional else outputs[0]
        return rows, tuple(gradsmith.stack(parts) for parts in zip(*finals, strict=True))

    def extra_repr(self) -> str:
        return self._describe(proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False)


class RNN(RNNBase):
    """Elman's network: the state is the tanh or relu of a linear function of the input and the last state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Device = None,
        dtype: Dtype = None,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
        options = (num_layers, bias, batch_first, dropout, bidirectional, 0, device, dtype)
        super().__init__(f"RNN_{nonlinearity.upper()}", input_size, hidden_size, *options)
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Long short-term memory. The state is a pair (hidden, cell), and the gates are in the order i, f, g, o."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: Dtype = None,
    ) -> None:
        options = (num_layers, bias, batch_first, dropout, bidirectional, proj_size, device, dtype)
        super().__init__("LSTM", input_size, hidden_size, *options)


class GRU(RNNBase):
    """Gated recurrent units. The gates are in the order reset, update, new."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Device = None,
        dtype: Dtype = None,
    ) -> None:
        options = (num_layers, bias, batch_first, dropout, bidirectional, 0, device, dtype)
        super().__init__("GRU", input_size, hidden_size, *options)


class RNNCellBase(_Recurrent):
    """One step, on (batch, features) or (features). The state defaults to zeros."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, device: Device = None, dtype: Dtype = None
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        gates = num_chunks * hidden_size
        self.weight_ih = new_parameter((gates, input_size), device, dtype)
        self.weight_hh = new_parameter((gates, hidden_size), device, dtype)
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, new_parameter((gates,), device, dtype) if bias else None)
        self.reset_parameters()

    def _step(self, mode: str, input: Tensor, hx: Any) -> State:
        if input.ndim not in (1, 2):
            raise ValueError(f"{type(self).__name__} takes a 1-D or 2-D input, not a {input.ndim}-D one")
        state = self._initial_state(input, hx, [(*input.shape[:-1], self.hidden_size)] * (1 + (mode == "LSTM")))
        cell = Cell(mode, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        if input.ndim == 2:
            return cell.step(cell.project(input), state)
        state = cell.step(cell.project(input.unsqueeze(0)), tuple(part.unsqueeze(0) for part in state))
        return tuple(part.squeeze(0) for part in state)

    def extra_repr(self) -> str:
        return self._describe(bias=True)


class RNNCell(RNNCellBase):
    """One step of an `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Device = None,
        dtype: Dtype = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        if self.nonlinearity not in ("tanh", "relu"):
            raise RuntimeError(f"nonlinearity must be 'tanh' or 'relu', not {self.nonlinearity!r}")
        return self._step(f"RNN_{self.nonlinearity.upper()}", input, hx)[0]

    def extra_repr(self) -> str:
        return self._describe(bias=True, nonlinearity="tanh")


class LSTMCell(RNNCellBase):
    """One step of an `LSTM`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Device = None, dtype: Dtype = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        hidden, cell = self._step("LSTM", input, hx)
        return hidden, cell


class GRUCell(RNNCellBase):
    """One step of a `GRU`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Device = None, dtype: Dtype = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step("GRU", input, hx)[0]


def _reordered(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple(part.index_select(1, order) for part in state)
