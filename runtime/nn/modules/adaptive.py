"""The adaptive softmax (Grave et al., 2017)."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.nn.modules._settings import Device, Dtype
from gradsmith.nn.modules.container import ModuleList, Sequential
from gradsmith.nn.modules.linear import Linear
from gradsmith.nn.modules.module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """A softmax over classes sorted by frequency. Those past each cutoff form a cluster, with a narrower projection."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Device = None,
        dtype: Dtype = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if not cutoffs or any(low >= high or high != int(high) for low, high in itertools.pairwise([0, *self.cutoffs])):
            raise ValueError(f"cutoffs must be rising whole numbers from 1 to {n_classes - 1}, not {list(cutoffs)}")
        self.in_features, self.n_classes, self.div_value, self.head_bias = in_features, n_classes, div_value, head_bias
        self.shortlist_size, self.n_clusters = cutoffs[0], len(cutoffs)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (low, high) in enumerate(itertools.pairwise(self.cutoffs), 1):
            sizes = (in_features, int(in_features // div_value**depth), high - low)
            self.tail.append(Sequential(*(Linear(*pair, False, device, dtype) for pair in itertools.pairwise(sizes))))

    def reset_parameters(self) -> None:
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        """Each target's log-probability, and minus their mean. A cluster is computed only for the rows that need it."""
        if target_.ndim > 1 or input_.shape[:-1] != target_.shape:
            raise RuntimeError(f"targets of shape {list(target_.shape)} do not fit inputs of {list(input_.shape)}")
        rows, targets = input_.reshape(-1, input_.size(-1)), target_.reshape(-1)
        if ((targets < 0) | (targets >= self.n_classes)).any():
            raise RuntimeError(f"every target must be from 0 to {self.n_classes - 1}")
        in_head, output = targets, rows.new_zeros(len(rows))
        for number, (low, high) in enumerate(itertools.pairwise(self.cutoffs)):
            members = ((targets >= low) & (targets < high)).nonzero().squeeze(1)
            if len(members):
                in_head = in_head.index_fill(0, members, self.shortlist_size + number)
                scores = self.tail[number](rows[members]).log_softmax(1)
                output = output.index_copy(0, members, scores.gather(1, targets[members, None] - low).squeeze(1))
        output = output + self.head(rows).log_softmax(1).gather(1, in_head[:, None]).squeeze(1)
        return _ASMoutput(output.view(target_.shape), -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probability of every class, for each row."""
        common, clusters = self.head(input).log_softmax(1).split([self.shortlist_size, self.n_clusters], 1)
        rare = (tail(input).log_softmax(1) + clusters[:, number, None] for number, tail in enumerate(self.tail))
        return gradsmith.cat([common, *rare], 1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class of each row."""
        best: Tensor = self.head(input).argmax(1)
        if (is_rare := best >= self.shortlist_size).any():
            best[is_rare] = self.log_prob(input[is_rare]).argmax(1)
        return best
