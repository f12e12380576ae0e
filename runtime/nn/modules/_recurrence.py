"""Runs a recurrent cell along sequences."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import gradsmith
from gradsmith import _ops
from gradsmith._tensor import Tensor

# The hidden state, and for an LSTM the cell's, with a row for each sequence.
State: TypeAlias = tuple[Tensor, ...]
# Fewer would not repay the packing of the weight.
_FEWEST_STEPS = 3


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

    def walk(self, projected: Tensor, state: State, backwards: bool) -> tuple[Tensor, State]:
        """Takes [step, batch, gate], and gives the outputs of all the steps as rows."""
        if len(projected) < _FEWEST_STEPS or self.weight_hr is not None:
            outputs = []
            for each in projected.unbind()[:: -1 if backwards else 1]:
                state = self.step(each, state)
                outputs.append(state[0])
            return gradsmith.cat(outputs[::-1] if backwards else outputs), state
        cell = state[1] if self.mode == "LSTM" else state[0].new_empty(len(state[0]), 0)
        bias = self.bias_hh if self.mode == "GRU" else None
        steps = projected.flip(0) if backwards else projected
        results = _ops._recur(self.mode, state[0], cell, self.weight_hh, steps, bias)
        # The Node keeps the states, so the caller gets a copy that it may change in place.
        rows = results[0].flip(0) if backwards else results[0].clone() if results[0].requires_grad else results[0]
        return _ops._unsafe_view(rows, (rows.shape[0] * rows.shape[1], rows.shape[2])), tuple(
            each[-1] for each in results[: len(state)]
        )

    def run(self, rows: Tensor, counts: Sequence[int], initial: State, backwards: bool) -> tuple[Tensor, State]:
        """`rows` holds each step's inputs in turn: `counts` of them, from the longest sequence to the shortest."""
        shapes = [(len(list(steps)), count) for count, steps in itertools.groupby(counts)]
        projected = self.project(rows)
        parts = projected.split([steps * count for steps, count in shapes]) if shapes[1:] else (projected,)
        stretches = [part.unflatten(0, shape) for part, shape in zip(parts, shapes, strict=True)][
            :: -1 if backwards else 1
        ]
        active = stretches[0].shape[1]
        state, outputs, ended = initial if active == counts[0] else _rows(initial, 0, active), [], []
        for stretch in stretches:
            if (count := stretch.shape[1]) < active:
                ended.append(_rows(state, count, active))
                state = _rows(state, 0, count)
            elif count > active:
                state = _stacked([state, _rows(initial, active, count)])
            output, state = self.walk(stretch, state, backwards)
            active = count
            outputs.append(output)
        joined = gradsmith.cat(outputs[::-1] if backwards else outputs) if outputs[1:] else outputs[0]
        return joined, _stacked([state, *ended[::-1]]) if ended else state


def _rows(state: State, start: int, end: int) -> State:
    return tuple(part[start:end] for part in state)


def _stacked(states: list[State]) -> State:
    return tuple(gradsmith.cat(parts) for parts in zip(*states, strict=True))
