"""A call of each public function whose arguments must fit together, or that is not an entry of the op table.

`inputs` has the names that they may use. A function's name is looked up in torch, `F`, `linalg` and `special`.
"""

import math
from collections.abc import Callable
from typing import Any


def inputs(torch: Any, rows: int, width: int) -> dict[str, Callable[[], Any]]:
    """Most have about rows * width elements."""
    count, short = rows * width, min(rows, width)
    side, edge, cube = math.isqrt(count) // 2, math.isqrt(count // 64), max(4, round((count / 32) ** (1 / 3)))

    def real(*shape: int) -> Callable[[], Any]:
        return lambda: torch.randn(shape).requires_grad_()

    def definite(*shape: int) -> Callable[[], Any]:
        return lambda: (torch.rand(shape) / shape[-1] + torch.eye(shape[-1])).tril().requires_grad_()

    return {
        **dict.fromkeys(("m", "n"), real(rows, width)),
        **dict.fromkeys(("v", "w"), real(width)),
        "u": real(rows),
        "flat": real(count),
        "pos": lambda: (torch.rand(rows, width) * 0.8 + 0.1).requires_grad_(),
        "y": lambda: torch.randn(rows, width).sign(),
        "mask": lambda: torch.rand(rows, width) > 0.5,
        "c": lambda: torch.randint(width, (rows,)),
        "r": lambda: torch.randperm(rows),
        "i": lambda: torch.randint(width, (rows, width)),
        "whole": lambda: torch.randint(4, (rows, width)),
        "few": lambda: torch.tensor([1, 5, 2]),
        "ordered": lambda: torch.randn(count).sort().values,
        "points": real(min(rows, 512), min(width, 256)),
        "thin": real(max(rows, width), short),
        "thin_whole": lambda: torch.randint(9, (side, side)),
        "s": real(side, side),
        "low": definite(side, side),
        "p": lambda: (lambda low: (low @ low.T).detach().requires_grad_())(definite(side, side)()),
        "tiny": lambda: (lambda low: (low @ low.mT).detach().requires_grad_())(definite(count // 64, 3, 3)()),
        "b": real(4, edge * 4, edge * 4),
        "seq": real(4, 16, count // 64),
        "im": real(4, 16, edge, edge),
        "vol": real(2, 16, cube, cube, cube),
        "k1": real(16, 16, 3),
        "k2": real(16, 16, 3, 3),
        "k3": real(16, 16, 3, 3, 3),
        "k": real(16),
        "scalars": lambda: list(torch.randn(count // 16).numpy()),
    }


_SHAPES = """
adjoint(m); as_strided(m, [2, 2], [1, 1]); atleast_1d(m); atleast_2d(v); atleast_3d(m); block_diag(points, points)
broadcast_tensors(v, m)[0]; broadcast_to(v, m.shape); cartesian_prod(points[0], points[1]); cat([m, n], 1)
chunk(m, 2, 1)[0]; column_stack([m, n]); combinations(points[0]); diag(s); diag(points[0]); diag_embed(points[:16])
diagflat(points[0]); diagonal(s); diagonal_scatter(s, s[0]); dsplit(b, 2)[0]; dstack([m, n]); flatten(m.T); flip(m, [0])
flip(m, [1]); fliplr(m); flipud(m); hsplit(m, 2)[0]; hstack([m, n]); meshgrid(u, v, indexing='ij')[0]; moveaxis(b, 0, 2)
movedim(b, 0, 2); narrow(m, 1, 1, 5); permute(b, [2, 0, 1]); ravel(m.T); m.repeat(2, 1); repeat_interleave(m, 2, 1)
repeat_interleave(m, c % 3, 0); reshape(m.T, [-1]); roll(m, 3, 1); rot90(m); row_stack([m, n]); select(m, 1, 2)
select_scatter(m, v, 0, 1); slice_scatter(m, n[:1], end=1); split(m, 4, 1)[0]; squeeze(m[None]); stack([m, n], 2)
swapaxes(b, 0, 1); swapdims(b, 0, 2); t(m); tensor_split(m, 3, 1)[0]; tile(m, [1, 2]); transpose(b, 0, 2); tril(m)
triu(m); unbind(b)[0]; unflatten(m, 1, [2, -1]); m.unfold(1, 4, 2); vsplit(m, 2)[0]; vstack([m, n]); pad(m, [1, 2])
pad(im, [2, 2, 2, 2], 'reflect'); pad(im, [2, 2, 2, 2], 'replicate'); pad(im, [2, 2, 2, 2], 'circular')
pixel_shuffle(im, 2); pixel_unshuffle(im, 2); channel_shuffle(im, 2); tensor(scalars)
"""
_INDICES = """
m[r]; m[:, c[:8]]; m[mask]; gather(m, 1, i); scatter(m, 1, i[:, :1], n[:, :1]); scatter_add(m, 1, i, n)
index_select(m, 0, r)
index_select(m, 1, c[:8]); index_add(m, 0, r, n); index_copy(m, 0, r, n); index_fill(m, 1, few, 3); index_put(m, [r], n)
index_reduce(m, 0, r, n, 'amax'); masked_fill(m, mask, 0); masked_scatter(m, mask, n); masked_select(m, mask)
put(m, few, v[:3]); take(m, i); take_along_dim(m, i, 1); argwhere(mask); nonzero(mask); one_hot(c, m.size(1))
scatter_reduce(m, 1, i, n, 'sum'); scatter_reduce(m, 1, i, n, 'mean'); scatter_reduce(m, 1, i, n, 'amax')
scatter_reduce(m, 1, whole, pos, 'prod'); y.put_(few, y[0, :3].clone()); y.index_fill_(0, few, 1)
y.scatter_reduce_(0, few[None], y[:1].clone(), 'amax'); F.embedding(r, m); F.embedding_bag(whole, points)
F.embedding_bag(whole, points, mode='max'); unravel_index(i, [4, 4096])[0]; tril_indices(*s.shape)
triu_indices(*s.shape)
"""
_ORDER = """
sort(m)[0]; sort(flat)[0]; msort(m); topk(m, 5)[0]; topk(flat, 100)[0]; kthvalue(m, 2)[0]; median(m); median(m, 1)[0]
nanmedian(m, 1)[0]; mode(whole)[0]; quantile(m, 0.3, 1); nanquantile(m, 0.3, 1); searchsorted(ordered, y)
searchsorted(ordered, 0.5); bucketize(pos.detach(), linspace(0, 1, 256)); isin(i, few); isin(i, c); unique(i)
unique(i, return_inverse=True, return_counts=True)[0]; unique(whole, dim=0); unique_consecutive(whole)
bincount(ravel(i))
histc(y, 20); aminmax(y, dim=1)[0]; cummax(flat, 0)[0]; cummin(flat, 0)[0]; cumprod(pos + 0.5, 1); logcumsumexp(m, 1)
"""
_PRODUCTS = """
addbmm(b[0], b, b); addmm(s, s, s); addmv(u, m, v); addr(m, u, v); baddbmm(b, b, b); bmm(b, b); bmm(tiny, tiny)
mm(s, s)
matmul(thin_whole, thin_whole); mv(m, v); dot(flat, flat); vdot(flat, flat); inner(points, points); outer(u, v)
ger(u, v)
kron(points[:16, :16], points[:32, :32]); tensordot(b, b, ([0, 1], [0, 1])); einsum('bij,bkj->bik', b, b); trace(s)
bilinear(seq[0].T, seq[1].T, k2[:, :, 0, :1].expand(16, 16, 16), None); cross(tiny, tiny.mT, dim=2); linear(s, s, s[0])
vecdot(m, n); multi_dot([s, s, s]); linalg.vander(pos[0], N=8); matrix_power(low, 5); matrix_exp(low); matrix_exp(tiny)
cdist(points, points); cdist(points, points, 1); pdist(points); pairwise_distance(m, n); cosine_similarity(m, n)
"""
_LINALG = """
linalg.cholesky(p); linalg.cholesky(tiny); cholesky_ex(p)[0]; cholesky_inverse(low); cholesky_solve(s, low)
linalg.cond(p)
det(p); det(tiny); slogdet(p)[1]; logdet(p); eigh(p)[0]; eigh(tiny)[0]; eigvalsh(p); inv(p); inv(tiny); inv_ex(p)[0]
inverse(p); linalg.lstsq(thin, thin[:, :2])[0]; matrix_norm(m); linalg.matrix_rank(s); linalg.norm(m, 1); pinv(s)
pinverse(s)
linalg.qr(thin)[1]; linalg.solve(p, s); linalg.solve(tiny, tiny); solve_ex(p, s)[0]
solve_triangular(low, s, upper=False)
solve_triangular(tiny, tiny, upper=False); triangular_solve(s, low, False)[0]; linalg.svd(s, False)[1]; svdvals(s)
svdvals(tiny); vector_norm(m, 3); norm(m, 2, 1); renorm(m, 2, 0, 1); normalize(m)
distributions.MultivariateNormal(k, eye(16)).log_prob(flat.view(-1, 16))
"""
_STATISTICS = """
cov(points); corrcoef(points); diff(m); gradient(m)[1]; trapezoid(m); trapz(m); cumulative_trapezoid(m); nansum(m, 1)
nanmean(m, 1); var_mean(m, 1)[0]; std_mean(m, 0)[0]; angle(m); float_power(pos, n); heaviside(y, y); polygamma(1, pos)
mvlgamma(pos + 1, 2); multigammaln(pos + 1, 2); entr(pos); ndtr(m); ndtri(pos); xlog1py(m, pos); isreal(m); fill(m, 1)
div(m, pos, rounding_mode='floor'); bernoulli(pos.detach()); multinomial(pos.detach(), 1)
multinomial(pos.detach(), 4, True)
normal(y, 2.0); randint_like(y, 5); rand(m.shape); randn(m.shape); randint(9, m.shape); randperm(len(flat))
y.exponential_(); arange(len(flat)); linspace(0, 1, len(flat)); logspace(0, 1, len(flat)); eye(len(s)); zeros(m.shape)
ones(m.shape); full(m.shape, 2.0); hann_window(len(flat)); hamming_window(len(flat)); m.double(); y.long()
"""
_LAYERS = """
adaptive_avg_pool1d(seq, 7); adaptive_avg_pool2d(im, 3); adaptive_avg_pool3d(vol, 2); F.adaptive_max_pool1d(seq, 7)
adaptive_max_pool2d(im, 3); adaptive_max_pool3d(vol, 2); avg_pool1d(seq, 2); avg_pool2d(im, 2); avg_pool2d(im, 3, 1, 1)
avg_pool3d(vol, 2); max_pool1d(seq, 2); max_pool2d(im, 3, 2, 1); max_pool3d(vol, 2); lp_pool1d(seq, 2, 2)
lp_pool2d(im, 2, 2); lp_pool3d(vol, 2, 2); max_unpool1d(*F.max_pool1d(seq, 2, return_indices=True), 2)
max_unpool2d(*F.max_pool2d(im, 2, return_indices=True), 2); max_unpool3d(*F.max_pool3d(vol, 2, return_indices=True), 2)
conv1d(seq, k1, k); conv2d(im, k2, k); conv3d(vol, k3, k); conv_transpose1d(seq, k1, k, 2)
conv_transpose2d(im, k2, k, 2)
conv_transpose3d(vol, k3, k); F.unfold(im, 3); fold(im.flatten(2), [2 * im.size(2)] * 2, 2, stride=2)
F.batch_norm(im, None, None, k, k, True); F.instance_norm(im); group_norm(im, 4, k, k); layer_norm(m, v.shape, v, w)
rms_norm(m, v.shape, v); local_response_norm(im, 3); interpolate(im, scale_factor=2.0)
interpolate(im, scale_factor=2.0, mode='bilinear'); interpolate(im, scale_factor=2.0, mode='bicubic')
interpolate(im, scale_factor=0.5, mode='bilinear', antialias=True); affine_grid(k2[:4, :2, 0], im.shape, False)
grid_sample(im, im[:, :2].permute(0, 2, 3, 1) / 3, align_corners=False); F.dropout(m); dropout1d(seq); dropout2d(im)
dropout3d(vol); F.alpha_dropout(m, 0.5, True); F.feature_alpha_dropout(im, 0.5, True); glu(m); prelu(im, k); relu6(m)
F.rrelu(m, training=True); softmin(m, 1); gumbel_softmax(m); scaled_dot_product_attention(im, im, im)
scaled_dot_product_attention(im[:, :, :1], im[:, :4], im[:, :4], enable_gqa=True)
"""
_LOSSES = """
cross_entropy(m, c); nll_loss(m, c); binary_cross_entropy(pos, pos.detach()); F.binary_cross_entropy_with_logits(m, y)
F.kl_div(m, pos, reduction='sum'); huber_loss(m, n); smooth_l1_loss(m, n); gaussian_nll_loss(m, n, pos)
F.poisson_nll_loss(m, pos); soft_margin_loss(m, y); multilabel_soft_margin_loss(m, y); F.hinge_embedding_loss(m, y)
F.margin_ranking_loss(m, n, y); F.cosine_embedding_loss(m, n, y[:, 0]); multi_margin_loss(m, c)
F.triplet_margin_loss(m, n, pos); triplet_margin_with_distance_loss(m, n, pos)
F.ctc_loss(b.transpose(0, 1), whole[:4, :6] + 1, [b.size(1)] * 4, [6] * 4)
"""
CALLS = [
    call.strip()
    for group in (_SHAPES, _INDICES, _ORDER, _PRODUCTS, _LINALG, _STATISTICS, _LAYERS, _LOSSES)
    for line in group.strip().split("\n")
    for call in line.split(";")
]
