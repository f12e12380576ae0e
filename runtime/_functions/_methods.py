"""The plain functions that are also Tensor's methods."""

from gradsmith import linalg
from gradsmith._functions import (
    _binning,
    _complex,
    _elementwise,
    _in_place,
    _indexing,
    _ordering,
    _products,
    _rearranging,
    _sampling,
    _spectra,
    _statistics,
    _view_copies,
)
from gradsmith._tensor import reshaping, restriding
from gradsmith.linalg import _reflectors


class Methods:
    """Tensor is given these attributes at import. To a type checker, this class is one of its bases."""

    addbmm_ = _in_place.addbmm_
    addmv_ = _products.addmv_
    addr_ = _products.addr_
    adjoint = reshaping.adjoint
    aminmax = _ordering.aminmax
    angle = _complex.angle
    argwhere = _indexing.argwhere
    as_strided_scatter = _indexing.as_strided_scatter
    baddbmm_ = _products.baddbmm_
    bernoulli = _sampling.bernoulli
    bernoulli_ = _sampling.bernoulli_
    bincount = _ordering.bincount
    cauchy_ = _sampling.cauchy_
    cholesky = _products.cholesky
    cholesky_inverse = _products.cholesky_inverse
    cholesky_solve = _products.cholesky_solve
    conj = _complex.conj
    conj_physical = _complex.conj
    conj_physical_ = _in_place.conj_physical_
    corrcoef = _statistics.corrcoef
    cov = _statistics.cov
    cross = _products.cross
    det = linalg.det
    diag = _rearranging.diag
    diag_embed = _rearranging.diag_embed
    diagflat = _rearranging.diagflat
    diagonal_scatter = _indexing.diagonal_scatter
    diff = _statistics.diff
    dsplit = reshaping.dsplit
    exponential_ = _sampling.exponential_
    fill_diagonal_ = _indexing.fill_diagonal_
    flip = _rearranging.flip
    fliplr = _rearranging.fliplr
    flipud = _rearranging.flipud
    float_power = _elementwise.float_power
    float_power_ = _in_place.float_power_
    geometric_ = _sampling.geometric_
    geqrf = _reflectors.geqrf
    ger = _products.ger
    hash_tensor = _binning.hash_tensor
    heaviside = _elementwise.heaviside
    heaviside_ = _in_place.heaviside_
    histc = _ordering.histc
    histogram = _binning.histogram
    hsplit = reshaping.hsplit
    index_copy = _indexing.index_copy
    index_copy_ = _indexing.index_copy_
    index_fill = _indexing.index_fill
    index_fill_ = _indexing.index_fill_
    index_reduce = _indexing.index_reduce
    index_reduce_ = _in_place.index_reduce_
    inner = _products.inner
    inverse = linalg.inv
    is_conj = _complex.is_conj
    is_neg = _complex.is_conj
    is_nonzero = _elementwise.is_nonzero
    isreal = _complex.isreal
    istft = _spectra.istft
    kron = _products.kron
    kthvalue = _ordering.kthvalue
    ldexp_ = _in_place.ldexp_
    log_normal_ = _sampling.log_normal_
    logcumsumexp = _statistics.logcumsumexp
    logdet = _products.logdet
    lu = _products.lu
    lu_solve = _products.lu_solve
    masked_scatter = _indexing.masked_scatter
    masked_scatter_ = _indexing.masked_scatter_
    masked_select = _indexing.masked_select
    matrix_exp = linalg.matrix_exp
    matrix_power = linalg.matrix_power
    median = _ordering.median
    mode = _ordering.mode
    moveaxis = reshaping.movedim
    movedim = reshaping.movedim
    msort = _ordering.msort
    multinomial = _sampling.multinomial
    mvlgamma = _elementwise.mvlgamma
    mvlgamma_ = _in_place.mvlgamma_
    nanmean = _statistics.nanmean
    nanmedian = _ordering.nanmedian
    nanquantile = _ordering.nanquantile
    nansum = _statistics.nansum
    narrow_copy = _view_copies.narrow_copy
    new_empty_strided = _elementwise.new_empty_strided
    nonzero_static = _indexing.nonzero_static
    norm = _statistics.norm
    orgqr = _reflectors.orgqr
    ormqr = _reflectors.ormqr
    pinverse = _products.pinverse
    polygamma = _elementwise.polygamma_of
    polygamma_ = _in_place.polygamma_
    put = _indexing.put
    put_ = _indexing.put_
    qr = _products.qr
    quantile = _ordering.quantile
    random_ = _sampling.random_
    ravel = reshaping.ravel
    renorm = _statistics.renorm
    renorm_ = _statistics.renorm_
    repeat = _rearranging.repeat
    repeat_interleave = _rearranging.repeat_interleave
    resize_ = restriding.resize_
    resize_as_ = restriding.resize_as_
    resolve_conj = _complex.resolve_conj
    resolve_neg = _complex.resolve_conj
    roll = _rearranging.roll
    rot90 = _rearranging.rot90
    scatter_reduce = _indexing.scatter_reduce
    scatter_reduce_ = _indexing.scatter_reduce_
    select_scatter = _indexing.select_scatter
    slice_scatter = _indexing.slice_scatter
    slogdet = linalg.slogdet
    squeeze_ = restriding.squeeze_
    stft = _spectra.stft
    svd = _products.svd
    swapaxes = reshaping.swapaxes
    swapaxes_ = _in_place.swapaxes_
    swapdims = reshaping.swapdims
    swapdims_ = restriding.transpose_
    t_ = restriding.t_
    take = _indexing.take
    take_along_dim = _indexing.take_along_dim
    tensor_split = reshaping.tensor_split
    tile = _rearranging.tile
    trace = _products.trace
    transpose_ = restriding.transpose_
    triangular_solve = _products.triangular_solve
    unique = _ordering.unique
    unique_consecutive = _ordering.unique_consecutive
    unsafe_chunk = _view_copies.unsafe_chunk
    unsafe_split = _view_copies.unsafe_split
    unsafe_split_with_sizes = _view_copies.unsafe_split_with_sizes
    unsqueeze_ = restriding.unsqueeze_
    vdot = _products.vdot
    vsplit = reshaping.vsplit
