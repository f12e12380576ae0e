"""Attention."""

import math

from gradsmith import _dtypes, _ops
from gradsmith._tensor import Tensor
from gradsmith.nn.functional._dropout import dropout


def _additive(mask: Tensor, dtype: _dtypes.dtype, hides: bool) -> Tensor:
    """A mask as numbers to add to the scores. A bool one hides the places where it equals `hides`."""
    if mask.dtype is _dtypes.boolean:
        return _ops.zeros_like(mask, dtype=dtype).masked_fill_(mask if hides else ~mask, -math.inf)
    if not mask.dtype.is_floating_point:
        raise RuntimeError(f"an attention mask must be bool or floating point, not {mask.dtype}")
    return mask.to(dtype)


def _with_shared_heads(query: Tensor, key: Tensor, value: Tensor, by_kernel: bool) -> tuple[Tensor, Tensor]:
    """The kernel shares them itself, where the key and the value are alike and there is one dimension of batch."""
    heads = query.shape[-3]
    for each in (key, value):
        if not each.shape[-3] or heads % each.shape[-3]:
            raise RuntimeError(f"the {each.shape[-3]} heads of the key and the value must divide the query's {heads}")
    if by_kernel and query.ndim == key.ndim == 4 and len(key) == len(query) and key.shape[:-1] == value.shape[:-1]:
        return key, value
    return _ops._share_heads(key, heads), _ops._share_heads(value, heads)


def _as_heads(tensor: Tensor, batch: tuple[int, ...]) -> Tensor:
    """As [batch, head, row, column]."""
    if tensor.shape[:-2] != batch:
        tensor = tensor.expand(batch + tensor.shape[-2:])
    return tensor if len(batch) == 2 else tensor.reshape(math.prod(batch[:-1]), -1, *tensor.shape[-2:])


def _mask_for_heads(mask: Tensor, batch: tuple[int, ...], keys: int) -> Tensor:
    """With four dimensions, of which only the last is expanded unless there are more to merge."""
    mask = mask[(None,) * (max(len(batch), 2) + 2 - mask.ndim)]
    mask = mask.expand(*mask.shape[:-1], keys)
    if len(batch) > 2 and any(size != 1 for size in mask.shape[:-3]):
        mask = mask.expand(batch[:-1] + mask.shape[-3:])
    return mask.flatten(0, -4)


def _dropout_streams(query: Tensor, heads: int, length: int) -> Tensor | None:
    """What each head's mask is drawn from: a state of the CPU's generator, or on the card a key."""
    if query.is_cuda:
        return _ops.randint(-(2**63), 2**63 - 1, (heads,), device=query.device)
    return _ops._reserve_flips(heads, length) if query.is_cpu else None


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, in memory that grows linearly with the sequence.

    A bool mask is true where attention is allowed. A query that may see nothing gives zeros.
    """
    if min(query.ndim, key.ndim, value.ndim) < 2 + enable_gqa:
        raise RuntimeError(f"Expected query, key, and value to all be at least {2 + enable_gqa} dimensional")
    if not 0 <= dropout_p <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {dropout_p}")
    batch = tuple(query.shape[:-2])
    by_kernel = not (0 in query.shape or 0 in value.shape or 0 in key.shape[:-2])
    if enable_gqa:
        key, value = _with_shared_heads(query, key, value, by_kernel)
    shares = enable_gqa and key.shape[-3] != query.shape[-3]
    if broadcasts := not shares and (key.shape[:-2] != batch or value.shape[:-2] != batch):
        batch = _ops._broadcast_sizes(_ops._broadcast_sizes(batch, key.shape[:-2]), value.shape[:-2])
    (queries, width), keys = query.shape[-2:], key.shape[-2]
    scale = 1 / math.sqrt(width or 1) if scale is None else scale
    mask = None if attn_mask is None else _additive(attn_mask, query.dtype, hides=False)
    if mask is not None and _ops._broadcast_sizes(mask.shape, (*batch, queries, keys)) != (*batch, queries, keys):
        raise RuntimeError(f"the mask's shape {list(mask.shape)} must broadcast to {[*batch, queries, keys]}")
    if not by_kernel:
        return dropout(_ops._attention_weights(query, key, mask, is_causal, scale), dropout_p) @ value
    streams = _dropout_streams(query, math.prod(batch), queries * keys) if dropout_p else None
    mask = None if mask is None else _mask_for_heads(mask, batch, keys)
    if broadcasts or len(batch) != 2:
        query, key, value = _as_heads(query, batch), _as_heads(key, batch), _as_heads(value, batch)
    result = _ops._attention(query, key, value, mask, streams, dropout_p, is_causal, scale)
    if len(batch) == 2 and not broadcasts and not (mask is not None and mask.requires_grad):
        return result
    return result.reshape(batch + result.shape[2:]).contiguous()


def _project(query: Tensor, key: Tensor, value: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, ...]:
    """Self-attention's three projections are one product."""
    if query is key and key is value:
        return _ops.linear(query, weight, bias).chunk(3, -1)
    biases = (None, None, None) if bias is None else bias.chunk(3)
    return tuple(map(_ops.linear, (query, key, value), weight.chunk(3), biases))


def _merge_masks(
    attn_mask: Tensor | None, padding: Tensor | None, size: tuple[int, int, int, int], dtype: _dtypes.dtype
) -> Tensor | None:
    batch, heads, queries, keys = size
    mask = None
    for given in (attn_mask, padding):
        if given is not None and not (given.dtype is _dtypes.boolean or given.dtype.is_floating_point):
            raise AssertionError(f"an attention mask must be bool or floating point, not {given.dtype}")
    if attn_mask is not None:
        if attn_mask.shape not in ((queries, keys), (batch * heads, queries, keys)):
            raise RuntimeError(
                f"The shape of the attn_mask is {attn_mask.shape}, "
                f"but should be {(queries, keys)} or {(batch * heads, queries, keys)}"
            )
        mask = _additive(attn_mask, dtype, hides=True)
        mask = mask.reshape(size) if mask.ndim == 3 else mask
    if padding is not None:
        if padding.shape != (batch, keys):
            raise AssertionError(f"Expected key_padding_mask of shape {(batch, keys)}, but got {padding.shape}")
        hidden = _additive(padding, dtype, hides=True)[:, None, None]
        mask = hidden if mask is None else mask + hidden
    return mask


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Projects [position, batch, feature] inputs to heads, attends, and projects back. Bool masks hide where true."""
    if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim or key.shape[:-1] != value.shape[:-1]:
        raise AssertionError(
            "query, key and value must all be 2-D or all 3-D, and the key must have the value's positions and batch; "
            f"they have shapes {list(query.shape)}, {list(key.shape)} and {list(value.shape)}"
        )
    if query.shape[-1] != embed_dim_to_check or embed_dim_to_check % num_heads:
        raise AssertionError(
            f"was expecting embedding dimension of {embed_dim_to_check}, divisible by {num_heads} heads, "
            f"but got {query.shape[-1]}"
        )
    if is_causal and attn_mask is None:
        raise RuntimeError("Need attn_mask if specifying the is_causal hint")
    if (bias_k is None) != (bias_v is None) or (bias_k is not None and (static_k is not None or static_v is not None)):
        raise AssertionError("bias_k and bias_v go together, and cannot be added to a static key or value")
    batched, width = query.ndim == 3, embed_dim_to_check // num_heads
    if not use_separate_proj_weight and in_proj_weight is not None:
        projected = _project(query, key, value, in_proj_weight, in_proj_bias)
    elif use_separate_proj_weight and not (q_proj_weight is None or k_proj_weight is None or v_proj_weight is None):
        biases = (None, None, None) if in_proj_bias is None else in_proj_bias.chunk(3)
        projected = tuple(map(_ops.linear, (query, key, value), (q_proj_weight, k_proj_weight, v_proj_weight), biases))
    else:
        raise AssertionError("the projection weights that use_separate_proj_weight selects must not be None")
    q, k, v = (
        (each if batched else each.unsqueeze(1)).unflatten(2, (num_heads, width)).permute(1, 2, 0, 3)
        for each in projected
    )
    batch = len(q)
    if len(k) != batch:
        raise RuntimeError(f"the query has a batch of {batch}, and the key one of {len(k)}")
    k = k if static_k is None else static_k.unflatten(0, (batch, num_heads))
    v = v if static_v is None else static_v.unflatten(0, (batch, num_heads))
    padding = key_padding_mask if batched or key_padding_mask is None else key_padding_mask.unsqueeze(0)
    is_causal = is_causal and padding is None and not need_weights
    size = (batch, num_heads, q.shape[2], k.shape[2])
    mask = None if is_causal else _merge_masks(attn_mask, padding, size, q.dtype)
    extras = [] if bias_k is None or bias_v is None else [(bias_k, bias_v)]
    for pair in extras + [(k.new_zeros(embed_dim_to_check),) * 2] * add_zero_attn:
        extra_key, extra_value = (each.reshape(num_heads, 1, width).expand(batch, -1, -1, -1) for each in pair)
        k, v = _ops.cat((k, extra_key), 2), _ops.cat((v, extra_value), 2)
        mask = None if mask is None else _ops._pad_along(mask, -1, 0, 1, 0)
    dropout_p, weights = dropout_p if training else 0.0, None
    if need_weights:
        scores = (q * math.sqrt(1 / width)) @ k.mT
        weights = dropout((scores if mask is None else scores + mask).softmax(-1), dropout_p)
        attended = weights @ v
        weights = weights.mean(1) if average_attn_weights else weights
    else:
        attended = scaled_dot_product_attention(q, k, v, mask, dropout_p, is_causal)
    output = _ops.linear(attended.permute(2, 0, 1, 3).flatten(2), out_proj_weight, out_proj_bias)
    return (output, weights) if batched else (output.squeeze(1), None if weights is None else weights.squeeze(0))
