"""Multi-head attention."""

from __future__ import annotations

from gradsmith._tensor import Tensor
from gradsmith.nn import functional, init
from gradsmith.nn.modules._settings import Device, Dtype, new_parameter
from gradsmith.nn.modules.linear import NonDynamicallyQuantizableLinear
from gradsmith.nn.modules.module import Module
from gradsmith.nn.parameter import Parameter

_SEPARATE_WEIGHTS = ("q_proj_weight", "k_proj_weight", "v_proj_weight")


class MultiheadAttention(Module):
    """Projects queries, keys and values into `num_heads` heads, attends in each, and projects the result back.

    Inputs are (length, batch, features), or (batch, length, features) with `batch_first`, or have no batch.
    """

    in_proj_bias: Parameter | None
    bias_k: Parameter | None
    bias_v: Parameter | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Device = None,
        dtype: Dtype = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"embed_dim and num_heads must be positive, not {embed_dim} and {num_heads}")
        if embed_dim % num_heads:
            raise AssertionError(f"embed_dim, {embed_dim}, must be divisible by num_heads, {num_heads}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = embed_dim if kdim is None else kdim, embed_dim if vdim is None else vdim
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn
        self._qkv_same_embed_dim = joined = self.kdim == self.vdim == embed_dim

        def add(name: str, wanted: bool, *shape: int) -> None:
            self.register_parameter(name, new_parameter(shape, device, dtype) if wanted else None)

        add("in_proj_weight", joined, 3 * embed_dim, embed_dim)
        for name, width in zip(_SEPARATE_WEIGHTS, (embed_dim, self.kdim, self.vdim), strict=True):
            add(name, not joined, embed_dim, width)
        add("in_proj_bias", bias, 3 * embed_dim)
        add("bias_k", add_bias_kv, 1, 1, embed_dim)
        add("bias_v", add_bias_kv, 1, 1, embed_dim)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name in ("in_proj_weight",) if self._qkv_same_embed_dim else _SEPARATE_WEIGHTS:
            init.xavier_uniform_(getattr(self, name))
        for parameter in (self.in_proj_bias, self.out_proj.bias):
            if parameter is not None:
                init.zeros_(parameter)
        for parameter in (self.bias_k, self.bias_v):
            if parameter is not None:
                init.xavier_normal_(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and the attention weights. Without `need_weights`, memory grows only linearly with the length.

        A bool mask is True where attention is forbidden, and a float mask is added to the scores. `is_causal` promises
        that `attn_mask` is the causal one.
        """
        swaps = self.batch_first and query.ndim == 3
        if swaps:
            # Inputs that are one tensor stay one, because that lets their projections be one product.
            swapped = {id(tensor): tensor.transpose(0, 1) for tensor in (query, key, value)}
            query, key, value = swapped[id(query)], swapped[id(key)], swapped[id(value)]
        output, weights = functional.multi_head_attention_forward(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout,
            self.out_proj.weight,
            self.out_proj.bias,
            self.training,
            key_padding_mask,
            need_weights,
            attn_mask,
            not self._qkv_same_embed_dim,
            self.q_proj_weight,
            self.k_proj_weight,
            self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
        )
        if not swaps:
            return output, weights
        # PyTorch has a path of its own for this case, whose result programs go on to view.
        is_inference = query is key is value and not self.training and not output.requires_grad
        return output.transpose(0, 1).contiguous() if is_inference else output.transpose(0, 1), weights
