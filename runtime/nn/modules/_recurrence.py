"""Runs a recurrent cell along sequences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import gradsmith
from gradsmith import _ops
from gradsmith._tensor import Tensor

# The hidden state, and for an LSTM the cell's, with a row for each sequence.
State: TypeAlias = tuple[Tensor, ...]


class Cell(NamedTuple):
    mode: str
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None
    bias_hh: Tensor | None
    weight_hr: Tensor | None = None

    def project(self, input: Tensor) -> Tensor:
        """The share of the gates that does not depend on the state, which all steps can compute in one product."""
        bias = self.bias_ih
        if bias is not None and self.bias_hh is not None and self.mode != "GRU":
            bias = bias + self.bias_hh
        return _ops.linear(input, self.weight_ih, bias)

    def step(self, projected: Tensor, state: State) -> State:
        if self.mode == "LSTM":
            hidden, cell = _ops._lstm_step(projected, state[0], state[1], self.weight_hh)
            return hidden if self.weight_hr is None else _ops.linear(hidden, self.weight_hr), cell
        if self.mode == "GRU":
            return (_ops._gru_step(projected, state[0], self.weight_hh, self.bias_hh),)
        total = _ops.addmm(projected, state[0], self.weight_hh.t())
        return (total.tanh() if self.mode == "RNN_TANH" else total.relu(),)

    def run(self, rows: Tensor, counts: Sequence[int], initial: State, backwards: bool) -> tuple[Tensor, State]:
        """`rows` holds each step's inputs in turn: `counts` of them, from the longest sequence to the shortest."""
        steps = self.project(rows).split(counts)[:: -1 if backwards else 1]
        active = len(steps[0])
        state, outputs, ended = initial if active == counts[0] else _rows(initial, 0, active), [], []
        for projected in steps:
            if (count := len(projected)) < active:
                ended.append(_rows(state, count, active))
                state = _rows(state, 0, count)
            elif count > active:
                state = _stacked([state, _rows(initial, active, count)])
            active, state = count, self.step(projected, state)
            outputs.append(state[0])
        return gradsmith.cat(outputs[::-1] if backwards else outputs), _stacked(
            [state, *ended[::-1]]
        ) if ended else state


def _rows(state: State, start: int, end: int) -> State:
    return tuple(part[start:end] for part in state)


def _stacked(states: list[State]) -> State:
    return tuple(gradsmith.cat(parts) for parts in zip(*states, strict=True))
