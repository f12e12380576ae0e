"""Formulas that index tensors, and that call each public function which is written in Python.

Each is also Python, with PyTorch's functions in scope. `SHAPES` has the inputs that they may use.
"""

SHAPES = {"v": (4,), "w": (4,), "m": (3, 4), "n": (3, 4), "s": (3, 3), "b": (2, 3, 4), "im": (2, 4, 4, 4)}
SHAPES |= {"vol": (1, 2, 4, 4, 4), "k1": (3, 3, 2), "k2": (4, 4, 2, 2), "k3": (2, 2, 2, 2, 2)}
LETS = {"p": "s @ s.T + eye(3, dtype=s.dtype)", "i": "argsort(v)", "c": "argmax(m, 1)", "y": "sign(n)"}

INDEXING = """
b[..., 1:] - b[..., :-1]; b[1]; b[-1, 0, 2]; b[:, None, ::2, 1::2]; b[None]; b[...]; b[0, ..., None]; b[:, 5:]
b[..., : b.size(-1) // 2] * b[..., b.size(-1) // 2 :]; b[:, b.ndim - 2]; m[:, i]; m[c[:2] % 3, i[:2]]; m[m > 0]
m[[0, 2]]; m[[0, 2], [1, -1]]; m[:, v > 0]; b[True]; m[1:][0][::3]; reshape(b, b.shape[::-1])
m[unravel_index(i, m.shape)]; cat(split(m, 1)[1:]); split(m, 1)[m.ndim]; m * len(m) * m.dim(); m.view(2, -1)
b.permute(2, 0, 1); zeros(m.size()) + m; max(m, 1).values; sort(m).indices; m.sum(axis=0, keepdims=True)
b.unfold(2, 3, 1); m * ((m > 0) & ~isin(m, v)); m.float(); m.long(); m.to(float64); m.double().bool(); m.int()
(m > 0).byte(); m.repeat(2, 1); m.flip(0, 1); m.polygamma(1); s.trace(); (m + 1).index_fill_(1, i[:2], 0) * (m + 1)
expit(m); logsigmoid(m); m.is_floating_point() * m
"""
TOP_LEVEL = """
addbmm(s, b, b.mT); addmv(v[:3], m, v); addr(m, v[:3], w); adjoint(b); aminmax(m, dim=1).max; stack(aminmax(m))
angle(m); argwhere(m > 0); atleast_1d(v[0]); atleast_2d(v); atleast_3d(v, m)[1]; baddbmm(s, b, b.mT, beta=0.5)
bernoulli(sigmoid(m)); bilinear(m, n, im[0], None); bincount(c, minlength=5); block_diag(m, s)
m.expand(broadcast_shapes(b.shape, [4])); broadcast_tensors(v, m)[0]; bucketize(m, sort(v)[0])
m * can_cast(m.dtype, int64); cartesian_prod(v, w); cdist(m, n); cholesky(p); cholesky_inverse(linalg.cholesky(p))
cholesky_solve(m, linalg.cholesky(p)); column_stack([v, w]); combinations(v); conj(m); conj_physical(m); corrcoef(m)
count_nonzero(m > 0, 1); cov(m); cross(m, n, dim=0); cumulative_trapezoid(m); det(s); diag(v); diag_embed(m)
diagflat(v); diagonal_scatter(m, v[:3]); diff(m); dist(m, n); dsplit(b, 2)[1]; dstack([m, n])
einsum('bij,kj->bik', b, m); einsum('ij,ij', [m, n]); empty_strided([2], [1]).zero_(); fill(m, 2); flip(m, [1])
fliplr(m); flipud(m); float_power(m, 2); ger(v, w); gradient(m)[1]; hamming_window(4, dtype=v.dtype)
bartlett_window(4, dtype=v.dtype) * v; blackman_window(4, dtype=v.dtype) * v; kaiser_window(4, dtype=v.dtype) * v
imag(complex(m, n) * polar(exp(n), m)); n if is_conj(m) else resolve_conj(m)
istft(stft(v, 2, 1, window=hamming_window(2, dtype=v.dtype), return_complex=True), 2, 1)
hann_window(4, dtype=v.dtype) * v; heaviside(m, n).detach(); histc(detach(m), 3); hsplit(m, 2)[0]; hstack([m, n])
index_copy(m, 1, i, n); index_fill(m, 1, i[:2], 3); index_put(v, [i], w); index_reduce(m, 1, i, n, 'amax'); inner(m, n)
inverse(p); m if is_nonzero(v[0]) else n; isin(c, i[:2]); isreal(m); kron(m, s); kthvalue(m, 2)[0]; ldexp(m, i)
logcumsumexp(m, 1); logdet(p); logspace(0, 1, 4) * v; masked_scatter(m, m > 0, n); masked_select(m, n > 0)
matrix_exp(s); matrix_power(s, 3); median(m); median(m, 1).values; meshgrid(v, w, indexing='xy')[0]; mode(m)[0]
moveaxis(b, 0, 2); movedim(b, [0, 1], [2, 0]); msort(m); multinomial(exp(m), 2); mvlgamma(exp(m) + 1, 2); nanmean(m, 1)
nanmedian(m, 1)[0]; nanquantile(m, 0.3); nansum(m); norm(m, 1, 1); normal(m, 2.0).detach(); pinverse(m)
polygamma(1, exp(m)); put(m, i, v); qr(s).R; quantile(m, 0.3, 1); randint_like(m, 5); ravel(m); real(m)
renorm(m, 2, 0, 1); repeat_interleave(m, 2, 1); resolve_conj(m); resolve_neg(m); roll(m, 1, -1); roll(m, (1, 2), (0, 1))
rot90(m); row_stack([m, n]); scalar_tensor(2) * m; scatter_reduce(v, 0, i, w, 'prod'); searchsorted(sort(v)[0], m)
select_scatter(m, v, 0, 1); slice_scatter(m, n[:1], end=1); slogdet(s).logabsdet; std_mean(m, 1)[0]; svd(m).S
swapaxes(b, 0, 1); swapdims(b, 0, 2); take(m, i); take_along_dim(v, i); tensor_split(m, 3, 1)[0]
tensordot(b, m, ([1, 2], [0, 1])); tile(m, [2, 1]); trapezoid(m); trapz(m, v); triangular_solve(m, p).solution
tril_indices(3, 3); triu_indices(3, 4, 1); unique(c); unique(c, return_counts=True)[1]; unique_consecutive(c)
var_mean(m, 1)[1]; vdot(v, w); vsplit(m, 3)[2]; vstack([m, v]); poisson(exp(m))
binomial(ceil(exp(m)), sigmoid(n)).detach()
lu(m)[0]; lu_solve(m, s, lu(p)[1]); lu_unpack(m, lu(m)[1]).L; chain_matmul(s, m, n.T); geqrf(detach(m))[0]
orgqr(m.T, v[:2]); ormqr(s, v[:3], m); histogram(detach(m), 3)[0]
histogramdd(detach(m), 2)[0]; segment_reduce(v, 'sum', lengths=bincount(i % 3)); hash_tensor(i).long()
nonzero_static(m > 0, size=9); as_strided_scatter(m.detach(), v, [4], [3]); empty_permuted([2, 3], [1, 0]).zero_()
alias_copy(m)
as_strided_copy(m, [2, 2], [1, 2]); detach_copy(c); diagonal_copy(m); expand_copy(v, [2, 4]); narrow_copy(m, 1, 1, 2)
permute_copy(b, [2, 0, 1]); select_copy(m, 0, 1); slice_copy(m, 1, 1); split_copy(m, 2)[1]
split_with_sizes_copy(m, [1, 2])[1]; squeeze_copy(vol); t_copy(m); transpose_copy(b, 0, 2); unbind_copy(m)[1]
unfold_copy(m, 1, 2, 1); unsqueeze_copy(m, 1); view_as_real_copy(view_as_complex_copy(m.view(-1, 2).detach()))
view_copy(m, [2, 6]); unsafe_split(m, 2)[1]; unsafe_chunk(m, 2)[0]; unsafe_split_with_sizes(m, [1, 2])[1]
"""
FUNCTIONAL = """
adaptive_avg_pool1d(b, 3); adaptive_avg_pool2d(im, [3, None]); adaptive_avg_pool3d(vol, 2); adaptive_max_pool1d(b, 3)[0]
adaptive_max_pool2d(im, 3); adaptive_max_pool3d(vol, 2, True)[1]; affine_grid(b[:, :2, :3], im.shape, False)
F.alpha_dropout(m, 0.5, True); avg_pool1d(b, 2); avg_pool2d(im, 2, padding=1); avg_pool3d(vol, 2)
F.batch_norm(b, None, None, training=True); binary_cross_entropy(sigmoid(m), sigmoid(n))
F.binary_cross_entropy_with_logits(m, sigmoid(n)); F.celu(m); channel_shuffle(im, 2); conv1d(b, k1, padding=1)
conv1d(b, k1, v[:3], 2); conv2d(im, k2, padding='same'); conv3d(vol, k3); conv_transpose1d(b, k1)
conv_transpose2d(im, k2); conv_transpose3d(vol, k3); F.cosine_embedding_loss(m, n, y[:, 0].detach())
cosine_similarity(m, n); cross_entropy(m, c)
F.ctc_loss(log_softmax(b, 2).transpose(0, 1), c[:2, None] % 3 + 1, [3, 3], [1, 1]); F.dropout(m) + F.dropout(m)
dropout1d(b); dropout2d(im); dropout3d(vol); F.elu(m); F.embedding(c, b[0].T); F.embedding_bag(c[None], m.T)
F.feature_alpha_dropout(im, 0.5, True); fold(im[0], [3, 3], 2); gaussian_nll_loss(m, n, exp(n)); glu(m)
grid_sample(im, im[..., :2] / 2, align_corners=True); group_norm(im, 2); gumbel_softmax(m); F.hardsigmoid(m).detach()
F.hardswish(m); F.hardtanh(m); F.hinge_embedding_loss(m, y.detach()); huber_loss(m, n); F.instance_norm(im)
interpolate(im, scale_factor=[1.5, 2.0]); F.kl_div(m, exp(n), reduction='sum'); F.l1_loss(m, n); F.leaky_relu(m)
local_response_norm(im, 2); F.log_softmax(m, 1); lp_pool1d(b, 2, 2); lp_pool2d(im, 2, 2); lp_pool3d(vol, 2, 2)
F.margin_ranking_loss(m, n, y.detach()); max_pool1d(b, 2)[..., 1]; max_pool2d(im, 2, return_indices=True)[1]
max_pool3d(vol, 2); max_unpool1d(b[..., :2], F.max_pool1d(b, 2, return_indices=True)[1], 2)
max_unpool2d(max_pool2d(im, 2), F.max_pool2d(im, 2, return_indices=True)[1], 2)
max_unpool3d(max_pool3d(vol, 2), F.max_pool3d(vol, 2, return_indices=True)[1], 2); F.mish(m)
mse_loss(m, n, weight=exp(n).detach())
multi_head_attention_forward(b, b, b, 4, 2, im[0].view(-1, 4)[:12], None, None, None, False, 0.0, im[1, 0], None)[0]
multi_margin_loss(m, c); multilabel_soft_margin_loss(m, sigmoid(n)); F.nll_loss(m, c); normalize(m); one_hot(c, 4)
pad(m, [1, 2]); pad(b, (1, b.size(-1) // 2), mode='reflect'); pad(m, [0, 1, 1, 0], value=-1.5); pairwise_distance(m, n)
pdist(m); pixel_shuffle(im, 2); pixel_unshuffle(im, 2); F.poisson_nll_loss(m, exp(n)); prelu(m, v); F.relu(m)
relu6(m * 5); rrelu(m); scaled_dot_product_attention(b, b, b, is_causal=True); F.selu(m); F.silu(m)
smooth_l1_loss(m, n); soft_margin_loss(m, y.detach()); F.softmax(m, 0); softmin(m, 1); F.threshold(m, 0.1, 2)
F.triplet_margin_loss(m, n, b[0]); triplet_margin_with_distance_loss(m, n, b[0]); F.unfold(im, 2); upsample(im, 3)
upsample_bilinear(im, 3); upsample_nearest(im, 3)
fractional_max_pool2d(im, 2, 2); fractional_max_pool3d(vol, 2, 2); fractional_max_pool2d_with_indices(im, 2, 2)[1]
fractional_max_pool3d_with_indices(vol, 2, 2)[0]; multilabel_margin_loss(v, i - 1); linear_cross_entropy(s, m.T, c)
max_pool1d_with_indices(b, 2)[0]; max_pool2d_with_indices(im, 2)[1]; max_pool3d_with_indices(vol, 2)[0]
adaptive_max_pool1d_with_indices(b, 3)[1]; adaptive_max_pool2d_with_indices(im, 3)[0]
adaptive_max_pool3d_with_indices(vol, 2)[0]
"""
LINALG_AND_SPECIAL = """
linalg.cholesky(p, upper=True); cholesky_ex(p).L; cond(s); linalg.cross(s, p); linalg.det(s); linalg.diagonal(b)
eigh(p).eigenvalues; eigvalsh(p); inv(p); inv_ex(p).inverse; lstsq(m.T, n.T).solution; linalg.matrix_exp(s)
matrix_norm(m); linalg.matrix_power(s, 2); matrix_rank(m); multi_dot([s, m, n.T]); linalg.norm(m, 1); pinv(m)
linalg.qr(s)[1]; linalg.slogdet(s)[1]; solve(p, m); solve_ex(p, m).result; solve_triangular(p, m, upper=True)
linalg.svd(m)[1]; svdvals(m); linalg.vander(v); vecdot(m, n); vector_norm(m, 3); entr(exp(m))
multigammaln(exp(m) + 1, 2); ndtr(m); ndtri(sigmoid(m)); special.polygamma(2, exp(m)); xlog1py(m, exp(n))
special.gammaln(exp(m)); log_ndtr(m); erfcx(m); i0e(m); i1(m); i1e(m)
airy_ai(exp(m)); bessel_j0(sigmoid(m)); bessel_j1(sigmoid(m)); bessel_y0(sigmoid(m)); bessel_y1(sigmoid(m))
modified_bessel_i0(exp(m))
modified_bessel_i1(exp(m)); modified_bessel_k0(exp(m)); modified_bessel_k1(exp(m)); scaled_modified_bessel_k0(exp(m))
scaled_modified_bessel_k1(exp(m)); spherical_bessel_j0(exp(m)); chebyshev_polynomial_t(m, c[:, None])
chebyshev_polynomial_u(m, c[:, None]); chebyshev_polynomial_v(m, c[:, None]); chebyshev_polynomial_w(m, c[:, None])
shifted_chebyshev_polynomial_t(m, c[:, None]); shifted_chebyshev_polynomial_u(m, c[:, None])
shifted_chebyshev_polynomial_v(m, c[:, None]); shifted_chebyshev_polynomial_w(m, c[:, None])
hermite_polynomial_h(m, c[:, None]); hermite_polynomial_he(m, c[:, None]); laguerre_polynomial_l(m, c[:, None])
legendre_polynomial_p(m, c[:, None]); zeta(3, exp(m)); lu_factor(m).LU; lu_factor_ex(m.T)[0]; linalg.lu(m).U
linalg.lu_solve(s, lu_factor(p)[1], m); ldl_factor(detach(p))[0]; ldl_factor_ex(detach(p)).info
ldl_solve(ldl_factor(detach(p))[0], ldl_factor(detach(p))[1], detach(m)); householder_product(m.T, v[:3])
abs(eig(s).eigenvectors); sum(abs(eigvals(s))); tensorinv(p, 1); tensorsolve(p, v[:3])
"""
FORMULAS = [
    formula.strip()
    for group in (INDEXING, TOP_LEVEL, FUNCTIONAL, LINALG_AND_SPECIAL)
    for line in group.strip().split("\n")
    for formula in line.split(";")
]
