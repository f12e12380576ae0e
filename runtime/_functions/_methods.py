"""The plain functions that are also Tensor's methods."""

from gradsmith import _restriding, linalg
from gradsmith._functions import (
    _elementwise,
    _indexing,
    _ordering,
    _products,
    _rearranging,
    _sampling,
    _shapes,
    _statistics,
)


class Methods:
    """Tensor is given these attributes at import. To a type checker, this class is one of its bases."""

    addbmm = _products.addbmm
    addmv = _products.addmv
    addmv_ = _products.addmv_
    addr = _products.addr
    addr_ = _products.addr_
    adjoint = _shapes.adjoint
    aminmax = _ordering.aminmax
    angle = _elementwise.angle
    argwhere = _indexing.argwhere
    baddbmm = _products.baddbmm
    baddbmm_ = _products.baddbmm_
    bernoulli = _sampling.bernoulli
    bernoulli_ = _sampling.bernoulli_
    bincount = _ordering.bincount
    cauchy_ = _sampling.cauchy_
    cholesky = _products.cholesky
    cholesky_inverse = _products.cholesky_inverse
    cholesky_solve = _products.cholesky_solve
    conj = _elementwise.conj
    conj_physical = _elementwise.conj
    corrcoef = _statistics.corrcoef
    count_nonzero = _indexing.count_nonzero
    cov = _statistics.cov
    cross = _products.cross
    det = linalg.det
    diag = _rearranging.diag
    diag_embed = _rearranging.diag_embed
    diagflat = _rearranging.diagflat
    diagonal_scatter = _indexing.diagonal_scatter
    diff = _statistics.diff
    dist = _statistics.dist
    dsplit = _shapes.dsplit
    exponential_ = _sampling.exponential_
    fill_diagonal_ = _indexing.fill_diagonal_
    flip = _rearranging.flip
    fliplr = _rearranging.fliplr
    flipud = _rearranging.flipud
    float_power = _elementwise.float_power
    geometric_ = _sampling.geometric_
    ger = _products.ger
    heaviside = _elementwise.heaviside
    histc = _ordering.histc
    hsplit = _shapes.hsplit
    index_copy = _indexing.index_copy
    index_copy_ = _indexing.index_copy_
    index_fill = _indexing.index_fill
    index_fill_ = _indexing.index_fill_
    index_reduce = _indexing.index_reduce
    inner = _products.inner
    inverse = linalg.inv
    is_nonzero = _elementwise.is_nonzero
    isreal = _elementwise.isreal
    kron = _products.kron
    kthvalue = _ordering.kthvalue
    ldexp = _elementwise.ldexp
    log_normal_ = _sampling.log_normal_
    logcumsumexp = _statistics.logcumsumexp
    logdet = _products.logdet
    masked_scatter = _indexing.masked_scatter
    masked_scatter_ = _indexing.masked_scatter_
    masked_select = _indexing.masked_select
    matrix_exp = linalg.matrix_exp
    matrix_power = linalg.matrix_power
    median = _ordering.median
    mode = _ordering.mode
    moveaxis = _shapes.movedim
    movedim = _shapes.movedim
    msort = _ordering.msort
    multinomial = _sampling.multinomial
    mvlgamma = _elementwise.mvlgamma
    nanmean = _statistics.nanmean
    nanmedian = _ordering.nanmedian
    nanquantile = _ordering.nanquantile
    nansum = _statistics.nansum
    norm = _statistics.norm
    pinverse = _products.pinverse
    polygamma = _elementwise.polygamma_of
    put = _indexing.put
    put_ = _indexing.put_
    qr = _products.qr
    quantile = _ordering.quantile
    random_ = _sampling.random_
    ravel = _shapes.ravel
    renorm = _statistics.renorm
    renorm_ = _statistics.renorm_
    repeat = _rearranging.repeat
    repeat_interleave = _rearranging.repeat_interleave
    resize_ = _restriding.resize_
    resize_as_ = _restriding.resize_as_
    resolve_conj = _elementwise.conj
    resolve_neg = _elementwise.conj
    roll = _rearranging.roll
    rot90 = _rearranging.rot90
    scatter_reduce = _indexing.scatter_reduce
    scatter_reduce_ = _indexing.scatter_reduce_
    select_scatter = _indexing.select_scatter
    slice_scatter = _indexing.slice_scatter
    slogdet = linalg.slogdet
    squeeze_ = _restriding.squeeze_
    svd = _products.svd
    swapaxes = _shapes.swapaxes
    swapdims = _shapes.swapdims
    t_ = _restriding.t_
    take = _indexing.take
    take_along_dim = _indexing.take_along_dim
    tensor_split = _shapes.tensor_split
    tile = _rearranging.tile
    trace = _products.trace
    transpose_ = _restriding.transpose_
    triangular_solve = _products.triangular_solve
    unique = _ordering.unique
    unique_consecutive = _ordering.unique_consecutive
    unsqueeze_ = _restriding.unsqueeze_
    vdot = _products.vdot
    vsplit = _shapes.vsplit
