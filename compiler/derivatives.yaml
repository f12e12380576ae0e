# Every op of gradsmith, declared once. docs/op-files.md describes the format.
#
# Only this file may do three things: call an entry further down, name a hand-written C kernel, and call its own name
# in `forward`, which reaches the vector primitive of that name. A name with a leading underscore is private.

# Arithmetic

- name: add(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor
  doc: Adds `other`, scaled by `alpha`, to the input.
  operator: [__add__, __radd__]
  roles: {alpha: fits}
  forward: self + alpha * other
  self: grad
  other: grad if alpha == 1 else grad * alpha

- name: sub(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor
  doc: Subtracts `other`, scaled by `alpha`, from the input.
  operator: __sub__
  alias: subtract
  accepts: numeric
  roles: {alpha: fits}
  forward: self - alpha * other

- name: rsub(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor
  doc: Subtracts the input, scaled by `alpha`, from `other`.
  layout: [other, self]
  operator: __rsub__
  api: function
  node: RsubBackward1
  accepts: numeric
  roles: {alpha: fits}
  forward: other - alpha * self

- name: mul(Tensor self, Tensor other) -> Tensor
  doc: Multiplies element by element.
  operator: [__mul__, __rmul__]
  alias: multiply
  forward: self * other
  self: grad * other
  other: grad * self

- name: div(Tensor self, Tensor other) -> Tensor
  doc: Divides element by element. Integers give floats, unless a `rounding_mode` is named.
  operator: __truediv__
  alias: [divide, true_divide]
  forward: self / other
  domain: {other: [0.5, 2]}

- name: div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode) -> Tensor
  kind: composite
  choices: {rounding_mode: [floor, trunc]}
  forward: >
    self / other if rounding_mode is None
    else floor_divide(self, other) if rounding_mode == "floor"
    else _trunc_divide(self, other)
  samples:
    - {self: [3, 4], other: [4], rounding_mode: floor}
    - {self: [3, 4], other: [4], rounding_mode: trunc}
    - {self: [3, 4], other: [4], rounding_mode: null}
  domain: {other: [1, 3]}

- name: floor_divide(Tensor self, Tensor other) -> Tensor
  doc: Divides, and rounds towards minus infinity.
  operator: __floordiv__
  accepts: numeric
  require: &divisor_is_not_zero
    - {that: not integral or other != 0, else: "RuntimeError: ZeroDivisionError"}
  forward: floor_divide(self, other)
  self: 0
  other: 0
  domain: {other: [1, 3]}

- name: _trunc_divide(Tensor self, Tensor other) -> Tensor
  node: DivBackward2
  accepts: numeric
  require: *divisor_is_not_zero
  forward: _trunc_divide(self, other)
  self: 0
  other: 0
  domain: {other: [1, 3]}

- name: remainder(Tensor self, Tensor other) -> Tensor
  doc: The remainder of a division, with the sign of `other`.
  operator: __mod__
  accepts: numeric
  require: *divisor_is_not_zero
  forward: remainder(self, other)
  self: grad
  other: -grad * (self // other)
  domain: {other: [1, 3]}

- name: fmod(Tensor self, Tensor other) -> Tensor
  doc: The remainder of a division, with the sign of the input.
  accepts: numeric
  require: *divisor_is_not_zero
  forward: fmod(self, other)
  self: grad
  other: -grad * _trunc_divide(self, other)
  domain: {other: [1, 3]}

- name: neg(Tensor self) -> Tensor
  doc: Changes the sign.
  operator: __neg__
  alias: negative
  accepts: numeric
  forward: -self

- name: positive(Tensor self) -> Tensor
  doc: Returns the input.
  kind: composite
  operator: __pos__
  require:
    - {that: self.dtype != bool, else: not supported for bool tensors}
  forward: self

- name: abs(Tensor self) -> Tensor
  doc: The absolute value.
  operator: __abs__
  alias: absolute
  accepts: numeric
  forward: abs(self)
  self: grad * sign(self)

- name: sign(Tensor self) -> Tensor
  doc: One of -1, 0 and 1. NaN gives 0.
  result_dtype: same
  forward: (self > 0) - (self < 0)
  self: 0

- name: reciprocal(Tensor self) -> Tensor
  doc: One divided by the input.
  forward: 1 / self
  self: -grad * (result * result)
  domain: {self: [0.5, 2]}

- name: addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor
  doc: Adds a scaled product.
  accepts: numeric
  roles: {value: cast}
  forward: self + value * tensor1 * tensor2

- name: addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor
  doc: Adds a scaled quotient.
  accepts: floating
  roles: {value: cast}
  forward: self + value * tensor1 / tensor2
  domain: {tensor2: [0.5, 2]}

- name: lerp(Tensor self, Tensor end, Tensor weight) -> Tensor
  doc: Interpolates linearly, exactly at both ends.
  accepts: floating
  forward: self + weight * (end - self) if abs(weight) < 0.5 else end - (end - self) * (1 - weight)
  self: grad * (1 - weight)
  end: grad * weight
  weight: grad * (end - self)

- name: copysign(Tensor self, Tensor other) -> Tensor
  doc: The size of the input, with the sign of `other`.
  result_dtype: float
  forward: copysign(self, other)
  self: 0 if self == 0 else grad * (result / self)
  other: 0

- name: sgn(Tensor self) -> Tensor
  doc: The same as `sign`. A complex number is divided by its size.
  kind: composite
  api: [function, method, in_place]
  forward: sign(self)

# Powers, exponentials and logarithms

- name: pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor
  doc: Raises to a power.
  operator: __pow__
  require:
    - {that: exponent >= 0 or not integral, else: Integers to negative integer powers are not allowed.}
  forward: self ** exponent
  domain: {self: [0.5, 2], exponent: [0, 3]}

- name: pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor
  accepts: numeric
  forward: self ** exponent
  domain: {self: [0.5, 2]}

- name: pow.Scalar(Scalar self, Tensor exponent) -> Tensor
  layout: []
  forward: self ** exponent
  domain: {self: [1, 3]}

- name: square(Tensor self) -> Tensor
  doc: The second power.
  node: PowBackward0
  forward: self ** 2

- name: sqrt(Tensor self) -> Tensor
  doc: The square root.
  result_dtype: float
  forward: sqrt(self)
  self: grad / (2 * result)
  domain: {self: [0.2, 3]}

- name: rsqrt(Tensor self) -> Tensor
  doc: One divided by the square root.
  forward: 1 / sqrt(self)
  self: -0.5 * grad * result ** 3
  domain: {self: [0.2, 3]}

- name: hypot(Tensor self, Tensor other) -> Tensor
  doc: The length of a vector with these two components, without overflow.
  accepts: floating
  forward: hypot(self, other)
  self: grad * (self / result)
  other: grad * (other / result)

- name: exp(Tensor self) -> Tensor
  doc: The exponential.
  result_dtype: float
  forward: exp(self)
  self: grad * result

- name: exp2(Tensor self) -> Tensor
  doc: Two to the power of the input.
  result_dtype: float
  forward: exp2(self)
  self: grad * result * log(2)

- name: expm1(Tensor self) -> Tensor
  doc: The exponential minus one, accurate near zero.
  result_dtype: float
  forward: expm1(self)
  self: grad * (result + 1)

- name: log(Tensor self) -> Tensor
  doc: The natural logarithm.
  result_dtype: float
  forward: log(self)
  self: grad / self
  domain: {self: [0.2, 3]}

- name: log2(Tensor self) -> Tensor
  doc: The logarithm to base 2.
  result_dtype: float
  forward: log2(self)
  self: grad / (self * log(2))
  domain: {self: [0.2, 3]}

- name: log10(Tensor self) -> Tensor
  doc: The logarithm to base 10.
  result_dtype: float
  forward: log10(self)
  self: grad / (self * log(10))
  domain: {self: [0.2, 3]}

- name: log1p(Tensor self) -> Tensor
  doc: The logarithm of one plus the input, accurate near zero.
  result_dtype: float
  forward: log1p(self)
  self: grad / (self + 1)
  domain: {self: [-0.8, 3]}

- name: logaddexp(Tensor self, Tensor other) -> Tensor
  doc: The logarithm of a sum of two exponentials, without overflow.
  accepts: floating
  forward: self if self == other and abs(self) == inf else maximum(self, other) + log1p(exp(-abs(self - other)))
  self: grad * sigmoid(self - other)
  other: grad * sigmoid(other - self)

- name: ldexp(Tensor self, Tensor other) -> Tensor
  doc: "`input * 2 ** other`"
  kind: composite
  forward: self * contiguous(exp2(_as(other, result_type(self, other))))

- name: erf(Tensor self) -> Tensor
  doc: The error function.
  result_dtype: float
  forward: erf(self)
  self: 2 / sqrt(pi) * exp(-self ** 2) * grad

- name: erfc(Tensor self) -> Tensor
  doc: One minus the error function, accurate for large inputs.
  result_dtype: float
  forward: erfc(self)
  self: -2 / sqrt(pi) * exp(-self ** 2) * grad

- name: logit(Tensor self, float? eps=None) -> Tensor
  doc: The inverse of the sigmoid. With `eps`, the input is first kept that far inside the range from 0 to 1.
  let:
    held: self if eps is None else eps if self < eps else 1 - eps if self > 1 - eps else self
    inside: (0 <= self <= 1) if eps is None else not (self < eps or self > 1 - eps)
  forward: log(held / (1 - held))
  self: grad / abs(self * (1 - self)) if inside else nan if eps is None else 0
  domain: {self: [0.1, 0.9], eps: [0.01, 0.2]}

- name: xlogy(Tensor self, Tensor other) -> Tensor
  doc: "`input * log(other)`, and zero where the input is."
  forward: 0 if self == 0 and not isnan(other) else self * log(other)
  self: 0 if self == 0 and other <= 0 else grad * log(other)
  other: grad * self / other
  domain: {other: [0.2, 3]}

- name: _xlog1py(Tensor self, Tensor other) -> Tensor
  forward: 0 if self == 0 and not isnan(other) else self * log1p(other)
  self: 0 if self == 0 and other <= -1 else grad * log1p(other)
  other: grad * self / (other + 1)
  domain: {other: [0.2, 3]}

- name: _entropy_term(Tensor self) -> Tensor
  forward: -inf if self < 0 else 0 if self == 0 else -self * log(self)
  self: -grad * (1 + log(self))
  domain: {self: [0.2, 3]}

- name: logaddexp2(Tensor self, Tensor other) -> Tensor
  doc: The same as `logaddexp`, to base 2.
  api: [function, method]
  accepts: floating
  forward: self if self == other and abs(self) == inf else maximum(self, other) + log1p(exp2(-abs(self - other))) / log(2)
  self: grad / (1 + exp2(other - self))
  other: grad / (1 + exp2(self - other))

# Trigonometric and hyperbolic functions

- name: sin(Tensor self) -> Tensor
  doc: The sine.
  result_dtype: float
  forward: sin(self)
  self: grad * cos(self)

- name: cos(Tensor self) -> Tensor
  doc: The cosine.
  result_dtype: float
  forward: cos(self)
  self: -grad * sin(self)

- name: tan(Tensor self) -> Tensor
  doc: The tangent.
  result_dtype: float
  forward: tan(self)
  self: grad * (1 + result ** 2)
  domain: {self: [-1.2, 1.2]}

- name: asin(Tensor self) -> Tensor
  doc: The inverse sine.
  alias: arcsin
  result_dtype: float
  forward: asin(self)
  self: grad * rsqrt(1 - self ** 2)
  domain: {self: [-0.9, 0.9]}

- name: acos(Tensor self) -> Tensor
  doc: The inverse cosine.
  alias: arccos
  result_dtype: float
  forward: acos(self)
  self: -grad * rsqrt(1 - self ** 2)
  domain: {self: [-0.9, 0.9]}

- name: atan(Tensor self) -> Tensor
  doc: The inverse tangent.
  alias: arctan
  result_dtype: float
  forward: atan(self)
  self: grad / (1 + self ** 2)

- name: atan2(Tensor self, Tensor other) -> Tensor
  doc: The angle of the point whose y is the input and whose x is `other`.
  alias: arctan2
  result_dtype: float
  let:
    radius_squared: self ** 2 + other ** 2
    scale: 0 if radius_squared == 0 else 1 / radius_squared
  forward: atan2(self, other)
  self: grad * other * scale
  other: -grad * self * scale

- name: sinh(Tensor self) -> Tensor
  doc: The hyperbolic sine.
  result_dtype: float
  forward: sinh(self)
  self: grad * cosh(self)

- name: cosh(Tensor self) -> Tensor
  doc: The hyperbolic cosine.
  result_dtype: float
  forward: cosh(self)
  self: grad * sinh(self)

- name: tanh(Tensor self) -> Tensor
  doc: The hyperbolic tangent.
  result_dtype: float
  forward: tanh(self)
  self: grad * (1 - result ** 2)

- name: asinh(Tensor self) -> Tensor
  doc: The inverse hyperbolic sine.
  alias: arcsinh
  result_dtype: float
  forward: asinh(self)
  self: grad * rsqrt(self ** 2 + 1)

- name: acosh(Tensor self) -> Tensor
  doc: The inverse hyperbolic cosine.
  alias: arccosh
  result_dtype: float
  forward: acosh(self)
  self: grad * rsqrt(self ** 2 - 1)
  domain: {self: [1.2, 4]}

- name: atanh(Tensor self) -> Tensor
  doc: The inverse hyperbolic tangent.
  alias: arctanh
  result_dtype: float
  forward: atanh(self)
  self: grad / (1 - self ** 2)
  domain: {self: [-0.9, 0.9]}

- name: _angle(Tensor self) -> Tensor
  result_dtype: float
  forward: self if isnan(self) else pi if self < 0 else 0
  self: 0

- name: _kaiser(Tensor places, float beta) -> Tensor
  kind: composite
  let:
    height: abs(beta) * sqrt(clamp_min(1 - places * places, 0))
  forward: _bessel_i(height, 0, True) / _bessel_i(full([], beta, dtype=places.dtype), 0, True) * exp(height - abs(beta))
  domain: {places: [-0.9, 0.9]}

- name: _blackman(Tensor angle) -> Tensor
  kind: composite
  forward: _raised_cosine(angle, 0.42, 0.5) + 0.08 * cos(2 * angle)

- name: _raised_cosine(Tensor angle, float alpha, float beta) -> Tensor
  accepts: floating
  forward: alpha - beta * cos(angle)

- name: deg2rad(Tensor self) -> Tensor
  doc: Degrees, in radians.
  forward: self * (pi / 180)

- name: rad2deg(Tensor self) -> Tensor
  doc: Radians, in degrees.
  forward: self * (180 / pi)

- name: sinc(Tensor self) -> Tensor
  doc: "`sin(pi * x) / (pi * x)`, and 1 at zero."
  let:
    angle: pi * self
    w: angle * angle
    series: 1 - w / 6 * (1 - w / 20 * (1 - w / 42 * (1 - w / 72 * (1 - w / 110)))) # the quotient's slopes would cancel
  forward: series if abs(angle) < 0.25 else sin(angle) / angle

# Special functions. The series are for float64, and are rounded once to a narrower dtype.

- name: _as_real(Tensor self, Tensor like) -> Tensor
  kind: composite
  forward: _as(self, result_type(like, 1.0))

# Stirling's series, ten further on where the argument is small.
- name: _log_gamma(Tensor self) -> Tensor
  accepts: floating
  let:
    x: 1 - self if self < 0 else self
    z: x + 10 if x < 10 else x
    w: 1 / (z * z)
    tail: 1 / 1188 - w * (691 / 360360 - w / 156)
    series: (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w * (1 / 1680 - w * tail)))) / z
    steps: x * (x + 1) * (x + 2) * (x + 3) * (x + 4) * (x + 5) * (x + 6) * (x + 7) * (x + 8) * (x + 9)
    value: (z - 0.5) * log(z) - z + log(2 * pi) / 2 + series - log(steps if x < 10 else 1)
  forward: >
    inf if abs(self) == inf else 0 if self == 1 or self == 2
    else log(pi) - log(abs(sin(pi * (self - round(self))))) - value if self < 0 else value
  self: non_differentiable

- name: _log_gamma_slope(Tensor self) -> Tensor
  accepts: floating
  let:
    x: 1 - self if self < 0 else self
    z: x + 10 if x < 10 else x
    w: 1 / (z * z)
    tail: 1 / 132 - w * (691 / 32760 - w / 12)
    series: w * (1 / 12 - w * (1 / 120 - w * (1 / 252 - w * (1 / 240 - w * tail))))
    late: 1 / (x + 9) + 1 / (x + 8) + 1 / (x + 7) + 1 / (x + 6) + 1 / (x + 5)
    steps: late + 1 / (x + 4) + 1 / (x + 3) + 1 / (x + 2) + 1 / (x + 1) + 1 / x
    value: log(z) - 0.5 / z - series - (steps if x < 10 else 0)
    rest: self - round(self)
  forward: (nan if rest == 0 else value - pi / tan(pi * rest)) if self < 0 else value
  self: non_differentiable

- name: _trigamma(Tensor self) -> Tensor
  accepts: floating
  let:
    x: 1 - self if self < 0 else self
    z: x + 10
    w: 1 / (z * z)
    tail: 5 / 66 - w * (691 / 2730 - w * 7 / 6)
    series: 1 + 0.5 / z + w * (1 / 6 - w * (1 / 30 - w * (1 / 42 - w * (1 / 30 - w * tail))))
    late: (x + 9) ** -2 + (x + 8) ** -2 + (x + 7) ** -2 + (x + 6) ** -2 + (x + 5) ** -2
    value: series / z + late + (x + 4) ** -2 + (x + 3) ** -2 + (x + 2) ** -2 + (x + 1) ** -2 + x ** -2
  forward: (pi / sin(pi * (self - round(self)))) ** 2 - value if self < 0 else value
  self: non_differentiable

# The sum of (self + k) ** -power over all k from 0, for self >= 0: ten terms, and Euler and Maclaurin's for the rest.
- name: _zeta(Tensor self, Tensor power) -> Tensor
  accepts: floating
  require:
    - {that: power > 1, else: the sum converges only for a power above 1}
  let:
    s: power
    z: self + 10
    w: 1 / (z * z)
    late: (self + 9) ** -s + (self + 8) ** -s + (self + 7) ** -s + (self + 6) ** -s + (self + 5) ** -s
    terms: late + (self + 4) ** -s + (self + 3) ** -s + (self + 2) ** -s + (self + 1) ** -s + self ** -s
    sixth: 691 / 1307674368000 - (s + 11) * (s + 12) * w / 74724249600
    fourth: 1 / 1209600 - (s + 7) * (s + 8) * w * (1 / 47900160 - (s + 9) * (s + 10) * w * sixth)
    second: 1 / 720 - (s + 3) * (s + 4) * w * (1 / 30240 - (s + 5) * (s + 6) * w * fourth)
  forward: terms + z ** (1 - s) / (s - 1) + z ** -s * (0.5 + s / z * (1 / 12 - (s + 1) * (s + 2) * w * second))
  self: non_differentiable
  power: non_differentiable
  domain: {self: [0.5, 2], power: [2, 3]}

- name: lgamma(Tensor self) -> Tensor
  doc: The logarithm of the size of the gamma function.
  kind: composite
  api: [function, method, in_place]
  forward: _as_real(_log_gamma(_as(self, float64)), self)
  self: grad * digamma(self)

- name: digamma(Tensor self) -> Tensor
  doc: The slope of `lgamma`.
  kind: composite
  api: [function, method, in_place]
  forward: _as_real(_log_gamma_slope(_as(self, float64)), self)
  self: grad * _polygamma(self, 1)
  domain: {self: [0.3, 12]}

# Below zero, the sum's negative terms are the difference of two sums of positive ones.
- name: _polygamma(Tensor self, int n) -> Tensor
  kind: composite
  require:
    - {that: n >= 0, else: the order must not be negative}
  let:
    x: _as(self, float64)
    part: x - floor(x)
    parity: 1 if n % 2 == 1 else -1
    mirrored: _zeta(part, n + 1) + parity * (_zeta(1 - part, n + 1) - _zeta(1 - x, n + 1))
    series: where(x < 0, where(part == 0, inf, mirrored), _zeta(abs(x), n + 1))
  forward: >
    digamma(self) if n == 0
    else _as_real(_trigamma(x) if n == 1 else series * (parity * round(exp(_log_gamma(n + 1.0)))), self)
  self: grad * _polygamma(self, n + 1)
  domain: {self: [0.3, 3]}

# The y >= 0 with erf(y) = self and erfc(y) = rest: a closed-form guess, and three of Halley's steps.
- name: _inverse_erf(Tensor self, Tensor rest) -> Tensor
  accepts: floating
  let:
    small: self < 0.5
    depth: -log1p(-self * self) if small else -log(rest * (1 + self))
    middle: 4.33 - depth / 2
    root: sqrt(middle * middle + 6.8 * depth)
    guess: sqrt(6.8 * depth / (root + middle) if small else root - middle)
    first: (erf(guess) - self if small else rest - erfc(guess)) * exp(guess * guess) * (sqrt(pi) / 2)
    good: guess - first / (1 + guess * first)
    second: (erf(good) - self if small else rest - erfc(good)) * exp(good * good) * (sqrt(pi) / 2)
    better: good - second / (1 + good * second)
    third: (erf(better) - self if small else rest - erfc(better)) * exp(better * better) * (sqrt(pi) / 2)
  forward: inf if rest == 0 else better - third / (1 + better * third)
  self: non_differentiable
  rest: non_differentiable
  domain: {self: [0.1, 0.9], rest: [0.1, 0.9]}

- name: erfinv(Tensor self) -> Tensor
  doc: The inverse of the error function.
  kind: composite
  api: [function, method, in_place]
  let:
    size: abs(_as_real(self, self))
  forward: copysign(_inverse_erf(size, 1 - size), self)
  self: grad * (sqrt(pi) / 2) * exp(result ** 2)
  domain: {self: [-0.95, 0.95]}

- name: _normal_cdf(Tensor self) -> Tensor
  forward: erfc(-self * sqrt(0.5)) / 2

- name: _normal_quantile(Tensor self) -> Tensor
  kind: composite
  let:
    p: _as(self, float64)
  forward: _as_real(copysign(sqrt(2) * _inverse_erf(abs(2 * p - 1), 2 * minimum(p, 1 - p)), p - 0.5), self)
  self: grad * sqrt(2 * pi) * exp(result ** 2 / 2)
  domain: {self: [0.1, 0.9]}

- name: _multivariate_log_gamma(Tensor self, int p) -> Tensor
  kind: composite
  require:
    - {that: p >= 1, else: p has to be greater than or equal to 1}
  let:
    x: _as_real(self, self)
  forward: sum(lgamma(unsqueeze(x, -1) - arange(p, dtype=x.dtype) / 2), -1) + log(pi) * p * (p - 1) / 4

# A row of the table in `kernels/special.c`, in float64 or int64. An operand that it does not use may be any number.
- name: _special(Tensor self, Tensor second, Tensor third, str function) -> Tensor
  kind: kernel
  self: non_differentiable
  second: non_differentiable
  third: non_differentiable
  samples:
    - {self: [3, 5], second: [5], third: [], function: lower_gamma}
  domain: {self: [0.5, 3], second: [0.5, 3]}

- name: _real_type(Tensor self, Tensor other) -> ScalarType
  kind: composite
  forward: result_type(empty([], dtype=result_type(self, other)), 1.0)

- name: _special_of_two(Tensor self, Tensor other, str function) -> Tensor
  kind: composite
  forward: _as(_special(self, other, 0, function), _real_type(self, other))
  samples:
    - {self: [3, 5], other: [5], function: legendre}

- name: _unknown_gradient(Tensor self) -> Tensor
  kind: composite
  require:
    - {that: self.ndim < 0, else: "NotImplementedError: this derivative is not implemented"}
  forward: self

# `self` was computed from `source` by a kernel with no gradient. Backward then raises, where it would have found zero.
- name: _underived(Tensor self, Tensor source) -> Tensor
  kind: composite
  node: NotImplemented
  forward: clone(self)
  self: grad
  source: _unknown_gradient(grad)
  samples:
    - {self: [3, 5], source: {constant: [2]}}

# The modified Bessel function of the first kind; `scaled` divides it by `exp(abs(self))`.
- name: _bessel_i(Tensor self, int order, bool scaled) -> Tensor
  kind: composite
  require:
    - {that: 0 <= order <= 24, else: the order must be from 0 to 24}
  let:
    above: _bessel_i(self, order + 1, scaled)
    slope: above if order == 0 else _bessel_i(self, order - 1, scaled) / 2 + above / 2
  forward: >
    _special_of_two(self, order, "scaled_bessel_i") if scaled else _special_of_two(self, order, "bessel_i")
  self: grad * (slope - sign(self) * result if scaled else slope)

- name: i0(Tensor self) -> Tensor
  doc: The modified Bessel function of the first kind, of order 0.
  kind: composite
  api: [function, method, in_place]
  forward: _bessel_i(self, 0, False)
  self: grad * _bessel_i(self, 1, False)

- name: _erfcx(Tensor self) -> Tensor
  kind: composite
  node: SpecialErfcxBackward0
  forward: _special_of_two(self, 0, "erfcx")
  self: grad * _erfcx_slope(self, result)

# The two terms cancel more and more, so far out the asymptotic series takes over.
- name: _erfcx_slope(Tensor self, Tensor value) -> Tensor
  kind: composite
  let:
    x: _as(self, float64)
    w: 0.5 / square(clamp_min(x, 50))
    series: -w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w * (1 - 9 * w * (1 - 11 * w)))))
    near: clamp_max(x, 50) * (value if self.dtype == float64 else _erfcx(x)) * sqrt(pi) - 1
  forward: _as(where(x > 50, series, near) * (2 / sqrt(pi)), value.dtype)

- name: _log_normal_cdf(Tensor self) -> Tensor
  kind: composite
  node: SpecialLogNdtrBackward0
  let:
    left: sqrt(2 / pi) / _erfcx(clamp_max(self, 1) * -sqrt(0.5))
    right: exp(-clamp_min(result, -1) - square(clamp_min(self, 0)) / 2) / sqrt(2 * pi)
  forward: _special_of_two(self, 0, "log_ndtr")
  self: grad * where(self < 0.5, left, right)

- name: _gamma_density(Tensor shape, Tensor x) -> Tensor
  kind: composite
  let:
    a: _as(shape, float64)
  forward: _as(exp(xlogy(a - 1, _as(x, float64)) - x - lgamma(a)), _real_type(shape, x))
  domain: {shape: [0.5, 3], x: [0.5, 3]}

- name: igamma(Tensor self, Tensor other) -> Tensor
  doc: The share of a gamma distribution of shape `input` that lies below `other`. Only `other` has a gradient.
  kind: composite
  api: [function, method, in_place]
  require: &takes_floats
    - that: is_floating_point(self) or is_floating_point(other)
      else: "NotImplementedError: not implemented for integers"
  forward: _special_of_two(self, other, "lower_gamma")
  self: _unknown_gradient(grad)
  other: grad * _gamma_density(self, other)
  samples: &gamma_samples
    - {self: {constant: [3, 5]}, other: [3, 5]}
    - {self: {constant: [3, 1]}, other: [5]}
  domain: {self: [0.3, 6], other: [0.3, 6]}

- name: igammac(Tensor self, Tensor other) -> Tensor
  doc: "`1 - igamma(input, other)`, without the cancellation."
  kind: composite
  api: [function, method, in_place]
  require: *takes_floats
  forward: _special_of_two(self, other, "upper_gamma")
  self: _unknown_gradient(grad)
  other: -grad * _gamma_density(self, other)
  samples: *gamma_samples
  domain: {self: [0.3, 6], other: [0.3, 6]}

# Hurwitz's. Below zero, the sum's negative terms are the difference of two sums of positive ones.
- name: _hurwitz_zeta(Tensor power, Tensor start) -> Tensor
  kind: composite
  node: SpecialZetaBackward0
  let:
    x: _as(power, float64)
    q: _as(start, float64)
    s: where(x > 1, clamp_max(x, 1e18), 2)
    part: q - floor(q)
    mirrored: _zeta(part, s) + (1 - 2 * (s % 2)) * (_zeta(1 - part, s) - _zeta(1 - q, s))
    total: where(q > 0, _zeta(abs(q), s), where(q == floor(q), inf, where(x == floor(x), mirrored, nan)))
  forward: _as(_second(x + q, where(x == 1, inf, where(x > 1, total, nan))), _real_type(power, start))
  power: _unknown_gradient(grad)
  start: -grad * power * _hurwitz_zeta(power + 1, start)
  samples:
    - {power: {constant: [3, 5]}, start: [5]}
  domain: {power: [1.5, 4], start: [0.5, 3]}

- name: _shifted_polynomial(Tensor x, Tensor n, str function) -> Tensor
  kind: composite
  forward: _as(_special(2 * _as(x, float64) - 1, n, 0, function), _real_type(x, n))
  samples:
    - {x: [3, 5], n: [5], function: chebyshev_t}

# Floats and whole numbers, by their bits and factors

- name: frexp(Tensor self) -> (Tensor mantissa, Tensor exponent)
  doc: The mantissa, of a size from 0.5 up to 1, and the power of two that it is multiplied by.
  kind: composite
  require:
    - {that: is_floating_point(self), else: only floating point dtypes are supported}
  forward:
    - _special_of_two(self, 0, "mantissa")
    - _as(_special(self, 0, 0, "exponent"), int32)
  self: _as(grads[0] / exp2(_as(result1, float64)), result0.dtype)

# The bits of floats of one sign rise with their sizes.
- name: nextafter(Tensor self, Tensor other) -> Tensor
  doc: The float that is next to the input, in the direction of `other`.
  kind: composite
  api: [function, method, in_place]
  require: *takes_floats
  let:
    dtype: result_type(self, other)
    x: _as(self, dtype)
    goal: _as(other, dtype)
    start: where(x == 0, copysign(x, goal), x)
    bits: _reinterpret(start, int64 if dtype == float64 else int32 if dtype == float32 else int16)
    moved: _reinterpret(where(x == 0 or (goal > x) == (x > 0), bits + 1, bits - 1), dtype)
  forward: where(x == goal, goal, where(isnan(x) or isnan(goal), nan, moved))
  self: where(self != other, grad, 0)
  other: zeros_like(grad)

- name: gcd(Tensor self, Tensor other) -> Tensor
  doc: The greatest common divisor.
  kind: composite
  api: [function, method, in_place]
  require: &takes_integers
    - that: not _is_inexact(self) and not _is_inexact(other) and result_type(self, other) != bool
      else: "NotImplementedError: implemented only for integers"
  forward: _as(_special(self, other, 0, "gcd"), result_type(self, other))
  samples: &integer_samples
    - {self: {indices: [3, 5]}, other: {indices: [3, 5]}}
    - {self: {indices: [3, 1]}, other: {indices: [5]}}
  domain: {self: [-12, 12], other: [-12, 12]}

- name: lcm(Tensor self, Tensor other) -> Tensor
  doc: The least common multiple.
  kind: composite
  api: [function, method, in_place]
  require: *takes_integers
  let:
    divisor: _special(self, other, 0, "gcd")
  forward: _as(abs(self // where(divisor == 0, 1, divisor) * other), result_type(self, other))
  samples: *integer_samples
  domain: {self: [-12, 12], other: [-12, 12]}

# Rounding, limits and selection

- name: floor(Tensor self) -> Tensor
  doc: Rounds towards minus infinity.
  accepts: numeric
  forward: floor(self)
  self: 0

- name: ceil(Tensor self) -> Tensor
  doc: Rounds towards plus infinity.
  accepts: numeric
  forward: ceil(self)
  self: 0

- name: trunc(Tensor self) -> Tensor
  doc: Rounds towards zero.
  alias: fix
  accepts: numeric
  forward: trunc(self)
  self: 0

- name: round(Tensor self) -> Tensor
  doc: Rounds to the nearest whole number, and halves to the even one.
  accepts: numeric
  forward: round(self)
  self: 0

- name: round.decimals(Tensor self, *, int decimals) -> Tensor
  accepts: floating
  forward: round(self * 10.0 ** decimals) / 10.0 ** decimals if decimals >= 0 else round(self / 10.0 ** -decimals) * 10.0 ** -decimals
  domain: {decimals: [0, 2]}

- name: frac(Tensor self) -> Tensor
  doc: The part after the decimal point, with the input's sign.
  accepts: floating
  forward: self - trunc(self)

- name: maximum(Tensor self, Tensor other) -> Tensor
  doc: The larger of two elements. A NaN wins, and a tie splits the gradient.
  forward: maximum(self, other)
  self: grad / 2 if self == other else 0 if self < other else grad
  other: grad / 2 if self == other else 0 if self > other else grad

- name: minimum(Tensor self, Tensor other) -> Tensor
  doc: The smaller of two elements. A NaN wins, and a tie splits the gradient.
  forward: minimum(self, other)
  self: grad / 2 if self == other else 0 if self > other else grad
  other: grad / 2 if self == other else 0 if self < other else grad

- name: clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor
  doc: Limits the input to the range from `min` to `max`. Either may be left out.
  alias: clip
  require: &has_a_limit
    - {that: min is not None or max is not None, else: At least one of 'min' or 'max' must not be None}
  let:
    raised: self if min is None else maximum(self, min)
  forward: raised if max is None else minimum(raised, max)
  self: grad if (min is None or self >= min) and (max is None or self <= max) else 0
  min: grad if self < min and (max is None or min < max) else 0
  max: grad if self > max or (min is not None and max < min) else 0

- name: clamp(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor
  require: *has_a_limit
  let:
    raised: self if min is None else maximum(self, min)
  forward: raised if max is None else minimum(raised, max)
  self: grad if (min is None or self >= min) and (max is None or self <= max) else 0

- name: clamp_min(Tensor self, Scalar min) -> Tensor
  doc: Raises elements that are below `min` to it.
  forward: maximum(self, min)
  self: grad if self >= min else 0

- name: clamp_min.Tensor(Tensor self, Tensor min) -> Tensor
  forward: maximum(self, min)
  self: grad if self >= min else 0
  min: grad if self < min else 0

- name: clamp_max(Tensor self, Scalar max) -> Tensor
  doc: Lowers elements that are above `max` to it.
  forward: minimum(self, max)
  self: grad if self <= max else 0

- name: clamp_max.Tensor(Tensor self, Tensor max) -> Tensor
  forward: minimum(self, max)
  self: grad if self <= max else 0
  max: grad if self > max else 0

- name: where(Tensor condition, Tensor self, Tensor other) -> Tensor
  doc: Takes the input where `condition` holds, and `other` elsewhere.
  api: [function, method]
  roles: {condition: bool}
  forward: self if condition else other

- name: masked_fill(Tensor self, Tensor mask, Tensor value) -> Tensor
  doc: Takes `value` where `mask` holds, and the input elsewhere.
  layout: []
  roles: {mask: bool, value: cast}
  require:
    - {that: value.ndim == 0, else: "only a number or a 0-dimensional tensor can be the value"}
  forward: value if mask else self
  samples:
    - {self: [3, 4], mask: [3, 4], value: []}
    - {self: [3, 4], mask: [4], value: []}

- name: fmax(Tensor self, Tensor other) -> Tensor
  doc: The larger of two elements. A NaN loses.
  api: [function, method]
  forward: self if self >= other or isnan(other) else other

- name: fmin(Tensor self, Tensor other) -> Tensor
  doc: The smaller of two elements. A NaN loses.
  api: [function, method]
  forward: self if self <= other or isnan(other) else other

- name: _heaviside(Tensor self, Tensor values) -> Tensor
  result_dtype: same
  forward: values if self == 0 else self > 0
  self: 0

- name: _replace_specials(Tensor self, float for_nan, float highest, float lowest) -> Tensor
  node: NanToNumBackward0
  accepts: floating
  forward: for_nan if isnan(self) else highest if self == inf else lowest if self == -inf else self

- name: nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None) -> Tensor
  doc: Replaces NaN by zero and the infinities by the extreme finite numbers, unless others are given.
  kind: composite
  api: [function, method, in_place]
  let:
    most: >
      1.7976931348623157e308 if self.dtype == float64 else 65504.0 if self.dtype == float16
      else 3.3895313892515355e38 if self.dtype == bfloat16 else 3.4028234663852886e38
  forward: >
    _replace_specials(self, 0 if nan is None else nan, most if posinf is None else posinf,
    -most if neginf is None else neginf) if is_floating_point(self) else clone(self)

# Comparisons and logic

- name: eq(Tensor self, Tensor other) -> Tensor
  doc: Whether elements are equal.
  operator: __eq__
  forward: self == other

- name: ne(Tensor self, Tensor other) -> Tensor
  doc: Whether elements differ.
  operator: __ne__
  alias: not_equal
  forward: self != other

- name: lt(Tensor self, Tensor other) -> Tensor
  doc: Whether the input is less than `other`.
  operator: __lt__
  alias: less
  forward: self < other

- name: le(Tensor self, Tensor other) -> Tensor
  doc: Whether the input is at most `other`.
  operator: __le__
  alias: less_equal
  forward: self <= other

- name: gt(Tensor self, Tensor other) -> Tensor
  doc: Whether the input is greater than `other`.
  operator: __gt__
  alias: greater
  forward: self > other

- name: ge(Tensor self, Tensor other) -> Tensor
  doc: Whether the input is at least `other`.
  operator: __ge__
  alias: greater_equal
  forward: self >= other

- name: isnan(Tensor self) -> Tensor
  doc: Whether elements are NaN.
  api: [function, method]
  forward: self != self

- name: isinf(Tensor self) -> Tensor
  doc: Whether elements are infinite.
  api: [function, method]
  forward: abs(self) == inf

- name: isfinite(Tensor self) -> Tensor
  doc: Whether elements are neither infinite nor NaN.
  api: [function, method]
  forward: abs(self) < inf

- name: signbit(Tensor self) -> Tensor
  doc: Whether elements are negative, counting -0.0.
  api: [function, method]
  forward: copysign(1, self) < 0

- name: isposinf(Tensor self) -> Tensor
  doc: Whether elements are plus infinity.
  api: [function, method]
  forward: self == inf

- name: isneginf(Tensor self) -> Tensor
  doc: Whether elements are minus infinity.
  api: [function, method]
  forward: self == -inf

- name: isclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False) -> Tensor
  doc: Whether the input is within `atol + rtol * abs(other)` of `other`.
  api: [function, method]
  require:
    - {that: self.dtype == other.dtype, else: the dtypes did not match}
    - {that: rtol >= 0 and atol >= 0, else: rtol and atol must not be negative}
  let:
    error: abs(self - other)
  forward: >
    self == other or (equal_nan and isnan(self) and isnan(other))
    or (error < inf and error <= atol + abs(rtol * other))
  domain: {rtol: [0, 1], atol: [0, 1]}

- name: allclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False) -> bool
  doc: Whether `isclose` holds for every element.
  kind: composite
  forward: _only_element(_all(isclose(self, other, rtol, atol, equal_nan)))
  domain: {rtol: [0, 1], atol: [0, 9]}

- name: equal(Tensor self, Tensor other) -> bool
  doc: Whether two tensors have the same shape and elements.
  kind: composite
  let:
    corners: narrow(narrow(self, 0, 0, 1), -1, 0, 1) == narrow(narrow(other, 0, 0, 1), -1, 0, 1)
    may_be: self.numel() < 16384 or _only_element(_all(corners))
  forward: self.shape == other.shape and may_be and _only_element(_all(self == other))

- name: logical_not(Tensor self) -> Tensor
  doc: Whether elements are zero.
  forward: not self

- name: logical_and(Tensor self, Tensor other) -> Tensor
  doc: Whether both elements are nonzero.
  forward: self and other

- name: logical_or(Tensor self, Tensor other) -> Tensor
  doc: Whether either element is nonzero.
  forward: self or other

- name: logical_xor(Tensor self, Tensor other) -> Tensor
  doc: Whether exactly one element is nonzero.
  forward: (self != 0) != (other != 0)

- name: bitwise_and(Tensor self, Tensor other) -> Tensor
  doc: The bits that both elements have.
  operator: __and__
  accepts: integral
  forward: bitwise_and(self, other)

- name: bitwise_or(Tensor self, Tensor other) -> Tensor
  doc: The bits that either element has.
  operator: __or__
  accepts: integral
  forward: bitwise_or(self, other)

- name: bitwise_xor(Tensor self, Tensor other) -> Tensor
  doc: The bits that exactly one element has.
  operator: __xor__
  accepts: integral
  forward: bitwise_xor(self, other)

- name: bitwise_not(Tensor self) -> Tensor
  doc: Flips every bit.
  kind: composite
  operator: __invert__
  api: [function, method, in_place]
  forward: bitwise_xor(self, True if self.dtype == bool else -1)

- name: bitwise_left_shift(Tensor self, Tensor other) -> Tensor
  doc: Moves the bits up by `other` places.
  operator: __lshift__
  accepts: integral
  forward: self * 2 ** other

- name: bitwise_right_shift(Tensor self, Tensor other) -> Tensor
  doc: Moves the bits down by `other` places, keeping the sign.
  operator: __rshift__
  accepts: integral
  let:
    half_step: 2 ** (other - 1) # it wraps round to nothing positive once every bit is shifted out
  forward: self if other == 0 else self // 2 // half_step if half_step > 0 else -1 if self < 0 else 0

# Activations

- name: relu(Tensor self) -> Tensor
  doc: The input where it is positive, and zero elsewhere.
  accepts: numeric
  forward: 0 if self < 0 else self
  self: 0 if result <= 0 else grad

- name: sigmoid(Tensor self) -> Tensor
  doc: The logistic function.
  forward: 1 / (1 + exp(-self))
  self: grad * (1 - result) * result

- name: leaky_relu(Tensor self, float negative_slope=0.01) -> Tensor
  doc: The input where it is positive, and a fraction of it elsewhere.
  api: [functional, in_place]
  accepts: floating
  forward: self if self > 0 else self * negative_slope

- name: elu(Tensor self, float alpha=1.0) -> Tensor
  doc: The input where it is positive, and an exponential approach to `-alpha` elsewhere.
  api: [functional, in_place]
  accepts: floating
  forward: alpha * expm1(self) if self <= 0 else self
  self: grad * alpha * exp(self) if self <= 0 else grad

- name: gelu(Tensor self, *, str approximate="none") -> Tensor
  doc: The input times the normal distribution's CDF at it, exactly or by the tanh approximation.
  api: functional
  accepts: floating
  choices: {approximate: [none, tanh]}
  let:
    inner: sqrt(2 / pi) * (self + 0.044715 * self ** 3)
  forward: self * sigmoid(2 * inner) if approximate == "tanh" else 0.5 * self * (1 + erf(self * sqrt(0.5)))

- name: silu(Tensor self) -> Tensor
  doc: The input times its sigmoid.
  api: [functional, in_place]
  accepts: floating
  forward: self / (1 + exp(-self))
  self: grad * sigmoid(self) * (1 + self * (1 - sigmoid(self)))

- name: softplus(Tensor self, float beta=1.0, float threshold=20.0) -> Tensor
  doc: A smooth relu. Above `threshold` it is the input itself.
  api: functional
  accepts: floating
  forward: self if self * beta > threshold else log1p(exp(self * beta)) / beta
  self: grad if self * beta > threshold else grad * sigmoid(self * beta)
  domain: {beta: [0.5, 2]}

- name: log_sigmoid(Tensor self) -> Tensor
  doc: The logarithm of the sigmoid, without overflow.
  layout: []
  api: functional
  accepts: floating
  forward: minimum(self, 0) - log1p(exp(-abs(self)))
  self: grad * sigmoid(-self)

- name: hardtanh(Tensor self, Scalar min_val=-1.0, Scalar max_val=1.0) -> Tensor
  doc: Limits the input to a range. Unlike `clamp`, it has no gradient at the ends.
  api: [functional, in_place]
  accepts: numeric
  roles: {min_val: cast, max_val: cast}
  require:
    - {that: min_val <= max_val, else: "ValueError: min_val cannot be greater than max_val"}
  forward: minimum(maximum(self, min_val), max_val)
  self: 0 if self <= min_val or self >= max_val else grad
  domain: {min_val: [-1, 0], max_val: [1, 2]}

- name: hardsigmoid(Tensor self) -> Tensor
  doc: A sigmoid of three straight pieces.
  api: [functional, in_place]
  accepts: floating
  forward: minimum(maximum(self + 3, 0), 6) / 6
  self: grad / 6 if -3 < self < 3 else 0
  domain: {self: [-4, 4]}

- name: hardswish(Tensor self) -> Tensor
  doc: The input times its `hardsigmoid`.
  api: [functional, in_place]
  accepts: floating
  forward: self * minimum(maximum(self + 3, 0), 6) / 6
  self: 0 if self <= -3 else grad * (self / 3 + 0.5) if self < 3 else grad
  domain: {self: [-4, 4]}

- name: mish(Tensor self) -> Tensor
  doc: The input times the tanh of its softplus.
  api: [functional, in_place]
  accepts: floating
  let:
    gate: tanh(log1p(exp(self)))
  forward: self * gate
  self: grad * (gate + self * sigmoid(self) * (1 - gate * gate))

- name: selu(Tensor self) -> Tensor
  doc: An `elu`, scaled so that a deep network keeps unit variance.
  api: [function, in_place]
  node: EluBackward0
  accepts: floating
  forward: 1.0507009873554805 * elu(self, 1.6732632423543772)

- name: celu(Tensor self, float alpha=1.0) -> Tensor
  doc: An `elu` whose slope is continuous for any `alpha`.
  api: [function, in_place]
  accepts: floating
  require:
    - {that: alpha != 0, else: alpha cannot be 0}
  forward: alpha * expm1(self / alpha) if self <= 0 else self
  self: grad * exp(self / alpha) if self <= 0 else grad

- name: softsign(Tensor self) -> Tensor
  doc: "`x / (1 + abs(x))`"
  api: functional
  accepts: numeric
  forward: self / (abs(self) + 1)

- name: tanhshrink(Tensor self) -> Tensor
  doc: "`x - tanh(x)`"
  api: functional
  accepts: numeric
  forward: self - tanh(self)

- name: softshrink(Tensor self, float lambd=0.5) -> Tensor
  doc: Moves the input towards zero by `lambd`, and no further than zero.
  api: functional
  accepts: floating
  require:
    - {that: lambd >= 0, else: lambd must not be negative}
  forward: 0 if abs(self) <= lambd else self - lambd * sign(self)

- name: hardshrink(Tensor self, float lambd=0.5) -> Tensor
  doc: Zero where the input is within `lambd` of it, and the input elsewhere.
  api: [function, method]
  accepts: floating
  forward: 0 if abs(self) <= lambd else self

- name: threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor
  doc: The input where it is above `threshold`, and `value` elsewhere.
  api: [function, in_place]
  accepts: numeric
  roles: {threshold: cast, value: cast}
  let:
    limit: threshold
  forward: value if self <= limit else self
  domain: {threshold: [0, 1], value: [0, 2]}

- name: _prelu(Tensor self, Tensor weight) -> Tensor
  node: PreluKernelBackward0
  accepts: floating
  forward: self if self > 0 else weight * self

- name: _gate(Tensor self, Tensor gate) -> Tensor
  node: GluBackward0
  accepts: floating
  forward: self * sigmoid(gate)

# Reductions

- name: sum(Tensor self, *, ScalarType? dtype=None) -> Tensor
  doc: Adds up all the elements, or those along `dim`.
  kind: reduction
  result_dtype: wide
  identity: 0
  combine: a + b
  self: grad

- name: sum.dim_IntList(Tensor self, int[]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  kind: reduction
  result_dtype: wide
  identity: 0
  combine: a + b
  self: grad

- name: mean(Tensor self, *, ScalarType? dtype=None) -> Tensor
  doc: The average of all the elements, or of those along `dim`.
  kind: reduction
  accepts: floating
  identity: 0
  combine: a + b
  finish: total / count
  self: grad / count

- name: mean.dim(Tensor self, int[]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  kind: reduction
  accepts: floating
  identity: 0
  combine: a + b
  finish: total / count
  self: grad / count

- name: prod(Tensor self, *, ScalarType? dtype=None) -> Tensor
  doc: Multiplies all the elements, or those along `dim`.
  kind: reduction
  result_dtype: wide
  identity: 1
  combine: a * b
  self: grad * view(_products_of_others(flatten(_as(self, grad.dtype)), 0), self.shape)

- name: prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor
  kind: reduction
  result_dtype: wide
  identity: 1
  combine: a * b
  self: grad if self.ndim == 0 else grad * _products_of_others(_as(self, grad.dtype), dim)

# For each element, the product of the others along `dim`. It pairs the halves off and never divides, so it is right at
# zeros, at every order.
- name: _products_of_others(Tensor self, int dim) -> Tensor
  kind: composite
  let:
    size: self.size(dim)
    even: self if size % 2 == 0 else cat([self, ones_like(narrow(self, dim, 0, 1))], dim)
    halves: chunk(even, 2, dim)
    rest: _products_of_others(halves[0] * halves[1], dim)
  forward: ones_like(self) if size <= 1 else narrow(cat([rest * halves[1], rest * halves[0]], dim), dim, 0, size)

- name: amax(Tensor self, int[] dim=[], bool keepdim=False) -> Tensor
  doc: The largest element along `dim`. Ties share the gradient equally.
  kind: reduction
  identity: lowest
  combine: maximum(a, b)
  self: grad / sum(self == result) * (self == result)

- name: amin(Tensor self, int[] dim=[], bool keepdim=False) -> Tensor
  doc: The smallest element along `dim`. Ties share the gradient equally.
  kind: reduction
  identity: highest
  combine: minimum(a, b)
  self: grad / sum(self == result) * (self == result)

- name: max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)
  doc: The largest element; the largest along `dim`, with their indices; or the larger of two tensors.
  kind: kernel
  kernel: max_along
  cuda: kernel
  self: &to_the_chosen_elements _place_along(grads[0], result1, self.shape, dim)

- name: max(Tensor self) -> Tensor
  kind: reduction
  identity: lowest
  combine: maximum(a, b)
  let: &ties
    tied: self == result or isnan(self)
  self: where(tied, grad / sum(tied), 0)

- name: max.other(Tensor self, Tensor other) -> Tensor
  kind: composite
  forward: maximum(self, other)

- name: min.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)
  doc: The smallest element; the smallest along `dim`, with their indices; or the smaller of two tensors.
  kind: kernel
  kernel: min_along
  cuda: kernel
  self: *to_the_chosen_elements

- name: min(Tensor self) -> Tensor
  kind: reduction
  identity: highest
  combine: minimum(a, b)
  let: *ties
  self: where(tied, grad / sum(tied), 0)

- name: min.other(Tensor self, Tensor other) -> Tensor
  kind: composite
  forward: minimum(self, other)

# A tensor of shape `size` that has `self` at `index` along `dim`, and zeros elsewhere.
- name: _place_along(Tensor self, Tensor index, int[] size, int dim) -> Tensor
  kind: composite
  let:
    kept: _kept_sizes(size, dim)
  forward: >
    self if len(size) == 0
    else _scatter_(zeros(size, dtype=self.dtype), dim, reshape(index, kept), reshape(self, kept), "set")

# Each element's index along `dim`, in a shape that broadcasts to `size`.
- name: _positions(int[] size, int dim) -> Tensor
  kind: composite
  let:
    later: size[_wrap_dim(dim, len(size)):]
  forward: zeros([], dtype=int64) if len(size) == 0 else view(arange(later[0]), later[:1] + _kept_sizes(later[1:], None))

- name: argmax(Tensor self, int? dim=None, bool keepdim=False) -> Tensor
  doc: The index of the first largest element, along `dim` or in the flattened input.
  kind: composite
  require: &can_be_ordered
    - {that: self.dtype != bool, else: not supported for bool tensors}
  forward: >
    max(detach(self), dim, keepdim)[1] if dim is not None
    else view(max(flatten(detach(self)), 0)[1], _kept_sizes(self.shape, None) if keepdim else [])

- name: argmin(Tensor self, int? dim=None, bool keepdim=False) -> Tensor
  doc: The index of the first smallest element, along `dim` or in the flattened input.
  kind: composite
  require: *can_be_ordered
  forward: >
    min(detach(self), dim, keepdim)[1] if dim is not None
    else view(min(flatten(detach(self)), 0)[1], _kept_sizes(self.shape, None) if keepdim else [])

# Unlike the other reductions, these two take an empty `dim` to mean none, and keep uint8.
- name: any(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor
  doc: Whether any element is nonzero.
  kind: composite
  let: &logical
    reduces: dim is None or len(dim) > 0
    flag_dtype: uint8 if self.dtype == uint8 else bool
  forward: _as(_any(self, dim, keepdim) if reduces else self != 0, flag_dtype)

- name: all(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor
  doc: Whether every element is nonzero.
  kind: composite
  let: *logical
  forward: _as(_all(self, dim, keepdim) if reduces else self != 0, flag_dtype)

- name: _any(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor
  kind: reduction
  result_dtype: bool
  identity: 0
  map: self != 0
  combine: a or b

- name: _all(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor
  kind: reduction
  result_dtype: bool
  identity: 1
  map: self != 0
  combine: a and b

- name: count_nonzero(Tensor self, int[]? dim=None) -> Tensor
  doc: How many elements are not zero.
  kind: composite
  forward: sum(self != 0, dim)

- name: logsumexp(Tensor self, int[] dim, bool keepdim=False) -> Tensor
  doc: The logarithm of the sum of exponentials along `dim`, without overflow.
  kind: composite
  let:
    real: _wide(self) if is_floating_point(self) else self * 1.0
    largest: amax(real, dim, True) if self.numel() > 0 else sum(real, dim, True)
    shift: where(isinf(largest), 0, largest)
    total: log(sum(exp(real - shift), dim, keepdim))
    kept: _kept_sizes(self.shape, dim)
  forward: _narrowed(total + reshape(shift, total.shape), self)
  self: reshape(grad, kept) * exp(self - reshape(result, kept))

- name: var(Tensor self, int[]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> Tensor
  doc: The variance, with Bessel's correction unless another is given.
  kind: composite
  let:
    wide: _wide(self)
    rough: wide - mean(wide, dim, True)
    slip: mean(rough, dim, True) # the first mean's rounding, without which constant data has no variance
    freedom: maximum(_reduced_count(self.shape, dim) - (1 if correction is None else correction), 0)
  forward: _narrowed(_sum_of_squares(rough - slip, dim, keepdim) / freedom, self)
  self: _rescale(rough, slip, reshape(_wide(grad), _kept_sizes(self.shape, dim)) * (2 / freedom), None)
  domain: {correction: [0, 1]}

- name: var.unbiased(Tensor self, int[]? dim, bool unbiased, bool keepdim=False) -> Tensor
  kind: composite
  forward: var(self, dim, correction=unbiased, keepdim=keepdim)

- name: var.all(Tensor self, bool unbiased) -> Tensor
  kind: composite
  forward: var(self, correction=unbiased)

- name: std(Tensor self, int[]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> Tensor
  doc: The standard deviation, with Bessel's correction unless another is given.
  kind: composite
  forward: _narrowed(_deviation(var(_wide(self), dim, correction=correction, keepdim=keepdim)), self)
  domain: {correction: [0, 1]}

- name: std.unbiased(Tensor self, int[]? dim, bool unbiased, bool keepdim=False) -> Tensor
  kind: composite
  forward: std(self, dim, correction=unbiased, keepdim=keepdim)

- name: std.all(Tensor self, bool unbiased) -> Tensor
  kind: composite
  forward: std(self, correction=unbiased)

# A square root whose slope at zero is zero, so that constant data has a finite gradient.
- name: _deviation(Tensor self) -> Tensor
  node: StdBackward0
  forward: sqrt(self)
  self: 0 if result == 0 else grad / (2 * result)
  domain: {self: [0.2, 3]}

- name: sum_to_size(Tensor self, int[] size) -> Tensor
  doc: Sums over the dimensions along which `size` would be broadcast to the input's shape.
  kind: composite
  api: method
  let:
    dims: _broadcast_dims(self.shape, size)
    summed: sum(self, dims, self.ndim == len(size))
  forward: >
    self if len(dims) == 0 and (len(size) > 0 or _is_inexact(self))
    else summed if summed.ndim == len(size) else view(summed, size)
  samples:
    - {self: [2, 3, 4], size: [3, 1]}
    - {self: [2, 3], size: [3]}

# Rows

- name: _softmax(Tensor self, int dim) -> Tensor
  kind: rowwise
  along: dim
  accepts: floating
  let:
    weight: exp(self - detach(amax(self)))
  forward: weight * (1 / sum(weight))
  self: result * (grad - sum(grad * result))

- name: softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor
  doc: Exponentials that are scaled to sum to one along `dim`.
  kind: composite
  forward: _softmax(self if dtype is None else _as(self, dtype), dim)

- name: _log_softmax(Tensor self, int dim) -> Tensor
  kind: rowwise
  along: dim
  accepts: floating
  let:
    shifted: self - detach(amax(self))
  forward: shifted - log(sum(exp(shifted)))
  self: grad - exp(result) * sum(grad)

- name: log_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor
  doc: The logarithm of the softmax, without overflow.
  kind: composite
  forward: _log_softmax(self if dtype is None else _as(self, dtype), dim)

- name: _layer_norm(Tensor self, Tensor? weight, Tensor? bias, float eps) -> Tensor
  kind: rowwise
  node: NativeLayerNormBackward0
  accepts: floating
  let:
    rough: self - detach(mean(self))
    slip: mean(rough) # the first mean's rounding, which would swamp a row that is nearly constant
    scale: rsqrt(_about_the_mean(mean(rough * rough), slip) + eps)
    normal: (rough - slip) * scale
    scaled: normal if weight is None else normal * weight
    inward: grad if weight is None else grad * weight
  forward: scaled if bias is None else scaled + bias
  self: scale * (inward - mean(inward) - normal * mean(inward * normal))
  domain: {eps: [0.001, 0.1]}

- name: layer_norm(Tensor self, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None, float eps=1e-05) -> Tensor
  doc: Gives the last dimensions zero mean and unit variance, then scales and shifts them.
  kind: composite
  api: function
  require:
    - &ends_in_the_normalized_shape
      that: len(normalized_shape) > 0 and self.shape[-len(normalized_shape):] == normalized_shape
      else: the input's shape must end in normalized_shape
    - that: weight is None or (weight.shape == normalized_shape and (weight.dtype == self.dtype or weight.dtype == wide))
      else: the weight must have normalized_shape and the input's dtype
    - that: bias is None or (bias.shape == normalized_shape and (bias.dtype == self.dtype or bias.dtype == wide))
      else: the bias must have normalized_shape and the input's dtype
  let:
    wide: float32 if _is_narrow(self) else self.dtype
    rows: flatten(self, -len(normalized_shape))
    normal: _layer_norm(rows, None if weight is None else flatten(weight), None if bias is None else flatten(bias), eps)
    flat: _as(normal, self.dtype) if _is_narrow(self) else normal
  forward: flat if len(normalized_shape) == 1 else view(flat, self.shape)
  samples:
    - {self: [3, 5], normalized_shape: [5], weight: [5], bias: [5]}
    - {self: [2, 3, 4], normalized_shape: [3, 4], weight: [3, 4]}
    - {self: [6], normalized_shape: [6]}

- name: _rms_norm(Tensor self, Tensor? weight, float eps) -> Tensor
  kind: rowwise
  accepts: floating
  roles: {weight: cast}
  let:
    normal: self * rsqrt(mean(self * self) + eps)
  forward: normal if weight is None else normal * weight
  domain: {eps: [0.001, 0.1]}

- name: rms_norm(Tensor self, int[] normalized_shape, Tensor? weight=None, float? eps=None) -> Tensor
  doc: Divides the last dimensions by their root mean square, then scales them.
  kind: composite
  api: function
  require:
    - *ends_in_the_normalized_shape
    - {that: weight is None or weight.shape == normalized_shape, else: the weight must have normalized_shape}
  let:
    floor: eps if eps is not None else 2.0 ** -52 if self.dtype == float64 else 2.0 ** -23
    flat: _rms_norm(flatten(self, -len(normalized_shape)), None if weight is None else flatten(weight), floor)
  forward: flat if len(normalized_shape) == 1 else view(flat, self.shape)
  samples:
    - {self: [3, 5], normalized_shape: [5], weight: [5]}
    - {self: [2, 3, 4], normalized_shape: [3, 4], eps: 0.01}

# Losses

- name: _reduce_loss(Tensor self, str reduction) -> Tensor
  kind: composite
  choices: &reductions {reduction: [none, mean, sum]}
  forward: mean(self) if reduction == "mean" else sum(self) if reduction == "sum" else self

- name: _ratio_of_sums(Tensor self, Tensor other) -> Tensor
  kind: composite
  forward: _as(sum(_wide(self)) / sum(_wide(other)), self.dtype) if _is_narrow(self) else sum(self) / sum(other)
  domain: {other: [0.5, 2]}

- name: l1_loss(Tensor self, Tensor target, str reduction="mean") -> Tensor
  doc: The absolute error.
  kind: composite
  api: functional
  choices: *reductions
  forward: _reduce_loss(abs(self - target), reduction)

- name: _squared_error(Tensor self, Tensor target) -> Tensor
  accepts: floating
  forward: (self - target) ** 2

- name: _scaled_error(Tensor self, Tensor target, Tensor upstream, float scale) -> Tensor
  forward: scale * (self - target) * upstream

- name: mse_loss(Tensor self, Tensor target, str reduction="mean") -> Tensor
  doc: The squared error.
  kind: composite
  api: functional
  choices: *reductions
  let:
    scale: 2 / _product(_common_shape([self, target])) if reduction == "mean" else 2
  forward: _reduce_loss(_squared_error(self, target), reduction)
  self: _scaled_error(self, target, grad, scale)
  target: _scaled_error(target, self, grad, scale)

# Each sample's loss, and its weight in a mean.
- name: >
    _cross_entropy(Tensor self, Tensor target, Tensor? weight, int dim, int ignore_index, float smoothing)
    -> (Tensor, Tensor)
  kind: rowwise
  along: dim
  accepts: floating
  roles: &class_roles {target: index, weight: cast}
  require:
    - that: target == ignore_index or (target >= 0 and target < width)
      else: "IndexError: a target is out of bounds: it is not the index of a class"
  let:
    counted: target != ignore_index
    class_weight: 1 if weight is None else weight
    mass: class_weight * ((1 - smoothing if column == target else 0) + smoothing / width)
    shifted: self - detach(amax(self))
    total: sum(exp(shifted))
  forward:
    - sum(mass * (log(total) - shifted) if counted and (column == target or smoothing > 0) else 0)
    - sum(class_weight if counted and column == target else 0)
  self: grads[0] * (exp(shifted) * (sum(mass) / total) - mass) if counted else 0
  weight: non_differentiable
  samples:
    - {self: [4, 3], target: [4, 1], weight: [3], dim: 1, ignore_index: 1, smoothing: 0.2}
  domain: &classes {target: [0, 2], weight: [0.5, 2]}

# Where to look for each target's score. An ignored one looks at the first.
- name: _class_places(Tensor target, int classes, int ignore_index) -> Tensor
  accepts: integral
  require:
    - that: target == ignore_index or (target >= 0 and target < classes)
      else: "IndexError: a target is out of bounds: it is not the index of a class"
  forward: 0 if target == ignore_index else target
  samples:
    - {target: {indices: [4]}, classes: 3, ignore_index: 1}
  domain: {target: [0, 2]}

# What stands for a check in Python, in the replay of a captured call.
- name: _expect_none(Tensor self) -> Tensor
  accepts: integral
  require:
    - {that: self == 0, else: "ValueError: a tensor's values fail a check that they passed when this call was captured"}
  forward: self
  samples:
    - {self: {indices: [4]}}
  domain: {self: [0, 0]}

- name: _nll_loss(Tensor self, Tensor target, Tensor? weight, int ignore_index) -> (Tensor, Tensor)
  accepts: floating
  roles: *class_roles
  let:
    class_weight: 1 if weight is None else weight
  forward:
    - -class_weight * self if target != ignore_index else 0
    - class_weight if target != ignore_index else 0
  weight: non_differentiable
  samples:
    - {self: [4], target: [4], weight: [4], ignore_index: 1}
  domain: *classes

# Class weights, shaped to broadcast along the class dimension of scores of shape `size`.
- name: _class_weights(Tensor weight, int[] size) -> Tensor
  kind: composite
  require:
    - that: weight.shape == (size[1:2] if len(size) > 1 else size)
      else: the weight tensor must have one element for each class
    - that: not _requires_grad(weight)
      else: the class weights are not differentiable, so they cannot require grad
  forward: view(weight, weight.shape + _kept_sizes(size[2:], None))

# Class indices, with a dimension of size 1 where scores of shape `size` have their classes.
- name: _class_indices(Tensor target, int[] size) -> Tensor
  kind: composite
  require:
    - that: len(size) > 0
      else: "ValueError: the input must have at least one dimension"
    - that: len(size) == 1 or (target.ndim > 0 and target.shape[0] == size[0])
      else: "ValueError: Expected the input's batch_size to match the target's batch_size"
    - that: target.numel() == 1 and target.ndim <= 1 if len(size) == 1 else target.shape[1:] == size[2:]
      else: the target must have the input's shape without its class dimension
    - that: target.numel() == 0 or _product(size) > 0
      else: "IndexError: a target is out of bounds: there are no classes"
  forward: view(target, [1]) if len(size) == 1 else unsqueeze(target, 1)

- name: >
    cross_entropy_loss(Tensor self, Tensor target, Tensor? weight=None, str reduction="mean", int ignore_index=-100,
    float label_smoothing=0.0) -> Tensor
  doc: The cross-entropy between scores and a target of class indices or of probabilities.
  kind: composite
  api: functional
  choices: *reductions
  require:
    - {that: 0 <= label_smoothing <= 1, else: label_smoothing must be between 0.0 and 1.0}
    - {that: ignore_index < 0 or not soft, else: ignore_index is not supported for a floating point target}
  let:
    soft: is_floating_point(target) and target.shape == self.shape
    dim: 1 if self.ndim > 1 else 0
    weights: None if weight is None else _class_weights(weight, self.shape)
    rows: _cross_entropy(self, _class_indices(target, self.shape), weights, dim, ignore_index, label_smoothing)
    smoothed: target * (1 - label_smoothing) + label_smoothing / self.size(dim)
    expected: -sum(log_softmax(self, dim) * (smoothed if weight is None else smoothed * weights), dim)
  forward: >
    _reduce_loss(expected, reduction) if soft
    else _ratio_of_sums(rows[0], rows[1]) if reduction == "mean"
    else _reduce_loss(rows[0], reduction)
  samples:
    - {self: [5, 3], target: {indices: [5]}}
    - {self: [5, 3], target: {indices: [5]}, weight: {constant: [3]}, ignore_index: 1, label_smoothing: 0.2}
    - {self: [2, 3, 4], target: {indices: [2, 4]}, weight: {constant: [3]}, reduction: none}
    - {self: [3], target: {indices: []}, reduction: sum}
    - {self: [5, 3], target: [5, 3], weight: {constant: [3]}, label_smoothing: 0.1}
  domain: *classes

- name: nll_loss(Tensor self, Tensor target, Tensor? weight=None, str reduction="mean", int ignore_index=-100) -> Tensor
  doc: Minus the log-probability of each target class.
  kind: composite
  api: functional
  choices: *reductions
  let:
    dim: 1 if self.ndim > 1 else 0
    labels: _class_indices(target, self.shape)
    places: _class_places(_as(labels, int64), self.size(dim), ignore_index)
    weights: None if weight is None else squeeze(_gather(expand(_class_weights(weight, self.shape), self.shape), dim, places), dim)
    rows: _nll_loss(squeeze(_gather(self, dim, places), dim), squeeze(labels, dim), weights, ignore_index)
  forward: _ratio_of_sums(rows[0], rows[1]) if reduction == "mean" else _reduce_loss(rows[0], reduction)
  samples:
    - {self: [5, 3], target: {indices: [5]}, weight: {constant: [3]}, ignore_index: 1}
    - {self: [2, 3, 4], target: {indices: [2, 4]}, reduction: none}
  domain: *classes

- name: _smooth_l1(Tensor self, Tensor target, float beta, float scale) -> Tensor
  node: SmoothL1LossBackward0
  accepts: floating
  let:
    error: self - target
  forward: scale * (0.5 * error * error / beta if abs(error) < beta else abs(error) - 0.5 * beta)
  domain: {beta: [0.5, 2]}

- name: _binary_cross_entropy(Tensor self, Tensor target, Tensor? weight) -> Tensor
  accepts: floating
  require:
    - {that: 0 <= self <= 1, else: all elements of input should be between 0 and 1}
    - {that: 0 <= target <= 1, else: all elements of target should be between 0 and 1}
  let:
    loss: (target - 1) * maximum(log1p(-self), -100) - target * maximum(log(self), -100)
    scaled: grad if weight is None else grad * weight
  forward: loss if weight is None else loss * weight
  self: scaled * (self - target) / maximum((1 - self) * self, 1e-12)
  domain: {self: [0.1, 0.9], target: [0.1, 0.9]}

- name: _binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight, Tensor? pos_weight) -> Tensor
  layout: [target, self]
  accepts: floating
  let:
    emphasis: 1 if pos_weight is None else (pos_weight - 1) * target + 1
    loss: (1 - target) * self - emphasis * log_sigmoid(self)
    slope: sigmoid(self) - target if pos_weight is None else emphasis * sigmoid(self) - pos_weight * target
  forward: loss if weight is None else loss * weight
  self: grad * (slope if weight is None else slope * weight)

- name: _kl_div(Tensor self, Tensor target, bool log_target) -> Tensor
  layout: [target, self]
  accepts: floating
  forward: exp(target) * (target - self) if log_target else xlogy(target, target) - target * self
  domain: {target: [0.2, 2]}

- name: _soft_margin(Tensor self, Tensor target) -> Tensor
  accepts: floating
  forward: -log_sigmoid(self * target)

- name: _hinge_embedding(Tensor self, Tensor target, float margin) -> Tensor
  layout: [target, self]
  accepts: floating
  forward: (clamp_min(margin - self, 0) if target != 1 else 0) + (self if target != -1 else 0)

- name: _margin_ranking(Tensor first, Tensor second, Tensor target, float margin) -> Tensor
  layout: [target, first, second]
  forward: clamp_min(margin - target * (first - second), 0)

- name: _cosine_embedding(Tensor first, Tensor second, Tensor target, float margin) -> Tensor
  kind: composite
  let:
    cosine: sum(first * second, -1) / sqrt((sum(first * first, -1) + 1e-12) * (sum(second * second, -1) + 1e-12))
  forward: where(target == 1, 1 - cosine, 0) + where(target == -1, clamp_min(cosine - margin, 0), 0)

- name: _triplet_margin(Tensor near, Tensor far, Tensor margin) -> Tensor
  forward: clamp_min(margin + near - far, 0)

- name: _multi_margin(Tensor scores, Tensor classes, Tensor? weight, int p, Tensor margin) -> Tensor
  kind: composite
  let:
    losses: mean(scatter(relu(scores - gather(scores, 1, classes) + margin) ** p, 1, classes, 0), 1)
  forward: losses if weight is None else losses * index_select(expand(weight, scores.shape[1:]), 0, flatten(classes))

- name: _weigh_loss(Tensor self, Tensor weight, str reduction) -> Tensor
  kind: composite
  choices: *reductions
  let:
    weighted: self * weight
  forward: weighted if reduction == "none" else sum(weighted) if reduction == "sum" else sum(weighted) / sum(weight)

- name: _poisson_nll(Tensor self, Tensor target, bool log_input, bool full, float eps) -> Tensor
  let:
    loss: exp(self) - target * self if log_input else self - target * log(self + eps)
  forward: loss + (target * log(target) - target + 0.5 * log(2 * pi * target)) if full and target > 1 else loss
  domain: {self: [0.5, 2], eps: [0, 0.1]}

# The floor under the variance does not stop its gradient.
- name: _gaussian_nll(Tensor self, Tensor target, Tensor variance, bool full, float eps) -> Tensor
  layout: [variance, self, target]
  accepts: floating
  require:
    - {that: not variance < 0, else: "ValueError: var has negative entries"}
  let:
    spread: variance - detach(variance) + eps if variance < eps else variance
  forward: 0.5 * (log(spread) + (self - target) ** 2 / spread) + (0.5 * log(2 * pi) if full else 0)
  domain: {variance: [0.5, 2], eps: [0, 0.1]}

# One step of the sum over alignments. A state is reached from itself, from the one before, or past a blank.
- name: _ctc_step(Tensor same, Tensor previous, Tensor skipped, Tensor emission, Tensor skips, Tensor running) -> Tensor
  accepts: floating
  roles: {skips: bool, running: bool}
  let:
    near: logaddexp(same, previous)
  forward: (logaddexp(near, skipped) if skips else near) + emission if running else same

# `ends` has the log-probabilities of each sequence's last two states. The mass adds `exp(scores)` to the gradient alone.
- name: _ctc_losses(Tensor scores, Tensor running, Tensor ends, float impossible, bool zero_infinity) -> Tensor
  kind: composite
  let:
    mass: sum(exp(where(running, scores, -inf)), [0, 2])
    losses: mass - detach(mass) - logsumexp(ends, [1])
  forward: _as(where(losses > -impossible / 2, 0 if zero_infinity else inf, losses), scores.dtype)

# `target` lists each row's classes up to its first negative number. Each of them should lead every other class by 1.
- name: _multilabel_margin(Tensor self, Tensor target) -> Tensor
  kind: composite
  let:
    is_listed: cumsum(target < 0, -1) == 0
    listed: where(is_listed, target, 0)
    is_wanted: scatter_add(zeros_like(target), -1, listed, _as(is_listed, int64)) > 0
    x: _wide(self)
    shortfalls: relu(1 - unsqueeze(gather(x, -1, listed), -1) + unsqueeze(x, -2))
    counted: where(unsqueeze(is_listed, -1) and not unsqueeze(is_wanted, -2), shortfalls, 0)
  forward: _narrowed(sum(counted, [-2, -1]) / self.size(-1), self)
  samples:
    - {self: [3, 4], target: {indices: [3, 4]}}
  domain: {target: [-1, 3]}

# The cross entropy of each row's logits. They are not saved, and the gradient computes them again.
- name: _linear_class_losses(Tensor self, Tensor weight, Tensor? bias, Tensor target) -> Tensor
  kind: composite
  node: LinearCrossEntropyBackward0
  let:
    logits: linear(self, weight, bias)
    scale: unsqueeze(grad, 1)
    slopes: scatter_add(softmax(logits, 1) * scale, 1, unsqueeze(target, 1), -scale)
  forward: -squeeze(_gather(log_softmax(logits, 1), 1, unsqueeze(target, 1), True), 1)
  self: slopes @ weight
  weight: slopes.mT @ self
  bias: sum(slopes, 0)
  target: non_differentiable
  samples:
    - {self: [3, 4], weight: [5, 4], bias: [5], target: {indices: [3]}}
  domain: {target: [0, 4]}

# Optimizer steps

- name: >
    _sgd_update(Tensor(a!) param, Tensor gradient, Tensor(b!)? buffer, float lr, float momentum, float dampening,
    float weight_decay, bool nesterov, bool maximize, bool first) -> (Tensor(a!), Tensor(b!))
  untracked: true
  accepts: floating
  let:
    descent: -gradient if maximize else gradient
    slope: descent if weight_decay == 0 else descent + weight_decay * param
    velocity: slope if first else momentum * buffer + (1 - dampening) * slope
    step: slope if buffer is None else slope + momentum * velocity if nesterov else velocity
  forward:
    - param - lr * step
    - velocity

- name: >
    _adam_update(Tensor(a!) param, Tensor gradient, Tensor(b!) exp_avg, Tensor(c!) exp_avg_sq,
    Tensor(d!)? max_exp_avg_sq, float lr, float beta1, float beta2, float eps, float weight_decay, bool decoupled,
    bool maximize, float bias_correction1, float bias_correction2_sqrt)
    -> (Tensor(a!), Tensor(b!), Tensor(c!), Tensor(d!))
  untracked: true
  accepts: floating
  let:
    descent: -gradient if maximize else gradient
    slope: descent if decoupled or weight_decay == 0 else descent + weight_decay * param
    decayed: param * (1 - lr * weight_decay) if decoupled else param
    average: exp_avg + (1 - beta1) * (slope - exp_avg)
    square: beta2 * exp_avg_sq + (1 - beta2) * slope * slope
    peak: square if max_exp_avg_sq is None else maximum(max_exp_avg_sq, square)
  forward:
    - decayed - lr / bias_correction1 * average / (sqrt(peak) * (1 / bias_correction2_sqrt) + eps)
    - average
    - square
    - peak

- name: >
    _rmsprop_update(Tensor(a!) param, Tensor gradient, Tensor(b!) square_avg, Tensor(c!)? grad_avg, Tensor(d!)? buffer,
    float lr, float alpha, float eps, float weight_decay, float momentum, bool maximize)
    -> (Tensor(a!), Tensor(b!), Tensor(c!), Tensor(d!))
  untracked: true
  accepts: floating
  let:
    descent: -gradient if maximize else gradient
    slope: descent if weight_decay == 0 else descent + weight_decay * param
    square: alpha * square_avg + (1 - alpha) * slope * slope
    average: 0 * slope if grad_avg is None else grad_avg + (1 - alpha) * (slope - grad_avg)
    scaled: slope / (sqrt(square if grad_avg is None else square - average * average) + eps)
    velocity: scaled if buffer is None else momentum * buffer + scaled
  forward:
    - param - lr * velocity
    - square
    - average
    - velocity

- name: >
    _adagrad_update(Tensor(a!) param, Tensor gradient, Tensor(b!) total, float lr, float eps, float weight_decay,
    bool maximize) -> (Tensor(a!), Tensor(b!))
  untracked: true
  accepts: floating
  let:
    descent: -gradient if maximize else gradient
    slope: descent if weight_decay == 0 else descent + weight_decay * param
    squares: total + slope * slope
  forward:
    - param - lr * slope / (sqrt(squares) + eps)
    - squares

- name: >
    _adadelta_update(Tensor(a!) param, Tensor gradient, Tensor(b!) square_avg, Tensor(c!) acc_delta, float lr,
    float rho, float eps, float weight_decay, bool maximize) -> (Tensor(a!), Tensor(b!), Tensor(c!))
  untracked: true
  accepts: floating
  let:
    descent: -gradient if maximize else gradient
    slope: descent if weight_decay == 0 else descent + weight_decay * param
    square: rho * square_avg + (1 - rho) * slope * slope
    delta: sqrt(acc_delta + eps) / sqrt(square + eps) * slope
  forward:
    - param - lr * delta
    - square
    - rho * acc_delta + (1 - rho) * delta * delta

- name: >
    _adamax_update(Tensor(a!) param, Tensor gradient, Tensor(b!) exp_avg, Tensor(c!) exp_inf, float step_size,
    float beta1, float beta2, float eps, float weight_decay, bool maximize) -> (Tensor(a!), Tensor(b!), Tensor(c!))
  untracked: true
  accepts: floating
  let:
    descent: -gradient if maximize else gradient
    slope: descent if weight_decay == 0 else descent + weight_decay * param
    average: exp_avg + (1 - beta1) * (slope - exp_avg)
    peak: maximum(beta2 * exp_inf, abs(slope) + eps)
  forward:
    - param - step_size * average / peak
    - average
    - peak

# NAdam and RAdam: Adam's moments, and a step that mixes the slope with its average in shares that the caller sets.
- name: >
    _blended_update(Tensor(a!) param, Tensor gradient, Tensor(b!) exp_avg, Tensor(c!) exp_avg_sq, float beta1,
    float beta2, float eps, float weight_decay, float shrink, bool maximize, float of_slope, float of_average,
    float bias_correction2, bool adaptive) -> (Tensor(a!), Tensor(b!), Tensor(c!))
  untracked: true
  accepts: floating
  let:
    descent: -gradient if maximize else gradient
    slope: descent if weight_decay == 0 else descent + weight_decay * param
    average: exp_avg + (1 - beta1) * (slope - exp_avg)
    square: beta2 * exp_avg_sq + (1 - beta2) * slope * slope
    step: of_slope * slope + of_average * average
  forward:
    - param * shrink - (step / (sqrt(square / bias_correction2) + eps) if adaptive else step)
    - average
    - square

# Matrix products. A gradient is laid out as its matrix is, so that a transposed weight's needs no copy.

- name: mm(Tensor self, Tensor mat2) -> Tensor
  doc: The product of two matrices.
  kind: kernel
  cuda: kernel
  self: t(mm(mat2, t(grad))) if _is_column_major(self) else mm(grad, t(mat2))
  mat2: t(mm(t(grad), self)) if _is_column_major(mat2) else mm(t(self), grad)
  samples:
    - {self: [3, 4], mat2: [4, 5]}
    - {self: [1, 0], mat2: [0, 2]}

- name: _add_product(Tensor self, Tensor mat1, Tensor mat2) -> Tensor
  kind: kernel
  cuda: kernel
  self: grad
  mat1: mm(grad, t(mat2))
  mat2: mm(t(mat1), grad)
  samples:
    - {self: [5], mat1: [3, 4], mat2: [4, 5]}

- name: addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: "`beta * input + alpha * (mat1 @ mat2)`"
  kind: composite
  api: [function, method, in_place]
  require:
    - {that: self.dtype == mat1.dtype, else: the operands must have the same dtype}
    - that: is_floating_point(self) or not (is_floating_point(alpha) or is_floating_point(beta))
      else: alpha and beta must not be floating point numbers when the tensors are integers
  let:
    scaled: grad if alpha == 1 else grad * alpha
  forward: >
    _blend_widely(self, mat1, mat2, beta, alpha) if _is_narrow(self) and (beta != 1 or alpha != 1) and mat1.ndim == 2
    else _add_product(self if beta == 1 else zeros_like(self) if beta == 0 else self * beta,
    mat1 if alpha == 1 else mat1 * alpha, mat2)
  self: grad if beta == 1 else grad * beta
  mat1: t(mm(mat2, t(scaled))) if _is_column_major(mat1) else mm(scaled, t(mat2))
  mat2: t(mm(t(scaled), mat1)) if _is_column_major(mat2) else mm(t(mat1), scaled)
  samples:
    - {self: [3, 5], mat1: [3, 4], mat2: [4, 5], beta: 2, alpha: 3}
    - {self: [3, 5], mat1: [3, 4], mat2: [4, 5], beta: 0}
    - {self: [5], mat1: [3, 4], mat2: [4, 5]}

- name: bmm(Tensor self, Tensor mat2) -> Tensor
  doc: The products of two batches of matrices.
  kind: kernel
  cuda: kernel
  self: bmm(grad, transpose(mat2, 1, 2))
  mat2: bmm(transpose(self, 1, 2), grad)
  samples:
    - {self: [2, 3, 4], mat2: [2, 4, 5]}

- name: mv(Tensor self, Tensor vec) -> Tensor
  doc: The product of a matrix and a vector.
  kind: composite
  require:
    - {that: self.ndim == 2 and vec.ndim == 1, else: a matrix and a vector were expected}
  forward: squeeze(mm(self, unsqueeze(vec, 1)), 1)
  self: outer(grad, vec)
  vec: mv(t(self), grad)
  samples:
    - {self: [3, 4], vec: [4]}

- name: dot(Tensor self, Tensor tensor) -> Tensor
  doc: The inner product of two vectors.
  kind: composite
  require:
    - {that: self.ndim == 1 and self.shape == tensor.shape, else: two 1D tensors of the same size were expected}
    - {that: self.dtype == tensor.dtype and self.dtype != bool, else: the operands must have the same numeric dtype}
  forward: _as(sum(_wide(self) * tensor), self.dtype) if _is_narrow(self) else sum(self * tensor, dtype=self.dtype)
  self: grad * tensor
  tensor: grad * self
  samples:
    - {self: [5], tensor: [5]}

- name: outer(Tensor self, Tensor vec2) -> Tensor
  doc: The outer product of two vectors.
  kind: composite
  require:
    - {that: self.ndim == 1 and vec2.ndim == 1, else: two 1D tensors were expected}
  forward: unsqueeze(self, 1) * vec2
  samples:
    - {self: [3], vec2: [4]}

- name: matmul(Tensor self, Tensor other) -> Tensor
  doc: The matrix product. Vectors count as a row or a column, and leading dimensions are broadcast as a batch.
  kind: composite
  operator: __matmul__
  require:
    - {that: self.ndim > 0 and other.ndim > 0, else: both arguments need to be at least 1D}
  let:
    rows: reshape(self, [_product(self.shape[:-1]), self.size(-1)])
    left: unsqueeze(self, 0) if self.ndim == 1 else self
    batch: _broadcast_sizes(self.shape[:-2], other.shape[:-2])
    lefts: reshape(expand(left, batch + left.shape[-2:]), [_product(batch)] + left.shape[-2:])
    rights: reshape(expand(other, batch + other.shape[-2:]), [_product(batch)] + other.shape[-2:])
  forward: >
    mm(self, other) if self.ndim == 2 and other.ndim == 2
    else dot(self, other) if self.ndim == 1 and other.ndim == 1
    else mv(self, other) if self.ndim == 2 and other.ndim == 1
    else _unsafe_view(mv(rows, other), self.shape[:-1]) if other.ndim == 1
    else _unsafe_view(mm(rows, other), self.shape[:-1] + other.shape[1:]) if other.ndim == 2
    else _unsafe_view(bmm(lefts, rights), batch + self.shape[-2:-1] + other.shape[-1:])
  samples:
    - {self: [3, 4], other: [4, 5]}
    - {self: [4], other: [4]}
    - {self: [3, 4], other: [4]}
    - {self: [4], other: [4, 5]}
    - {self: [2, 3, 4], other: [4]}
    - {self: [2, 3, 4], other: [4, 5]}
    - {self: [4], other: [2, 4, 5]}
    - {self: [3, 4], other: [2, 4, 2]}
    - {self: [2, 1, 3, 2], other: [3, 2, 2]}
    - {self: [2, 3, 0], other: [2, 0, 2]}

- name: linear(Tensor self, Tensor weight, Tensor? bias=None) -> Tensor
  doc: "`input @ weight.T + bias`"
  kind: composite
  api: functional
  let:
    rows: reshape(self, [_product(self.shape[:-1]), self.size(-1)])
  forward: >
    matmul(self, t(weight)) if bias is None
    else addmm(bias, self, t(weight)) if self.ndim == 2 and weight.ndim == 2
    else _unsafe_view(addmm(bias, rows, t(weight)), self.shape[:-1] + weight.shape[:1])
    if weight.ndim == 2 and bias.ndim == 1
    else matmul(self, t(weight)) + bias
  samples:
    - {self: [3, 4], weight: [5, 4], bias: [5]}
    - {self: [2, 3, 4], weight: [5, 4], bias: [5]}
    - {self: [4], weight: [5, 4], bias: [5]}
    - {self: [2, 3, 4], weight: [5, 4]}

# Views

- name: alias(Tensor(a) self) -> Tensor(a)
  kind: view
  api: []
  self: grad

- name: view(Tensor(a) self, int[] size) -> Tensor(a)
  doc: The same elements in another shape, without a copy. One size may be -1.
  kind: view
  api: method
  self: reshape(grad, self.shape)
  samples:
    - {self: [2, 6], size: [2, -1, 3]}
    - {self: [1], size: []}

# For a contiguous result that nothing else will see. It is no view to autograd, so changing it in place costs nothing.
- name: _unsafe_view(Tensor self, int[] size) -> Tensor
  kind: kernel
  kernel: view
  cuda: kernel
  self: reshape(grad, self.shape)
  samples:
    - {self: {dense: [2, 6]}, size: [2, -1, 3]}

- name: reshape(Tensor self, int[] shape) -> Tensor
  doc: The same elements in another shape; a view if the strides allow it.
  kind: composite
  forward: view(self if _can_view(self, shape) else _pack(self), shape)
  samples:
    - {self: [2, 6], shape: [4, -1]}
    - {self: [3, 0], shape: [0, 5]}

- name: view_as(Tensor self, Tensor other) -> Tensor
  doc: A view with the shape of `other`.
  kind: composite
  api: method
  forward: view(self, other.shape)
  samples:
    - {self: [6], other: [2, 3]}

- name: reshape_as(Tensor self, Tensor other) -> Tensor
  doc: The same elements in the shape of `other`.
  kind: composite
  api: method
  forward: reshape(self, other.shape)
  samples:
    - {self: [3, 2], other: [2, 3]}

- name: flatten(Tensor self, int start_dim=0, int end_dim=-1) -> Tensor
  doc: Merges a range of dimensions into one.
  kind: composite
  require:
    - {that: start <= end, else: start_dim cannot come after end_dim}
  let:
    start: _wrap_dim(start_dim, self.ndim)
    end: _wrap_dim(end_dim, self.ndim)
  forward: >
    self if start == end and self.ndim > 0
    else reshape(self, self.shape[:start] + [_product(self.shape[start:end + 1])] + self.shape[end + 1:])
  samples:
    - {self: [2, 3, 4]}
    - {self: [2, 3, 4], start_dim: 1}
    - {self: [2, 3, 4], end_dim: -2}
    - {self: []}

- name: unflatten(Tensor self, int dim, int[] sizes) -> Tensor
  doc: Splits one dimension into several.
  kind: composite
  require:
    - {that: len(sizes) > 0, else: sizes must be non-empty}
    - &has_a_dimension {that: self.ndim > 0, else: expects at least a 1-dimensional tensor}
  let:
    at: _wrap_dim(dim, self.ndim)
  forward: view(self, self.shape[:at] + _infer_sizes(sizes, self.size(at)) + self.shape[at + 1:])
  samples:
    - {self: [2, 6, 2], dim: 1, sizes: [-1, 3]}

- name: t(Tensor(a) self) -> Tensor(a)
  doc: Transposes a matrix.
  kind: view
  self: t(grad)
  samples:
    - {self: [3, 4]}
    - {self: [3]}

- name: transpose(Tensor(a) self, int dim0, int dim1) -> Tensor(a)
  doc: Exchanges two dimensions.
  kind: view
  self: transpose(grad, dim0, dim1)
  samples:
    - {self: [2, 3, 4], dim0: 0, dim1: -1}
    - {self: [], dim0: 0, dim1: -1}

- name: permute(Tensor(a) self, int[] dims) -> Tensor(a)
  doc: Reorders the dimensions.
  kind: view
  self: permute(grad, _inverse_permutation(dims))
  samples:
    - {self: [2, 3, 4], dims: [1, -1, 0]}

- name: expand(Tensor(a) self, int[] size) -> Tensor(a)
  doc: Repeats dimensions of size 1, and adds leading ones, without a copy.
  kind: view
  api: method
  self: sum_to_size(grad, self.shape)
  samples:
    - {self: [3, 1], size: [2, -1, 4]}
    - {self: [], size: [3]}

- name: _spread(Tensor self, int[] size) -> Tensor
  kind: composite
  forward: self if self.shape == size else expand(self, size)
  samples:
    - {self: [3, 1], size: [2, 3, 4]}

- name: expand_as(Tensor self, Tensor other) -> Tensor
  doc: Expands to the shape of `other`.
  kind: composite
  api: method
  forward: expand(self, other.shape)
  samples:
    - {self: [3, 1], other: [2, 3, 4]}

- name: broadcast_to(Tensor self, int[] size) -> Tensor
  doc: Expands to `size`.
  kind: composite
  forward: expand(self, size)
  samples:
    - {self: [3, 1], size: [2, 3, 4]}

- name: squeeze(Tensor(a) self) -> Tensor(a)
  doc: Removes dimensions of size 1; all of them, or those named.
  kind: view
  self: reshape(grad, self.shape)
  samples:
    - {self: [1, 3, 1]}

- name: squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)
  kind: view
  kernel: squeeze_dims
  self: reshape(grad, self.shape)
  samples:
    - {self: [1, 3, 1], dim: -1}
    - {self: [1, 3, 1], dim: 1}

- name: squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)
  kind: view
  kernel: squeeze_dims
  self: reshape(grad, self.shape)
  samples:
    - {self: [1, 3, 1], dim: [0, 1]}

- name: unsqueeze(Tensor(a) self, int dim) -> Tensor(a)
  doc: Inserts a dimension of size 1.
  kind: view
  self: squeeze(grad, dim)

- name: select(Tensor(a) self, int dim, int index) -> Tensor(a)
  doc: One slice of a dimension, which is removed.
  kind: view
  self: _unslice(unsqueeze(grad, dim), self.shape, dim, index, self.size(dim) if index == -1 else index + 1, 1)
  samples:
    - {self: [2, 3, 4], dim: 1, index: -1}
    - {self: [2, 3, 4], dim: -1, index: 2}

- name: _slice(Tensor(a) self, int dim, int start, int end, int step) -> Tensor(a)
  kind: view
  self: _unslice(grad, self.shape, dim, start, end, step)
  samples:
    - {self: [2, 7], dim: 1, start: 1, end: -1, step: 2}

# Zeros of shape `size`, with `self` in a slice of them.
- name: _unslice(Tensor self, int[] size, int dim, int start, int end, int step) -> Tensor
  kind: kernel
  cuda: kernel
  node: SliceBackwardBackward0
  self: _slice(grad, dim, start, end, step)
  samples:
    - {self: [2, 3], size: [2, 7], dim: 1, start: 1, end: -1, step: 2}

- name: narrow(Tensor self, int dim, int start, int length) -> Tensor
  doc: The `length` slices of a dimension that begin at `start`.
  kind: composite
  require:
    - *has_a_dimension
    - {that: 0 <= first <= self.size(dim), else: "IndexError: start is out of range"}
    - {that: 0 <= length <= self.size(dim) - first, else: start + length exceeds the dimension's size}
  let:
    first: start + self.size(dim) if start < 0 else start
  forward: _slice(self, dim, first, first + length, 1)
  samples:
    - {self: [2, 5], dim: 1, start: -3, length: 2}

- name: split_with_sizes(Tensor(a) self, int[] split_sizes, int dim=0) -> Tensor(a)[]
  doc: Cuts a dimension into pieces of the given sizes.
  kind: view
  self: cat(grads, dim)
  samples:
    - {self: [2, 5], split_sizes: [1, 0, 4], dim: 1}

- name: split(Tensor self, int split_size, int dim=0) -> Tensor[]
  doc: Cuts a dimension into pieces of one size, of which the last may be smaller, or of listed sizes.
  kind: composite
  require: [*has_a_dimension]
  forward: split_with_sizes(self, _piece_sizes(self.size(dim), split_size, 1), dim)
  samples:
    - {self: [2, 5], split_size: 2, dim: 1}

- name: split.sizes(Tensor self, int[] split_size, int dim=0) -> Tensor[]
  kind: composite
  forward: split_with_sizes(self, split_size, dim)
  samples:
    - {self: [5, 2], split_size: [2, 3]}

- name: chunk(Tensor self, int chunks, int dim=0) -> Tensor[]
  doc: Cuts a dimension into at most `chunks` pieces of equal size, of which the last may be smaller.
  kind: composite
  require:
    - *has_a_dimension
    - {that: chunks > 0, else: expects `chunks` to be greater than 0}
  forward: split_with_sizes(self, _piece_sizes(self.size(dim), -(-self.size(dim) // chunks), chunks), dim)
  samples:
    - {self: [2, 5], chunks: 3, dim: 1}
    - {self: [0, 2], chunks: 3}

- name: unbind(Tensor(a) self, int dim=0) -> Tensor(a)[]
  doc: All the slices of a dimension.
  kind: view
  self: stack(grads, dim)
  samples:
    - {self: [2, 3], dim: 1}

- name: as_strided(Tensor(a) self, int[] size, int[] stride, int? storage_offset=None) -> Tensor(a)
  doc: Any sizes and strides on the input's storage.
  kind: view
  let:
    whole: _window(self)
  self: _restride(grad, (whole[:1] if storage_offset is None else [storage_offset]) + size + stride, whole, whole)
  samples:
    - {self: {dense: [12]}, size: [3, 3], stride: [2, 1], storage_offset: 1}
    - {self: {dense: [3, 4]}, size: [2, 2], stride: [1, 4]}

- name: _restride(Tensor self, int[] source, int[] target, int[] base, int[]? hole=None) -> Tensor
  kind: kernel
  cuda: atomic
  node: AsStridedBackwardBackward0
  self: _restride(grad, target, source, base, hole)
  samples:
    - {self: [2, 3], source: [1, 2, 3, 1, 1], target: [0, 6, 1], base: [0, 6, 1], hole: [2, 1, 1]}

# What an in-place change to a view does to its base. The core records it; the change itself has already been made.
- name: _overwrite(Tensor self, Tensor source, int[] size, int[] stride, int storage_offset) -> Tensor
  kind: composite
  node: CopySlices
  require:
    - {that: len(size) == len(stride), else: a window has a stride for each size}
  let:
    whole: _window(self)
    part: "[storage_offset] + size + stride"
  forward: _restride(self, whole, whole, whole, part) + _restride(source, part, whole, whole)
  self: _restride(grad, whole, whole, whole, part)
  source: _restride(grad, whole, part, whole)
  samples:
    - {self: {dense: [3, 4]}, source: [3], size: [3], stride: [4], storage_offset: 1}

# Copies

- name: detach(Tensor self) -> Tensor
  doc: The same memory, with no history.
  kind: kernel
  cuda: kernel
  self: non_differentiable

- name: clone(Tensor self) -> Tensor
  doc: A copy, through which gradients flow.
  kind: kernel
  cuda: kernel
  self: grad

- name: _pack(Tensor self) -> Tensor
  kind: kernel
  cuda: kernel
  node: CloneBackward0
  self: grad

# The same values, with the dimensions in the order that `model` has them in memory.
- name: _laid_out_like(Tensor self, Tensor model) -> Tensor
  kind: composite
  forward: self if _is_contiguous(model) else _second(model, self)

- name: _second(Tensor first, Tensor second) -> Tensor
  roles: {first: cast}
  layout: [first]
  forward: second
  first: non_differentiable

- name: contiguous(Tensor self) -> Tensor
  doc: The input if its elements lie in row-major order, and otherwise a copy whose elements do.
  kind: composite
  api: method
  forward: self if _is_contiguous(self) else _pack(self)

- name: _to_copy(Tensor self, ScalarType dtype, int? device=None) -> Tensor
  kind: kernel
  cuda: kernel
  self: grad
  samples:
    - {self: [3, 5], dtype: float64}

- name: _as(Tensor self, ScalarType dtype) -> Tensor
  kind: composite
  forward: self if self.dtype == dtype and not _is_number(self) else _to_copy(self, dtype)

# A composite that adds many numbers works on 16-bit floats in float32, and rounds once.
- name: _wide(Tensor self) -> Tensor
  kind: composite
  forward: _to_copy(self, float32) if _is_narrow(self) else self

- name: _narrowed(Tensor self, Tensor like) -> Tensor
  kind: composite
  forward: _as(self, like.dtype) if _is_narrow(like) else self

- name: _reinterpret(Tensor self, ScalarType dtype) -> Tensor
  kind: kernel
  cuda: kernel
  self: non_differentiable
  samples:
    - {self: {dense: [3, 4]}, dtype: uint8}

- name: type_as(Tensor self, Tensor other) -> Tensor
  doc: The input, in the dtype and on the device of `other`.
  kind: composite
  api: method
  let:
    there: _device_number(other)
  forward: _as(self, other.dtype) if _device_number(self) == there else _to_copy(self, other.dtype, there)

- name: copy_(Tensor(a!) self, Tensor other, bool non_blocking=False) -> Tensor(a!)
  doc: Overwrites the input with `other`, which is converted and broadcast.
  kind: kernel
  cuda: kernel
  api: method
  node: CopyBackwards
  self: zeros_like(grad)
  other: grad
  samples:
    - {self: [3, 4], other: [4]}

- name: fill_.Scalar(Tensor(a!) self, Scalar value) -> Tensor(a!)
  doc: Sets every element to `value`.
  kind: kernel
  cuda: kernel
  self: zeros_like(grad)

- name: fill_.Tensor(Tensor self, Tensor value) -> Tensor
  kind: composite
  require:
    - {that: value.ndim == 0, else: only a number or a 0-dimensional tensor can be the value}
  forward: copy_(self, value)
  samples:
    - {self: [3, 4], value: []}

- name: zero_(Tensor self) -> Tensor
  doc: Sets every element to zero.
  kind: composite
  forward: fill_(self, 0)

- name: cat(Tensor[] tensors, int dim=0) -> Tensor
  doc: Joins tensors along a dimension that they have.
  kind: kernel
  cuda: kernel
  alias: [concat, concatenate]
  tensors: split_with_sizes(grad, _sizes_along(tensors, dim), dim)
  samples:
    - {tensors: [[2, 3], [1, 3], [0, 3]]}
    - {tensors: [[2, 3], [0], [2, 1]], dim: -1}

- name: stack(Tensor[] tensors, int dim=0) -> Tensor
  doc: Joins tensors of one shape along a new dimension.
  kind: kernel
  cuda: kernel
  tensors: unbind(grad, dim)
  samples:
    - {tensors: [[2, 3], [2, 3]], dim: -2}
    - {tensors: [[], [], []]}

# Indexing with tensors

- name: _index(Tensor self, Tensor[] indices) -> Tensor
  kind: kernel
  cuda: kernel
  self: _index_put_(zeros(self.shape, dtype=grad.dtype), indices, grad, True)
  indices: non_differentiable
  samples:
    - {self: [3, 4, 2], indices: [{indices: [5]}, {indices: [2, 1]}]}
  domain: &small_indices {indices: [-2, 2]}

- name: _index_put_(Tensor(a!) self, Tensor[] indices, Tensor values, bool accumulate) -> Tensor(a!)
  kind: kernel
  cuda: atomic
  self: grad if accumulate else _index_put_(clone(grad), indices, zeros([], dtype=grad.dtype), False)
  values: _index(grad, indices)
  indices: non_differentiable
  # Of several values for one place, each gets the gradient, as in PyTorch, but only the last gives its tangent.
  result: _index_put_(clone(self_t), indices, values_t, accumulate)
  samples:
    - {self: [3, 4], indices: [{indices: [5]}], values: [4], accumulate: true}
    - {self: [3, 4], indices: [{indices: [1]}], values: [1, 4], accumulate: false}
  domain: *small_indices

- name: _from_the_front(Tensor index, int length) -> Tensor
  accepts: integral
  forward: index + length if index < 0 else index

# The coordinate of a flat place, along a dimension of this stride and size.
- name: _coordinate(Tensor place, int stride, int size) -> Tensor
  kind: composite
  forward: _as(place, int64) // stride % size

- name: nonzero(Tensor self) -> Tensor
  sizes_from_values: true
  doc: The indices of the nonzero elements, one row for each.
  kind: kernel
  cuda: kernel
  self: non_differentiable

# Factories

- name: empty(int[] size, *, ScalarType? dtype=None) -> Tensor
  doc: A tensor whose elements are not set.
  kind: kernel
  cuda: kernel
  api: [function, factory]

- name: full(int[] size, Scalar fill_value, *, ScalarType? dtype=None) -> Tensor
  doc: A tensor of one value.
  kind: kernel
  cuda: kernel
  api: [function, factory]

- name: zeros(int[] size, *, ScalarType? dtype=None) -> Tensor
  doc: A tensor of zeros.
  kind: composite
  api: [function, factory]
  forward: full(size, 0.0, dtype=dtype)

- name: ones(int[] size, *, ScalarType? dtype=None) -> Tensor
  doc: A tensor of ones.
  kind: composite
  api: [function, factory]
  forward: full(size, 1.0, dtype=dtype)

- name: empty_like(Tensor self, *, ScalarType? dtype=None) -> Tensor
  doc: A tensor with the input's shape and layout, whose elements are not set.
  kind: kernel
  cuda: kernel
  api: [function, factory]
  self: non_differentiable

- name: full_like(Tensor self, Scalar fill_value, *, ScalarType? dtype=None) -> Tensor
  doc: A tensor of one value, with the input's shape.
  kind: composite
  api: [function, factory]
  forward: fill_(empty_like(self, dtype=dtype), fill_value)

- name: zeros_like(Tensor self, *, ScalarType? dtype=None) -> Tensor
  doc: Zeros, with the input's shape.
  kind: composite
  api: [function, factory]
  forward: full_like(self, 0, dtype=dtype)

- name: ones_like(Tensor self, *, ScalarType? dtype=None) -> Tensor
  doc: Ones, with the input's shape.
  kind: composite
  api: [function, factory]
  forward: full_like(self, 1, dtype=dtype)

- name: new_empty(Tensor self, int[] size, *, ScalarType? dtype=None) -> Tensor
  doc: A tensor of the input's dtype, whose elements are not set.
  kind: composite
  api: [method, factory]
  forward: empty(size, dtype=self.dtype if dtype is None else dtype)

- name: new_full(Tensor self, int[] size, Scalar fill_value, *, ScalarType? dtype=None) -> Tensor
  doc: A tensor of one value, of the input's dtype.
  kind: composite
  api: [method, factory]
  forward: full(size, fill_value, dtype=self.dtype if dtype is None else dtype)

- name: new_zeros(Tensor self, int[] size, *, ScalarType? dtype=None) -> Tensor
  doc: Zeros of the input's dtype.
  kind: composite
  api: [method, factory]
  forward: new_full(self, size, 0, dtype=dtype)

- name: new_ones(Tensor self, int[] size, *, ScalarType? dtype=None) -> Tensor
  doc: Ones of the input's dtype.
  kind: composite
  api: [method, factory]
  forward: new_full(self, size, 1, dtype=dtype)

- name: arange(Scalar end, *, ScalarType? dtype=None) -> Tensor
  doc: Evenly spaced numbers from `start` up to, and not including, `end`.
  kind: composite
  api: [function, factory]
  forward: arange(0, end, dtype=dtype)
  domain: {end: [1, 9]}

- name: arange.start_step(Scalar start, Scalar end, Scalar step=1, *, ScalarType? dtype=None) -> Tensor
  kind: kernel
  cuda: kernel
  samples:
    - {start: 2, end: 11, step: 3}
    - {start: 1, end: -1, step: -0.3}

- name: linspace(Scalar start, Scalar end, int steps, *, ScalarType? dtype=None) -> Tensor
  doc: "`steps` evenly spaced numbers from `start` to `end`, both included."
  kind: kernel
  cuda: kernel
  api: [function, factory]
  domain: {steps: [0, 9]}

- name: eye(int n, int? m=None, *, ScalarType? dtype=None) -> Tensor
  doc: A matrix with ones on its diagonal and zeros elsewhere.
  kind: kernel
  cuda: kernel
  api: [function, factory]
  samples:
    - {n: 3}
    - {n: 2, m: 4}

# Random numbers, from the same stream as PyTorch's on the CPU

- name: uniform_(Tensor(a!) self, float from=0.0, float to=1.0, *, Generator? generator=None) -> Tensor(a!)
  doc: Fills the input with samples that are uniform between `from` and `to`.
  kind: kernel
  cuda: kernel
  api: method
  self: zeros_like(grad)
  domain: {from: [-2, 0], to: [1, 2]}

- name: normal_(Tensor(a!) self, float mean=0.0, float std=1.0, *, Generator? generator=None) -> Tensor(a!)
  doc: Fills the input with samples from a normal distribution.
  kind: kernel
  cuda: kernel
  api: method
  self: zeros_like(grad)
  domain: {std: [0.5, 2]}

- name: rand(int[] size, *, Generator? generator=None, ScalarType? dtype=None) -> Tensor
  doc: Samples that are uniform between 0 and 1.
  kind: composite
  api: [function, factory]
  forward: uniform_(empty(size, dtype=dtype), generator=generator)

- name: randn(int[] size, *, Generator? generator=None, ScalarType? dtype=None) -> Tensor
  doc: Samples from the standard normal distribution.
  kind: composite
  api: [function, factory]
  forward: normal_(empty(size, dtype=dtype), generator=generator)

- name: rand_like(Tensor self, *, Generator? generator=None, ScalarType? dtype=None) -> Tensor
  doc: Samples that are uniform between 0 and 1, with the input's shape.
  kind: composite
  api: [function, factory]
  forward: uniform_(empty_like(self, dtype=dtype), generator=generator)

- name: randn_like(Tensor self, *, Generator? generator=None, ScalarType? dtype=None) -> Tensor
  doc: Samples from the standard normal distribution, with the input's shape.
  kind: composite
  api: [function, factory]
  forward: normal_(empty_like(self, dtype=dtype), generator=generator)

- name: randint(int high, int[] size, *, Generator? generator=None, ScalarType? dtype=None) -> Tensor
  doc: Whole numbers that are uniform from `low` up to, and not including, `high`.
  kind: composite
  api: [function, factory]
  forward: randint(0, high, size, generator=generator, dtype=dtype)
  domain: {high: [1, 9]}

- name: randint.low(int low, int high, int[] size, *, Generator? generator=None, ScalarType? dtype=None) -> Tensor
  kind: kernel
  cuda: kernel
  domain: {low: [0, 2], high: [3, 9]}

- name: randperm(int n, *, Generator? generator=None, ScalarType? dtype=None) -> Tensor
  doc: The numbers from 0 to `n - 1`, in a random order.
  kind: kernel
  api: [function, factory]
  domain: {n: [0, 9]}

# Gathering and scattering. With `is_lookup`, an index that is out of bounds raises IndexError.

- name: _gather(Tensor self, int dim, Tensor index, bool is_lookup=False) -> Tensor
  kind: kernel
  cuda: kernel
  self: _scatter_(zeros(self.shape, dtype=grad.dtype), dim, index, grad, "sum")
  index: non_differentiable
  samples:
    - {self: [3, 4], dim: 1, index: {indices: [2, 5]}}
  domain: &few_places {index: [0, 1]}

- name: _scatter_(Tensor(a!) self, int dim, Tensor index, Tensor src, str reduce, bool is_lookup=False) -> Tensor(a!)
  kind: kernel
  cuda: atomic
  choices: {reduce: [set, sum]}
  let:
    blanks: expand(zeros([], dtype=grad.dtype), index.shape)
  self: grad if reduce == "sum" else _scatter_(clone(grad), dim, index, blanks, "set")
  src: _enlarge(_gather(grad, dim, index), src.shape) if index.numel() > 0 else zeros(src.shape, dtype=grad.dtype)
  index: non_differentiable
  result: _scatter_(clone(self_t), dim, index, src_t, reduce)
  samples:
    - {self: [3, 4], dim: 1, index: {indices: [2, 5]}, src: [3, 5], reduce: sum}
    - {self: [3, 4], dim: 1, index: {indices: [3, 1]}, src: [3, 1], reduce: set}
  domain: *few_places

- name: _scatter_reduce_(Tensor(a!) self, int dim, Tensor index, Tensor src, str reduce, bool is_lookup=False) -> Tensor(a!)
  kind: kernel
  kernel: scatter
  untracked: true
  choices: {reduce: [set, sum, prod, amax, amin]}
  require:
    - that: not (_is_differentiated(self) or _is_differentiated(src))
      else: this reduction has no derivative; use scatter_reduce
  samples:
    - {self: {constant: [3, 4]}, dim: 1, index: {indices: [2, 5]}, src: {constant: [3, 5]}, reduce: prod}
  domain: *few_places

# Zeros of shape `size`, with `self` in their first corner.
- name: _enlarge(Tensor self, int[] size, int dim=0) -> Tensor
  kind: composite
  forward: >
    reshape(self, size) if self.numel() == _product(size)
    else _enlarge(_pad_along(reshape(self, [1]) if self.ndim == 0 else self, dim, 0,
    size[dim] - (1 if self.ndim == 0 else self.size(dim)), 0), size, dim + 1)

- name: gather(Tensor self, int dim, Tensor index) -> Tensor
  doc: For each index, the element that it names along `dim`, at the index's own place in the other dimensions.
  kind: composite
  forward: _gather(self, dim, index)
  samples:
    - {self: [3, 5], dim: 1, index: {indices: [3, 4]}}
    - {self: [3, 5], dim: 0, index: {indices: [4, 2]}}
  domain: *few_places

- name: scatter_.src(Tensor self, int dim, Tensor index, Tensor src, *, str? reduce=None) -> Tensor
  doc: Writes each element of `src` along `dim`, to the place that its index names.
  kind: composite
  api: method
  choices: &old_reductions {reduce: [add, multiply]}
  forward: >
    _scatter_(self, dim, index, src, "set") if reduce is None
    else _scatter_(self, dim, index, src, "sum") if reduce == "add" else _scatter_reduce_(self, dim, index, src, "prod")
  samples: &scatters
    - {self: [3, 5], dim: 1, index: {indices: [3, 1]}, src: [3, 1]}
  domain: *few_places

- name: scatter_.value(Tensor self, int dim, Tensor index, Scalar value, *, str? reduce=None) -> Tensor
  kind: composite
  choices: *old_reductions
  forward: scatter_(self, dim, index, expand(full([], value, dtype=self.dtype), index.shape), reduce=reduce)
  samples: &scatters_of_a_value
    - {self: [3, 5], dim: 1, index: {indices: [3, 2]}, value: 1}
  domain: *few_places

- name: scatter.src(Tensor self, int dim, Tensor index, Tensor src, *, str? reduce=None) -> Tensor
  doc: The out-of-place form of `scatter_`.
  kind: composite
  choices: *old_reductions
  forward: scatter_(_pack(self), dim, index, src, reduce=reduce)
  samples: *scatters
  domain: *few_places

- name: scatter.value(Tensor self, int dim, Tensor index, Scalar value, *, str? reduce=None) -> Tensor
  kind: composite
  choices: *old_reductions
  forward: scatter_(_pack(self), dim, index, value, reduce=reduce)
  samples: *scatters_of_a_value
  domain: *few_places

- name: scatter_add_(Tensor self, int dim, Tensor index, Tensor src) -> Tensor
  doc: Adds each element of `src` along `dim`, to the place that its index names.
  kind: composite
  api: method
  forward: _scatter_(self, dim, index, src, "sum")
  samples: &scattered_sums
    - {self: [3, 5], dim: 1, index: {indices: [3, 4]}, src: [3, 4]}
    - {self: [3, 5], dim: 0, index: {indices: [4, 5]}, src: [4, 5]}
  domain: *few_places

- name: scatter_add(Tensor self, int dim, Tensor index, Tensor src) -> Tensor
  doc: The out-of-place form of `scatter_add_`.
  kind: composite
  forward: scatter_add_(_pack(self), dim, index, src)
  samples: *scattered_sums
  domain: *few_places

# `src` has the shape of `index`. Ties share the gradient equally.
- name: _scatter_extreme(Tensor self, int dim, Tensor index, Tensor src, str reduce) -> Tensor
  kind: composite
  choices: {reduce: [amax, amin]}
  let:
    stays: _as(self == result, grad.dtype)
    wins: _as(src == _gather(result, dim, index), grad.dtype)
    share: grad / _scatter_(clone(stays), dim, index, wins, "sum")
  forward: _scatter_reduce_(_pack(detach(self)), dim, index, detach(src), reduce)
  self: stays * share
  src: wins * _gather(share, dim, index)
  index: non_differentiable
  samples:
    - {self: [3, 4], dim: 1, index: {indices: [3, 5]}, src: [3, 5], reduce: amax}
  domain: *few_places

# The factors are sorted by their place, and multiplied along each run. Nothing divides, so it is right at zeros.
- name: _scatter_product(Tensor self, int dim, Tensor index, Tensor src) -> Tensor
  kind: composite
  require:
    - {that: src.dtype == self.dtype and src.numel() == index.numel(), else: the source must fit the input and the index}
  let:
    given: flatten(_gather(_numbered(self, self.shape), dim, index))
    order: _order(given, 0, False)
    places: _gather(given, 0, order)
    factors: _gather(flatten(src), 0, order)
    joined: _pad_along(_difference(places, 0) == 0, 0, 0, 1, False)
    firsts: where(_pad_along(joined, 0, 1, -1, False), 0, factors)
    running: _carry(firsts, 0, False, _pad_along(factors, 0, -1, 1, 0), joined)
    spare: self.numel()
    products: _scatter_(ones([spare + 1], dtype=self.dtype), 0, where(joined, spare, places), running, "set")
  forward: view(narrow(products, 0, 0, spare), self.shape) * self

# Divides the named places by how often each is named. The counts' other places are never touched.
- name: _divide_by_counts_(Tensor self, int dim, Tensor index, bool include_self) -> Tensor
  kind: composite
  let:
    blank: scatter_(empty(self.shape, dtype=self.dtype), dim, index, include_self)
    counts: clamp_min(_gather(scatter_add_(blank, dim, index, ones(index.shape, dtype=self.dtype)), dim, index), 1)
    totals: _gather(self, dim, index)
  forward: scatter_(self, dim, index, totals / counts if is_floating_point(self) else totals // counts)

- name: _scatter_mean(Tensor self, int dim, Tensor index, Tensor src, bool include_self) -> Tensor
  kind: composite
  let:
    total: scatter_add(self, dim, index, src)
    counts: clamp_min(scatter_add_(full_like(total, include_self), dim, index, ones_like(src)), 1)
  forward: total / counts if is_floating_point(total) else total // counts

# A vector of indices, spread over the other dimensions of `size`.
- name: _along(Tensor index, int[] size, int dim) -> Tensor
  kind: composite
  require:
    - {that: index.ndim <= 1, else: "IndexError: the index is supposed to be a vector"}
    - {that: index.dtype == int64 or index.dtype == int32, else: Expected dtype int32 or int64 for the index}
  let:
    at: _wrap_dim(dim, len(size))
    count: "[index.numel()]"
  forward: >
    reshape(index, []) if len(size) == 0
    else expand(view(index, count + _kept_sizes(size[at + 1:], None)), size[:at] + count + size[at + 1:])

- name: index_select(Tensor self, int dim, Tensor index) -> Tensor
  doc: The slices of a dimension that a vector of indices names.
  kind: composite
  forward: _gather(self, dim, _along(index, self.shape, dim), True)
  samples:
    - {self: [3, 5], dim: 1, index: {indices: [4]}}
    - {self: [3, 5], dim: 0, index: {indices: [4]}}
  domain: *few_places

- name: index_add_(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor
  doc: Adds each slice of `source`, times `alpha`, to the slice that its index names.
  kind: composite
  api: method
  require:
    - &one_slice_for_each_index
      that: places.shape == source.shape
      else: the source must have one slice for each index, of the shape of the input's
  let: &slices
    places: _along(index, self.shape, dim)
  forward: >
    _scatter_(self, dim, places, source if alpha == 1 else source * full([], alpha, dtype=source.dtype), "sum", True)
  samples: &added_slices
    - {self: [3, 5], dim: 1, index: {indices: [4]}, source: [3, 4]}
    - {self: [3, 5], dim: 0, index: {indices: [4]}, source: [4, 5], alpha: 2}
  domain: *few_places

- name: index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor
  doc: The out-of-place form of `index_add_`.
  kind: composite
  forward: index_add_(_pack(self), dim, index, source, alpha=alpha)
  samples: *added_slices
  domain: *few_places

- name: _index_copy_(Tensor self, int dim, Tensor index, Tensor source) -> Tensor
  kind: composite
  require: [*one_slice_for_each_index]
  let: *slices
  forward: _scatter_(self, dim, places, source, "set", True)

- name: _embedding(Tensor weight, Tensor index, int padding_idx, bool scale_grad_by_freq) -> Tensor
  kind: composite
  require:
    - {that: weight.ndim == 2, else: "'weight' must be 2-D"}
    - {that: index.dtype == int64 or index.dtype == int32, else: the indices must be a Long or an Int tensor}
  let:
    flat: flatten(index)
    rows: reshape(grad, [index.numel(), weight.size(1)])
    counts: index_add_(zeros(weight.shape[:1], dtype=grad.dtype), 0, flat, ones(flat.shape, dtype=grad.dtype))
    scaled: rows / unsqueeze(index_select(counts, 0, flat), 1) if scale_grad_by_freq else rows
    wanted: scaled if padding_idx < 0 else masked_fill(scaled, unsqueeze(flat == padding_idx, 1), 0)
  forward: view(index_select(weight, 0, flat), index.shape + weight.shape[1:])
  weight: index_add_(zeros(weight.shape, dtype=grad.dtype), 0, flat, wanted)
  index: non_differentiable
  samples:
    - {weight: [3, 4], index: {indices: [2, 5]}, padding_idx: -1, scale_grad_by_freq: false}
  domain: *few_places

# Row bags[i] of the result gains scale[i] times row index[i] of the table. Exchanging the two gives its adjoint.
- name: _bag_sums(Tensor table, Tensor index, Tensor bags, int count, Tensor? scale) -> Tensor
  kind: kernel
  node: EmbeddingBagBackward0
  require:
    - {that: is_floating_point(table), else: "NotImplementedError: it needs a floating point dtype"}
    - {that: scale is None or scale.dtype == table.dtype, else: the weights must have the table's dtype}
  let:
    rows: index_select(table, 0, index)
  cuda: index_add_(zeros([count, table.size(1)], dtype=table.dtype), 0, bags, rows if scale is None else rows * unsqueeze(scale, 1))
  table: _bag_sums(grad, bags, index, table.size(0), scale)
  scale: sum(rows * index_select(grad, 0, bags), 1)
  index: non_differentiable
  bags: non_differentiable
  samples:
    - {table: [3, 5], index: {indices: [7]}, bags: {indices: [7]}, count: 4, scale: [7]}
    - {table: [3, 5], index: {indices: [7]}, bags: {indices: [7]}, count: 2, scale: null}

# For each bag and column, the row of the table that first has the largest element, or -1.
- name: _bag_winners(Tensor table, Tensor index, Tensor bags, int count) -> Tensor
  kind: kernel
  table: non_differentiable
  index: non_differentiable
  bags: non_differentiable
  samples:
    - {table: [3, 5], index: {indices: [7]}, bags: {indices: [7]}, count: 4}

- name: _reduce_bags(Tensor table, Tensor index, Tensor bags, int count, Tensor? scale, str mode) -> Tensor
  kind: composite
  choices: {mode: [sum, mean, max]}
  let:
    winners: _bag_winners(table, index, bags, count)
    sums: _bag_sums(table, index, bags, count, scale)
    sizes: index_add_(zeros([count], dtype=table.dtype), 0, bags, ones(bags.shape, dtype=table.dtype))
  forward: >
    where(winners < 0, 0, _gather(table, 0, clamp_min(winners, 0))) if mode == "max" and index.numel() > 0
    else sums / unsqueeze(clamp_min(sizes, 1), 1) if mode == "mean" else sums

# Rearranging

- name: diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)
  doc: A diagonal of two dimensions, as the last dimension. A positive `offset` is above the main one.
  kind: view
  let:
    blank: empty(self.shape, dtype=bool)
  self: _restride(grad, _window(diagonal(blank, offset, dim1, dim2)), _window(blank), _window(blank))
  samples:
    - {self: [3, 5]}
    - {self: [2, 3, 4], offset: -1, dim1: 2, dim2: 0}

- name: unfold(Tensor(a) self, int dimension, int size, int step) -> Tensor(a)
  doc: Every window of `size` along a dimension, `step` apart, with the windows' own dimension last.
  kind: view
  api: method
  self: _sum_into(grad, unfold(_numbered(grad, self.shape), dimension, size, step), self.shape)
  samples:
    - {self: [3, 7], dimension: 1, size: 2, step: 2}
    - {self: [6, 2], dimension: 0, size: 4, step: 1}

# Each element's place in row-major order, on the device of `like`.
- name: _numbered(Tensor like, int[] size) -> Tensor
  kind: composite
  forward: view(arange(_product(size)), size)

- name: _sum_into(Tensor self, Tensor places, int[] size) -> Tensor
  kind: composite
  forward: view(_scatter_(zeros([_product(size)], dtype=self.dtype), 0, flatten(places), flatten(self), "sum"), size)

- name: tril(Tensor self, int diagonal=0) -> Tensor
  doc: The elements on and below a diagonal of each matrix, and zeros above it.
  kind: composite
  api: [function, method, in_place]
  require: &holds_matrices
    - {that: self.ndim >= 2, else: the input must have at least 2 dimensions}
  let: &heights
    columns: _positions(self.shape, -1)
    edge: _positions(self.shape, -2) + maximum(minimum(diagonal, self.size(-1)), -self.size(-2))
  forward: contiguous(where(columns <= edge, self, False))
  samples: &triangles
    - {self: [3, 5]}
    - {self: [2, 4, 3], diagonal: -1}

- name: triu(Tensor self, int diagonal=0) -> Tensor
  doc: The elements on and above a diagonal of each matrix, and zeros below it.
  kind: composite
  api: [function, method, in_place]
  require: *holds_matrices
  let: *heights
  forward: contiguous(where(columns >= edge, self, False))
  samples: *triangles

- name: _reverse(Tensor self, int dim) -> Tensor
  kind: kernel
  node: FlipBackward0
  cuda: _laid_out_like(index_select(self, dim, arange(self.size(dim) - 1, -1, -1)), self)
  self: _reverse(grad, dim)

# `pad` says how many slices of `value` go before and after `dim`, and then each earlier dimension. A negative number
# removes slices, and `undo` changes every sign.
- name: _pad(Tensor self, int dim, int[] pad, Scalar value, bool undo=False) -> Tensor
  kind: kernel
  node: ConstantPadNdBackward0
  cuda: kernel
  self: _pad(grad, dim, pad, 0, not undo)
  samples:
    - {self: [2, 3, 5], dim: -1, pad: [2, -1, 0, 1], value: 1}
    - {self: [3, 5], dim: 0, pad: [1, -2], value: 0, undo: true}

- name: _pad_along(Tensor self, int dim, int before, int after, Scalar value) -> Tensor
  kind: composite
  forward: _pad(self, dim, [before, after], value)

# The same, with slices of the input itself.
- name: _extend_along(Tensor self, int dim, int before, int after, str mode) -> Tensor
  kind: composite
  choices: {mode: [reflect, replicate, circular]}
  require:
    - {that: length > 0 and length + before + after > 0, else: neither the input nor the result may be empty}
    - that: mode != "reflect" or maximum(before, after) < length
      else: Padding size should be less than the corresponding input dimension
    - that: mode != "circular" or maximum(before, after) <= length
      else: Padding value causes wrapping around more than once.
  let:
    length: self.size(dim)
    at: arange(-before, length + after)
    first: -minimum(before, 0)
  forward: >
    index_select(self, dim, clamp(at, 0, length - 1) if mode == "replicate"
    else length - 1 - abs(length - 1 - abs(at)) if mode == "reflect"
    else first + (at - first) % (length - first + minimum(after, 0)))

# Scans

- name: _cumsum(Tensor self, int dim, bool backwards) -> Tensor
  kind: kernel
  cuda: kernel
  self: _cumsum(grad, dim, not backwards)

- name: cumsum(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor
  doc: The running sum along `dim`.
  kind: composite
  api: [function, method, in_place]
  let: &running
    terms: _as(self, dtype) if dtype is not None else self if _is_inexact(self) else _as(self, int64)
  forward: _cumsum(terms, dim, False)

# The gradient never divides, so it is right at zeros, at every order.
- name: _cumprod(Tensor self, int dim) -> Tensor
  kind: kernel
  cuda: kernel
  let:
    later: _pad_along(self, dim, -1, 1, 0)
  self: >
    grad if self.ndim == 0 or self.numel() == 0
    else _pad_along(result, dim, 1, -1, 1) * _carry(grad, dim, True, later)

# A linear recurrence. factors[i] links places i and i + 1, unless `joined` is false there. Backwards, y[i] is self[i] +
# factors[i] * y[i + 1]; and forwards, y[i + 1] is self[i + 1] + factors[i] * y[i]. Each is the other's adjoint.
- name: _carry(Tensor self, int dim, bool backwards, Tensor factors, Tensor? joined=None) -> Tensor
  kind: kernel
  cuda: kernel
  let:
    back: _carry(grad, dim, not backwards, factors, joined)
    links: >
      narrow(back if backwards else result, dim, 0, self.size(dim) - 1)
      * narrow(result if backwards else back, dim, 1, self.size(dim) - 1)
    slopes: zeros_like(grad) if grad.ndim == 0 or grad.numel() == 0 else _pad_along(links, dim, 0, 1, 0)
  self: back
  factors: slopes if joined is None else where(joined != 0, slopes, 0)
  joined: non_differentiable
  samples:
    - {self: [3, 5], dim: 1, backwards: true, factors: [3, 5], joined: null}
    - {self: [5, 3], dim: 0, backwards: false, factors: [5, 3], joined: {indices: [5, 3]}}
  domain: {factors: [-0.9, 0.9]}

- name: cumprod(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor
  doc: The running product along `dim`.
  kind: composite
  api: [function, method, in_place]
  let: *running
  forward: _cumprod(terms, dim)

# A scan by doubling, for an op with no loop of its own.
- name: _scan(Tensor self, int dim, str combine, int reach=1) -> Tensor
  kind: composite
  choices: {combine: [mul, logaddexp]}
  require:
    - {that: reach > 0, else: the reach must be positive}
  let:
    rest: self.size(dim) - reach
    a: narrow(self, dim, 0, rest)
    b: narrow(self, dim, reach, rest)
    both: a * b if combine == "mul" else logaddexp(a, b)
  forward: >
    clone(self) if self.ndim == 0 or self.numel() == 0 or rest <= 0
    else _scan(cat([narrow(self, dim, 0, reach), both], dim), dim, combine, 2 * reach)

- name: _logcumsumexp(Tensor self, int dim) -> Tensor
  kind: composite
  forward: _scan(self, _wrap_dim(dim, self.ndim), "logaddexp")

- name: cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)
  doc: The largest element so far along `dim`, and where it last was.
  kind: composite
  let:
    at: _records(self, dim, True)
  forward: [_gather(self, dim, at), at]

- name: cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)
  doc: The smallest element so far along `dim`, and where it last was.
  kind: composite
  let:
    at: _records(self, dim, False)
  forward: [_gather(self, dim, at), at]

- name: _records(Tensor self, int dim, bool largest) -> Tensor
  kind: kernel
  cuda: kernel
  self: non_differentiable

# Sorting. It is always stable.

- name: _order(Tensor self, int dim, bool descending, int? count=None) -> Tensor
  kind: kernel
  cuda: kernel
  self: non_differentiable

- name: sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)
  doc: The elements in order along `dim`, and where they were. A NaN is the largest.
  kind: composite
  let:
    order: _order(self, dim, descending)
  forward: [_laid_out_like(_gather(self, dim, order), self), _laid_out_like(order, self)]

- name: sort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)
  kind: composite
  forward: sort(self, dim, descending)

- name: argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor
  doc: The indices that sort the elements along `dim`.
  kind: composite
  forward: _laid_out_like(_order(self, dim, descending), self)

- name: argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> Tensor
  kind: composite
  forward: argsort(self, dim, descending)

- name: topk(Tensor self, int k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor values, Tensor indices)
  doc: The `k` largest or smallest elements along `dim`, always in order, and where they were.
  kind: composite
  require: *can_be_ordered
  let:
    order: _order(self, dim, largest, k)
  forward: [_gather(self, dim, order), order]
  samples:
    - {self: [3, 5], k: 2}
    - {self: [3, 5], k: 1, dim: 0, largest: false}

# How many of each sorted row are before each of its row of values; with `right`, or equal to it.
- name: _search(Tensor rows, Tensor values, bool right) -> Tensor
  kind: kernel
  cuda: _bisect(rows, values, right, zeros(values.shape, dtype=int64), _highest_bit(rows.size(-1)))
  rows: non_differentiable
  values: non_differentiable
  samples:
    - {rows: [3, 1], values: [3, 5], right: true}

- name: _highest_bit(int number) -> int
  kind: composite
  forward: number if number < 2 else 2 * _highest_bit(number // 2)

- name: _is_found_at(Tensor pool, Tensor places, Tensor values) -> Tensor
  kind: composite
  let:
    nearest: view(_gather(pool, 0, flatten(clamp_max(places, pool.size(0) - 1))), places.shape)
    dtype: result_type(pool, values) if _is_number(values) else promote_types(pool.dtype, values.dtype)
  forward: contiguous(_as(nearest, dtype) == _as(values, dtype))

# The first row of each run of equal rows, each row's run, and each run's length.
- name: _runs(Tensor self, bool sorts) -> (Tensor, Tensor, Tensor)
  kind: kernel
  sizes_from_values: true
  cuda: kernel
  self: non_differentiable

# Where along `dim` the first of the longest runs of equal elements ends.
- name: _longest_run(Tensor self, int dim) -> Tensor
  kind: composite
  let:
    places: _positions(self.shape, dim)
    starts: _pad_along(_slice(self, dim, 1, self.size(dim), 1) != _slice(self, dim, 0, -1, 1), dim, 1, 0, True)
  forward: argmax(places - _records(starts, dim, True), dim, True)

# How many of each sorted row are before each value, given that `found` are and that fewer than 2 * step more can be.
- name: _bisect(Tensor rows, Tensor values, bool right, Tensor found, int step) -> Tensor
  kind: composite
  let:
    trial: found + step
    probe: _gather(rows, -1, clamp_max(trial, rows.size(-1)) - 1)
    passed: trial <= rows.size(-1) and not (probe > values if right else probe >= values)
  forward: found if step <= 0 else _bisect(rows, values, right, where(passed, trial, found), step // 2)

# Where the median is in the order along `dim`. NaNs come last there, and the first of them wins unless they are skipped.
- name: _median_rank(Tensor self, int dim, bool skips_nan) -> Tensor
  kind: composite
  let:
    numbers: sum(self == self, dim, True)
    middle: clamp_min(numbers - 1, 0) // 2
  forward: middle if skips_nan else where(numbers < self.size(dim), numbers, middle)

- name: _quantile_ranks(Tensor rows, Tensor levels, bool skips_nan) -> Tensor
  kind: composite
  let:
    numbers: sum(rows == rows, -1, True)
    last: rows.size(-1) - 1
  forward: levels * clamp_min(numbers - 1, 0) if skips_nan else where(numbers > last, levels * last, last)

# Which of `bins` equal intervals each element is in. One that is in none gets the number `bins`.
- name: _bin_numbers(Tensor self, float low, float high, int bins) -> Tensor
  kind: composite
  forward: where(self >= low and self <= high, clamp_max(_as((self - low) * bins / (high - low), int64), bins - 1), bins)

# The edges of equal bins, from the least element to the greatest. Each half counts from its own end, which is exact.
- name: _spanning_edges(Tensor self, int bins) -> Tensor
  kind: composite
  let:
    margin: _as(amin(self) == amax(self), float64) / 2
    low: _as(amin(self), float64) - margin
    high: _as(amax(self), float64) + margin
    step: (high - low) / bins
    places: arange(bins + 1, dtype=float64)
  forward: _as(where(2 * places <= bins, low + step * places, high - step * (bins - places)), self.dtype)

# `self` is sorted along its last dimension, and `ranks` are places in that, which need not be whole.
- name: _at_ranks(Tensor self, Tensor ranks, str interpolation) -> Tensor
  kind: composite
  choices: {interpolation: [linear, lower, higher, midpoint, nearest]}
  let:
    below: _gather(self, -1, _as(floor(ranks), int64))
    above: _gather(self, -1, _as(ceil(ranks), int64))
  forward: >
    below if interpolation == "lower" else above if interpolation == "higher"
    else _gather(self, -1, _as(round(ranks), int64)) if interpolation == "nearest"
    else lerp(below, above, 0.5) if interpolation == "midpoint" else lerp(below, above, ranks - detach(floor(ranks)))

# `value` is one of the elements, and all that equal it share its gradient.
- name: _shared_among_equals(Tensor self, Tensor value) -> Tensor
  kind: composite
  node: MedianBackward0
  surrogate: true
  let:
    tied: self == result or (isnan(self) and isnan(result))
  forward: value
  self: where(tied, grad / sum(tied), 0)
  value: non_differentiable
  samples:
    - {self: [3, 4], value: []}

# Norms and statistics

- name: _sum_of_squares(Tensor self, int[]? dim, bool keepdim) -> Tensor
  kind: reduction
  accepts: floating
  identity: 0
  map: self * self
  combine: a + b
  self: self * (2 * grad)

# `abs(self) ** power`, whose slope at zero is taken to be zero.
- name: _power_of_size(Tensor self, float power) -> Tensor
  accepts: floating
  forward: abs(self) ** power
  self: 0 if self == 0 else grad * power * sign(self) * abs(self) ** (power - 1)

- name: _vector_norm(Tensor self, float ord, int[]? dim=None, bool keepdim=False) -> Tensor
  kind: composite
  require:
    - {that: is_floating_point(self), else: Expected a floating point tensor as input}
    - that: _reduced_count(self.shape, dim) > 0 or 0 <= ord < inf
      else: this norm of an empty tensor is not defined, because the operation does not have an identity
  let:
    dims: "[] if dim is None else dim"
  forward: >
    _as(_vector_norm(_wide(self), ord, dim, keepdim), self.dtype) if _is_narrow(self)
    else _deviation(_sum_of_squares(self, dim, keepdim)) if ord == 2
    else sum(abs(self), dim, keepdim) if ord == 1
    else amax(abs(self), dims, keepdim) if ord == inf
    else amin(abs(self), dims, keepdim) if ord == -inf
    else sum(self != 0, dim, keepdim, dtype=self.dtype) if ord == 0
    else _power_of_size(sum(_power_of_size(self, ord), dim, keepdim), 1 / ord)
  domain: {ord: [1, 3]}

- name: dist(Tensor self, Tensor other, Scalar p=2) -> Tensor
  doc: The `p`-norm of the difference.
  kind: composite
  forward: _vector_norm(self - other, p)
  domain: {p: [1, 3]}

- name: _pairwise_distance(Tensor x1, Tensor x2, float p, Tensor eps, bool keepdim) -> Tensor
  kind: composite
  forward: _vector_norm(x1 - x2 + eps, p, -1, keepdim)

- name: _unit_length(Tensor self, float ord, int[] dim, float eps) -> Tensor
  kind: composite
  let:
    # A general power's rounding would be left over where the terms of the gradient cancel.
    wide: self if ord == 1 or ord == 2 or ord == inf or self.dtype != float32 else _as(self, float64)
  forward: _as(wide / clamp_min(_vector_norm(wide, ord, dim, True), eps), self.dtype)

# The floor under the lengths does not stop their gradients.
- name: _cosine_similarity(Tensor x1, Tensor x2, int dim, float eps) -> Tensor
  kind: composite
  let:
    first: _vector_norm(x1, 2, dim, True)
    second: _vector_norm(x2, 2, dim, True)
  forward: >
    sum(x1 / (first - detach(first) + clamp_min(detach(first), eps))
    * (x2 / (second - detach(second) + clamp_min(detach(second), eps))), dim)

# The `p`-norm of the difference of two rows. They are broadcast as they are read, so no pairs are made.
- name: _row_distance(Tensor a, Tensor b, float p) -> Tensor
  kind: composite
  let:
    total: _gap_powers(a, b, p)
  forward: >
    _largest_gap(a, b) if p == inf and a.size(-1) > 0 else total if p == 0 or p == 1 or p == inf
    else _deviation(total) if p == 2 else _power_of_size(total, 1 / p)

# The distances of the pairs i < j, in order.
- name: _pair_distances(Tensor self, float p) -> Tensor
  kind: composite
  let:
    count: self.size(0)
    rows: arange(1, count - 1)
    ends: rows * (2 * count - 1 - rows) // 2
    steps: scatter_(ones([count * (count - 1) // 2], dtype=int64), 0, ends, rows + 2)
    all_pairs: flatten(_row_distance(unsqueeze(self, 1), self, p))
  forward: _slice(all_pairs, 0, 0, 0, 1) if count < 2 else _gather(all_pairs, 0, cumsum(steps, 0))

- name: _gap_powers(Tensor a, Tensor b, float p) -> Tensor
  kind: rowwise
  accepts: floating
  let:
    gap: a - b
    slope: >
      grad * (2 * gap if p == 2 else sign(gap) if p == 1 else 0 if p == 0 or gap == 0
      else p * sign(gap) * abs(gap) ** (p - 1))
  forward: sum(gap * gap if p == 2 else abs(gap) if p == 1 else gap != 0 if p == 0 else abs(gap) ** p)
  a: slope
  b: -slope
  domain: {p: [1, 3]}

- name: _largest_gap(Tensor a, Tensor b) -> Tensor
  kind: rowwise
  accepts: floating
  forward: amax(abs(a - b))

- name: _distances_by_product(Tensor x1, Tensor x2) -> Tensor
  kind: composite
  forward: _deviation(relu(_sum_of_squares(x1, -1, True) + _sum_of_squares(x2, -1, True).mT - 2 * (x1 @ x2.mT)))

- name: _nansum(Tensor self, int[]? dim, bool keepdim, ScalarType? dtype, bool averages) -> Tensor
  kind: composite
  let:
    total: sum(masked_fill(self, isnan(self), 0), dim, keepdim, dtype=dtype)
  forward: total / sum(self == self, dim, keepdim) if averages else total

- name: _covariance(Tensor self, Tensor? repeats, Tensor? reliability, float correction) -> Tensor
  kind: composite
  let:
    plain: repeats is None and reliability is None
    given: reliability if repeats is None else repeats
    weights: _as(given, self.dtype) if repeats is None or reliability is None else _as(repeats, self.dtype) * reliability
    total: sum(weights)
    freedom: >
      full([], self.size(1) - correction, dtype=self.dtype) if plain
      else total - correction if reliability is None else total - correction * (sum(weights * reliability) / total)
    centred: self - (mean(self, 1, True) if plain else sum(self * weights, 1, True) / total)
  forward: mm(centred, _adjoint(centred if plain else centred * weights)) / clamp_min(_real(freedom), 0)

- name: _correlation(Tensor covariance) -> Tensor
  kind: composite
  let:
    spread: sqrt(diagonal(covariance))
  forward: clamp(covariance / unsqueeze(spread, 1) / spread, -1, 1)

- name: _renorm(Tensor self, float ord, int[] dim, float maxnorm) -> Tensor
  kind: composite
  let:
    size: _vector_norm(self, ord, dim, True)
  forward: self * where(size > maxnorm, maxnorm / (size + 1e-7), 1)

# Differences between neighbours, and areas under them

- name: _difference(Tensor self, int dim) -> Tensor
  kind: composite
  let: &neighbours
    before: _slice(self, dim, 0, -1, 1)
    after: _slice(self, dim, 1, self.size(dim), 1)
  forward: bitwise_xor(after, before) if self.dtype == bool else after - before

- name: _trapezia(Tensor self, int dim, Tensor? widths, float width) -> Tensor
  kind: composite
  let: *neighbours
  forward: (before + after) * (width / 2) if widths is None else (before + after) * widths / 2

# Along the last dimension, the slopes of the parabolas through each three neighbours.
- name: _parabola_slopes(Tensor self, Tensor gaps, int edge_order) -> (Tensor, Tensor, Tensor)
  kind: composite
  let:
    chords: _difference(self, -1) / gaps
    bends: _difference(chords, -1) / (_slice(gaps, 0, 0, -1, 1) + _slice(gaps, 0, 1, gaps.size(0), 1))
    first: narrow(chords, -1, 0, 1)
    last: narrow(chords, -1, -1, 1)
  forward:
    - first if edge_order == 1 else first - narrow(bends, -1, 0, 1) * select(gaps, 0, 0)
    - _slice(chords, -1, 0, -1, 1) + bends * _slice(gaps, 0, 0, -1, 1)
    - last if edge_order == 1 else last + narrow(bends, -1, -1, 1) * select(gaps, 0, -1)

# Products that come down to others

# `beta * self + alpha * product`, in which a `beta` of 0 hides even a NaN.
- name: _blend(Tensor self, Tensor product, Scalar beta, Scalar alpha) -> Tensor
  kind: composite
  require:
    - {that: "_broadcast_sizes(self.shape, product.shape) == product.shape", else: the input must broadcast to the product}
  let:
    hidden: where(zeros([], dtype=bool), self, False)
    dtype: result_type(self, product)
    wide: float32 if dtype == bfloat16 or dtype == float16 else dtype
    kept: self if beta == 1 else hidden if beta == 0 else _as(self, wide) * full([], beta, dtype=wide)
  forward: _as((product if alpha == 1 else _as(product, wide) * full([], alpha, dtype=wide)) + kept, dtype)

# A scaled product of 16-bit floats is rounded once, at the end, since its terms may nearly cancel.
- name: _blend_widely(Tensor self, Tensor left, Tensor right, Scalar beta, Scalar alpha) -> Tensor
  kind: composite
  require:
    - {that: left.dtype == right.dtype and left.ndim == right.ndim, else: the operands must be alike in dtype and rank}
  forward: _as(_blend(self, matmul(_as(left, float32), _as(right, float32)), beta, alpha), left.dtype)

- name: addmv(Tensor self, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: "`beta * input + alpha * (mat @ vec)`"
  kind: composite
  forward: _blend(self, mv(mat, vec), beta, alpha)
  samples:
    - {self: [3], mat: [3, 4], vec: [4], beta: 2, alpha: 3}

- name: addr(Tensor self, Tensor vec1, Tensor vec2, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: "`beta * input + alpha * outer(vec1, vec2)`"
  kind: composite
  require:
    - that: _is_inexact(total) or (beta == floor(beta) and alpha == floor(alpha))
      else: alpha and beta must be whole numbers when the tensors are integers
  let:
    dtype: promote_types(self.dtype, promote_types(vec1.dtype, vec2.dtype))
    total: _blend(self, outer(_as(vec1, dtype), _as(vec2, dtype)), beta, alpha)
  forward: _laid_out_like(total, self) if self.shape == total.shape else total
  samples:
    - {self: [3, 4], vec1: [3], vec2: [4], beta: 2, alpha: 3}

- name: baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: "`beta * input + alpha * bmm(batch1, batch2)`"
  kind: composite
  forward: >
    _blend_widely(self, batch1, batch2, beta, alpha) if (beta != 1 or alpha != 1) and batch1.ndim == 3
    and batch2.shape[:-2] == batch1.shape[:1] and _is_narrow(batch1)
    else _blend(self, bmm(batch1, batch2), beta, alpha)
  samples:
    - {self: [2, 3, 5], batch1: [2, 3, 4], batch2: [2, 4, 5], beta: 2, alpha: 3}

- name: addbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor
  doc: "`beta * input + alpha * bmm(batch1, batch2).sum(0)`"
  kind: composite
  forward: _blend(self, sum(bmm(batch1, batch2), 0, dtype=batch1.dtype), beta, alpha)
  samples:
    - {self: [3, 5], batch1: [2, 3, 4], batch2: [2, 4, 5], beta: 2, alpha: 3}

- name: _bilinear(Tensor first, Tensor second, Tensor weight, Tensor? bias) -> Tensor
  kind: composite
  let:
    halfway: unflatten(first @ flatten(transpose(weight, 0, 1), 1), -1, [weight.size(0), weight.size(2)])
    product: squeeze(halfway @ unsqueeze(second, -1), -1)
  forward: product if bias is None else product + bias

- name: _dots_along(Tensor x, Tensor y, int dim) -> Tensor
  kind: composite
  forward: sum(_conjugate(x) * y, dim)

- name: _cross(Tensor self, Tensor other, int dim) -> Tensor
  kind: composite
  let:
    a: unbind(self, dim)
    b: unbind(other, dim)
  forward: stack([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]], dim)

# Linear algebra. A factorisation's last result is LAPACK's `info`.

- name: _identity_like(Tensor self) -> Tensor
  kind: composite
  forward: expand(eye(self.size(-1), dtype=self.dtype), self.shape)

- name: _on_diagonal(Tensor self, Tensor elsewhere) -> Tensor
  kind: composite
  forward: where(eye(self.size(-1), dtype=bool), unsqueeze(self, -1), elsewhere)

# The symmetric matrix with this lower triangle. As in PyTorch, the gradient is that of the symmetric matrix.
- name: _from_lower(Tensor self) -> Tensor
  kind: composite
  surrogate: true
  forward: where(_positions(self.shape, -1) <= _positions(self.shape, -2), self, self.mT)
  self: grad
  samples:
    - {self: [2, 3, 3]}

- name: _solve(Tensor self, Tensor right) -> (Tensor, Tensor)
  kind: kernel
  node: LinalgSolveExBackward0
  let:
    back: _solve(self.mT, grads[0])[0]
  self: -back @ result0.mT
  right: back
  samples:
    - {self: [2, 3, 3], right: [2, 3, 4]}

- name: _solve_triangular(Tensor self, Tensor right, bool upper, bool unit) -> Tensor
  kind: kernel
  node: LinalgSolveTriangularBackward0
  let:
    back: _solve_triangular(self.mT, grad, not upper, unit)
    whole: -back @ result.mT
  self: triu(whole, 1 if unit else 0) if upper else tril(whole, -1 if unit else 0)
  right: back
  samples:
    - {self: [2, 3, 3], right: [2, 3, 4], upper: true, unit: false}
    - {self: [3, 3], right: [3, 1], upper: false, unit: true}
  domain: {self: [0.5, 2]}

- name: _cholesky(Tensor self) -> (Tensor, Tensor)
  kind: kernel
  node: LinalgCholeskyExBackward0
  let:
    inner: tril(result0.mT @ grads[0])
    half: _solve_triangular(result0.mT, (inner + tril(inner, -1).mT) / 2, True, False)
  self: _solve_triangular(result0.mT, half.mT, True, False)
  samples:
    - {self: {definite: [2, 3, 3]}}

# As in PyTorch, the gradient takes the matrix to be `lower @ lower.mT`, although the upper triangle is not read.
- name: _cholesky_solve(Tensor lower, Tensor right) -> Tensor
  kind: composite
  surrogate: true
  let: &cholesky_solution_parts
    back: _cholesky_solve(lower, grad)
    half: back @ _adjoint(result)
  forward: &cholesky_solution >
    _solve_triangular(_adjoint(lower), _solve_triangular(lower, right, False, False), True, False)
  lower: &cholesky_solution_gradient -(half + _adjoint(half)) @ lower
  right: back
  samples:
    - {lower: {definite: [3, 3]}, right: [3, 2]}

- name: _square_factor(Tensor self) -> Tensor
  kind: composite
  require:
    - that: self.size(-1) == self.size(-2)
      else: a QR decomposition is differentiable only when R is square; use mode='reduced'
  forward: self

- name: _qr(Tensor self, bool complete) -> (Tensor, Tensor)
  kind: kernel
  node: LinalgQrBackward0
  let:
    factor: _square_factor(result1)
    inner: tril(factor @ grads[1].mT - grads[0].mT @ result0)
  self: _solve_triangular(factor, (grads[0] + result0 @ (inner + tril(inner, -1).mT)).mT, True, False).mT
  samples:
    - {self: [2, 4, 3], complete: false}
    - {self: [3, 3], complete: true}

# How far each value is above each other, with ones on the diagonal.
- name: _gaps(Tensor self) -> Tensor
  kind: composite
  forward: _on_diagonal(ones_like(self), unsqueeze(self, -2) - unsqueeze(self, -1))

# Where only the values are used, equal ones do no harm.
- name: _eigh(Tensor self, bool vectors) -> (Tensor, Tensor, Tensor)
  kind: kernel
  node: LinalgEighBackward0
  let:
    turn: result1.mT @ grads[1]
  self: >
    result1 * unsqueeze(grads[0], -2) @ result1.mT if grads[1] is None
    else result1 @ _on_diagonal(grads[0], (turn - turn.mT) / (2 * _gaps(result0))) @ result1.mT
  samples:
    - {self: [2, 3, 3], vectors: true}

- name: _svd(Tensor self, bool full, bool vectors) -> (Tensor, Tensor, Tensor, Tensor)
  kind: kernel
  node: LinalgSvdBackward0
  let:
    rank: result1.size(-1)
    u: narrow(result0, -1, 0, rank)
    v: narrow(result2, -2, 0, rank).mT
    u_grad: narrow(grads[0], -1, 0, rank)
    v_grad: narrow(grads[2], -2, 0, rank).mT
    row: unsqueeze(result1, -2)
    u_turn: u.mT @ u_grad
    v_turn: v.mT @ v_grad
    turns: ((u_turn - u_turn.mT) * row + row.mT * (v_turn - v_turn.mT)) / _gaps(result1 * result1)
    inside: u @ _on_diagonal(grads[1], turns) @ v.mT
  self: >
    u * unsqueeze(grads[1], -2) @ v.mT if grads[0] is None and grads[2] is None
    else inside + (u_grad - u @ u_turn) / row @ v.mT if u.size(-2) > rank
    else inside + u @ ((v_grad - v @ v_turn) / row).mT if v.size(-2) > rank
    else inside
  samples:
    - {self: [2, 4, 3], full: false, vectors: true}
    - {self: [2, 4], full: false, vectors: true}
    - {self: [3, 3], full: true, vectors: true}

# The gradient holds the rank fixed, and so is right where singular values are equal.
# The inverse, the rank, and the SVD's `info`.
- name: _pseudo_inverse(Tensor self, Tensor atol, Tensor? rtol, float usual) -> (Tensor, Tensor, Tensor)
  kind: composite
  node: LinalgPinvBackward0
  let: &pseudo_inverse_parts
    parts: _svd(self, False, True)
    inverses: where(parts[1] > _rank_cutoff(parts[1], atol, rtol, usual), 1 / parts[1], 0)
    back: _adjoint(result0)
    inward: _adjoint(grads[0]) @ result0 @ back
    outward: back @ result0 @ _adjoint(grads[0])
  forward: &pseudo_inverse
    - _adjoint(parts[2]) * unsqueeze(inverses, -2) @ _adjoint(parts[0])
    - count_nonzero(inverses, [-1])
    - parts[3]
  self: &pseudo_inverse_gradient >
    inward - self @ (result0 @ inward) + outward - outward @ result0 @ self - back @ grads[0] @ back
  atol: non_differentiable
  rtol: non_differentiable
  samples:
    - {self: [2, 4, 3], atol: [], rtol: null, usual: 0.0}
    - {self: [2, 4], atol: [], rtol: null, usual: 0.0}
  domain: {atol: [0, 0.001]}

# The solution if the rank is full, and whether that is in doubt. The product of the Frobenius norms of a factor and its
# inverse is no less than the ratio of the extreme singular values.
- name: _least_squares_by_qr(Tensor self, Tensor right, float tolerance) -> (Tensor, Tensor)
  kind: composite
  let:
    is_tall: self.size(-2) >= self.size(-1)
    parts: _qr(self if is_tall else _adjoint(self), False)
    factor: detach(parts[1])
    inverse: _solve_triangular(factor, _identity_like(factor), True, False)
  forward:
    - >
      _solve_triangular(parts[1], _adjoint(parts[0]) @ right, True, False) if is_tall
      else parts[0] @ _solve_triangular(_adjoint(parts[1]), right, False, False)
    - not _vector_norm(factor, 2, [-2, -1]) * _vector_norm(inverse, 2, [-2, -1]) * (2 * tolerance) < 1

- name: _lu(Tensor self) -> (Tensor, Tensor, Tensor)
  kind: kernel
  self: non_differentiable
  samples:
    - {self: [2, 3, 3]}

# A matrix, a vector and `info`: the packed factors with their pivots or scales, or the eigenvectors and eigenvalues.
- name: _lapack(Tensor self, str routine) -> (Tensor, Tensor, Tensor)
  kind: kernel
  choices: {routine: [lu, householder, symmetric, hermitian, eig, eigvals]}
  self: non_differentiable
  samples:
    - {self: [2, 3, 4], routine: lu}
    - {self: [2, 3, 3], routine: symmetric}

- name: _ldl_solve(Tensor factors, Tensor pivots, Tensor right, bool hermitian) -> Tensor
  kind: kernel
  factors: non_differentiable
  pivots: non_differentiable
  right: non_differentiable

# Which row of the matrix each row of its factors comes from.
- name: _pivot_order(Tensor pivots, int rows) -> Tensor
  kind: kernel
  pivots: non_differentiable

# Small matrices are worked on in float64, which costs them little, and their results are rounded once.
- name: _widened_if_small(Tensor self) -> Tensor
  kind: composite
  forward: >
    _as(self, promote_types(self.dtype, float64)) if self.size(-2) <= 64 and self.size(-1) <= 64 else self

- name: _unit_lower(Tensor self) -> Tensor
  kind: composite
  forward: tril(self, -1) + eye(self.size(-2), self.size(-1), dtype=self.dtype)

# The gradient is that of the square block, less what passes through the rows below it or the columns beside it.
- name: _lu_factor(Tensor self) -> (Tensor, Tensor, Tensor)
  kind: composite
  node: LinalgLuFactorExBackward0
  let: &lu_parts
    found: _lapack(_widened_if_small(self), "lu")
    rows: result0.size(-2)
    columns: result0.size(-1)
    rank: result1.size(-1)
    top: _slice(result0, -2, 0, rank, 1)
    top_grad: _slice(grads[0], -2, 0, rank, 1)
    square: _adjoint(_slice(top, -1, 0, rank, 1))
    square_grad: _slice(top_grad, -1, 0, rank, 1)
    beside_grad: _slice(top_grad, -1, rank, columns, 1)
    below_grad: _slice(_slice(grads[0], -2, rank, rows, 1), -1, 0, rank, 1)
    beside: beside_grad @ _adjoint(_slice(top, -1, rank, columns, 1))
    below: _adjoint(_slice(_slice(result0, -2, rank, rows, 1), -1, 0, rank, 1)) @ below_grad
    inner: >
      tril(square_grad + triu(square, 1) @ square_grad - beside, -1) + triu(square_grad @ tril(square) - below)
    left: _solve_triangular(square.mT, cat([inner, below_grad], -2).mT, True, False).mT
    upper: _solve_triangular(square, cat([_slice(left, -2, 0, rank, 1), beside_grad], -1), True, True)
    exchanged: cat([upper, _slice(left, -2, rank, rows, 1)], -2) if rows > columns else upper
  forward: &lu_factors
    - _as(found[0], self.dtype)
    - found[1]
    - found[2]
  self: &lu_gradient >
    scatter(zeros_like(exchanged), -2, expand(unsqueeze(_pivot_order(result1, rows), -1), result0.shape), exchanged)
  samples:
    - {self: [2, 3, 3]}
    - {self: [4, 2]}
    - {self: [2, 4]}

- name: _solve_by_lu(Tensor factors, Tensor order, Tensor right, bool adjoint) -> Tensor
  kind: composite
  let:
    places: expand(unsqueeze(order, -1), right.shape)
    turned: _adjoint(factors)
    unordered: _solve_triangular(turned, _solve_triangular(turned, right, False, False), True, True)
  forward: >
    scatter(zeros_like(unordered), -2, places, unordered) if adjoint
    else _solve_triangular(factors, _solve_triangular(factors, gather(right, -2, places), False, True), True, False)

# Applies a product of Householder reflectors, or its adjoint. The product is I - V T V*, with a triangular T.
- name: _reflect(Tensor self, Tensor tau, Tensor other, bool adjoint) -> Tensor
  kind: composite
  let:
    vectors: _unit_lower(_slice(self, -1, 0, tau.size(-1), 1))
    scales: unsqueeze(_conjugate(tau) if adjoint else tau, -1)
    overlaps: scales * (_adjoint(vectors) @ vectors)
  forward: other - vectors @ _solve_triangular(overlaps, scales * (_adjoint(vectors) @ other), not adjoint, True)
  samples:
    - {self: [2, 4, 3], tau: [2, 2], other: [2, 4, 2], adjoint: false}

# Numbers whose product is the determinant.
- name: _signed_pivots(Tensor self) -> Tensor
  kind: composite
  let:
    parts: _lu(self)
    pivots: diagonal(parts[0], 0, -2, -1)
  forward: where(parts[1] == arange(1, self.size(-1) + 1), pivots, -pivots)

# A singular matrix has no inverse, so its cofactors come from its singular values.
- name: _determinant(Tensor self) -> Tensor
  kind: composite
  node: LinalgDetBackward0
  let:
    parts: _svd(self, False, True)
    handedness: detach(_determinant(parts[0] @ parts[2]))
    others: _products_of_others(parts[1], -1) * unsqueeze(grad * handedness, -1)
  forward: prod(_signed_pivots(self), -1)
  self: >
    parts[0] * unsqueeze(others, -2) @ parts[2] if not _is_meta(self) and _only_element(_any(_all_samples(result == 0)))
    else _solve(self.mT, _identity_like(self))[0] * view(grad * result, result.shape + [1, 1])
  samples:
    - {self: [2, 3, 3]}

- name: _log_determinant(Tensor self) -> (Tensor, Tensor)
  kind: composite
  node: LinalgSlogdetBackward0
  let:
    pivots: _signed_pivots(self)
  forward:
    - prod(sign(pivots), -1)
    - sum(log(abs(pivots)), -1)
  self: _solve(self.mT, _identity_like(self))[0] * reshape(grads[1], self.shape[:-2] + [1, 1])
  samples:
    - {self: [2, 3, 3]}

- name: _real_log_determinant(Tensor self) -> Tensor
  kind: composite
  let:
    parts: _log_determinant(self)
  forward: masked_fill(parts[1], parts[0] < 0, nan)

# The size up to which each matrix's singular values count as zero. Without `rtol`, it is `usual` unless `atol` is set.
- name: _rank_cutoff(Tensor values, Tensor atol, Tensor? rtol, float usual) -> Tensor
  kind: composite
  let:
    absolute: zeros([], dtype=values.dtype) + atol
    relative: _as(absolute <= 0, values.dtype) * usual if rtol is None else rtol
    largest: amax(values, -1) if values.size(-1) > 0 else sum(values, -1)
  forward: unsqueeze(detach(maximum(absolute, relative * largest)), -1)

# How often each matrix must be halved for its norm to be at most 1.
- name: _halvings(Tensor self) -> Tensor
  kind: composite
  let:
    sizes: amax(sum(abs(detach(self)), -2, True), -1, True)
  forward: _as(clamp_min(nan_to_num(ceil(log2(sizes)), 0, 0, 0), 0), float64)

# Horner's form of the series, from the term of this order on. With a norm of at most 1, 18 terms reach float64's rounding.
- name: _exponential_series(Tensor self, int order) -> Tensor
  kind: composite
  require:
    - {that: order > 0, else: the order must be positive}
  forward: _identity_like(self) if order > 18 else _identity_like(self) + self @ _exponential_series(self, order + 1) / order

- name: _exponential_of_halved(Tensor self, Tensor halvings) -> Tensor
  kind: composite
  forward: _exponential_series(_as(self, promote_types(self.dtype, float64)) * exp2(-halvings), 1)

- name: _square_if_halved(Tensor self, Tensor halvings, int done) -> Tensor
  kind: composite
  forward: where(halvings > done, self @ self, self)

# Batch, instance and group normalisation

- name: _row_moments(Tensor self) -> (Tensor, Tensor)
  kind: rowwise
  accepts: floating
  let:
    first: detach(mean(self))
    slip: mean(self - first)
  forward:
    - first + slip
    - _about_the_mean(mean((self - first) ** 2), slip)

# The variance, from the mean square about a point that is `slip` from the mean. The cap keeps an overflow infinite.
- name: _about_the_mean(Tensor mean_square, Tensor slip) -> Tensor
  accepts: floating
  let:
    variance: mean_square - minimum(slip * slip, 1e38)
  forward: 0 if variance < 0 else variance

- name: _row_products(Tensor upstream, Tensor self, Tensor centre) -> (Tensor, Tensor)
  kind: rowwise
  accepts: floating
  forward:
    - sum(upstream)
    - sum(upstream * (self - centre))

- name: _rescale(Tensor self, Tensor centre, Tensor gain, Tensor? bias) -> Tensor
  accepts: floating
  let:
    scaled: (self - centre) * gain
  forward: scaled if bias is None else scaled + bias

- name: _rescale_and_add(Tensor self, Tensor centre, Tensor gain, Tensor bias, Tensor other, Tensor scale) -> Tensor
  accepts: floating
  forward: (self - centre) * gain + bias + other * scale

- name: _apply_statistics(Tensor self, Tensor centre, Tensor variance, Tensor? weight, Tensor? bias, float eps) -> Tensor
  kind: composite
  let:
    scale: rsqrt(variance + eps)
  forward: >
    _rescale(self, unsqueeze(centre, -1), unsqueeze(scale if weight is None else scale * weight, -1),
    None if bias is None else unsqueeze(bias, -1))

- name: _scale_and_shift(Tensor self, Tensor? weight, Tensor? bias) -> Tensor
  accepts: floating
  let:
    scaled: self if weight is None else self * weight
  forward: scaled if bias is None else scaled + bias

- name: _scale_channels(Tensor self, Tensor? weight, Tensor? bias) -> Tensor
  kind: composite
  forward: >
    _scale_and_shift(self, None if weight is None else unsqueeze(weight, 1),
    None if bias is None else unsqueeze(bias, 1))

# The moments of a whole that has equal parts along the first dimension, from theirs.
- name: _pooled_moments(Tensor means, Tensor variances, int dim=0) -> (Tensor, Tensor)
  kind: rowwise
  along: dim
  accepts: floating
  let:
    first: detach(mean(means))
    rough: means - first
    slip: mean(rough)
  forward:
    - first + slip
    - _about_the_mean(mean(variances + rough * rough), slip)

# The gradients of the bias and the weight, from the `_row_products` of each part.
- name: _pooled_products(Tensor totals, Tensor products, Tensor variance, float eps, int dim=0) -> (Tensor, Tensor)
  kind: rowwise
  along: dim
  accepts: floating
  forward:
    - sum(totals)
    - sum(products * rsqrt(variance + eps))
  domain: {variance: [0.1, 2], eps: [0, 0.1]}

- name: _standard_scores(Tensor self, Tensor centre, Tensor variance, Tensor? weight, Tensor? bias, float eps) -> Tensor
  accepts: floating
  let:
    scale: rsqrt(variance + eps)
  forward: _rescale(self, centre, scale if weight is None else scale * weight, bias)
  domain: {variance: [0.1, 2], eps: [0, 0.1]}

- name: >
    _standard_slopes(Tensor self, Tensor upstream, Tensor centre, Tensor variance, Tensor? weight, Tensor totals,
    Tensor products, Tensor of_centre, Tensor of_variance, float share, float eps) -> Tensor
  accepts: floating
  let:
    scale: rsqrt(variance + eps)
    gain: scale if weight is None else scale * weight
    slope: (2 * of_variance - scale * gain * products) * share
  forward: _rescale_and_add(self, centre, slope, (of_centre - gain * totals) * share, upstream, gain)
  domain: {variance: [0.5, 2], eps: [0, 0.1]}

# Over the last dimension and `dim`. The weight, the bias and the statistics line up with all but the last. The
# statistics are results, so the gradient can read them and still be right at every order.
- name: _standardise(Tensor self, Tensor? weight, Tensor? bias, int dim, float eps) -> (Tensor, Tensor, Tensor)
  kind: composite
  let:
    by_columns: dim == 0 and self.size(-1) < 16 # the rows are too short for vectors, so the batch is summed first
    count: self.size(dim) * self.size(-1)
    rows: _row_moments(self)
    first: mean(mean(self, 0, True), -1) if by_columns else mean(rows[0], dim, True)
    rough: self - unsqueeze(first, -1) if by_columns else rows[0] - first
    slip: mean(mean(rough, 0, True), -1) if by_columns else mean(rough, dim, True)
    centre: first + slip
    mean_square: >
      sum(_sum_of_squares(rough, 0, True), -1) / count if by_columns else mean(rows[1] + rough ** 2, dim, True)
    variance: _about_the_mean(mean_square, slip)
    scale: rsqrt(result2 + eps)
    gain: scale if weight is None else scale * weight
    kept_centre: unsqueeze(result1, -1)
    sums: _row_products(grads[0], self, kept_centre)
    totals: sum(sum(grads[0], 0, True), -1) if by_columns else sums[0]
    products: scale * (sum(sum(_rescale(self, kept_centre, grads[0], None), 0, True), -1) if by_columns else sums[1])
    slope: (2 * grads[2] - scale * sum(gain * products, dim, True)) / count
    shift: (grads[1] - sum(gain * totals, dim, True)) / count
    # On the card a launch costs more than a root for each element, so batch norm there takes three each way.
    in_three: >
      _is_cuda(self) and dim == 0 and self.ndim == 3 and self.numel() > 0
      and (weight is None or weight.ndim == 1) and (bias is None or bias.ndim == 1)
    turned: self.size(0) > self.size(2) and by_columns
    lines: transpose(self, 0, 2) if turned else self
    parts: _row_moments(lines)
    pooled: _pooled_moments(parts[0], parts[1])
    column_weight: None if weight is None else unsqueeze(weight, -1)
    column_bias: None if bias is None else unsqueeze(bias, -1)
    part_sums: _row_products(transpose(grads[0], 0, 2) if turned else grads[0], lines, kept_centre)
    pooled_sums: _pooled_products(part_sums[0], part_sums[1], result2, eps)
    # Plain sums join the kernel that makes the upstream gradient.
    scores: _standard_scores(self, kept_centre, unsqueeze(result2, -1), None, None, eps)
    of_bias: sum(grads[0], [0, 2]) if _is_deferring() else pooled_sums[0]
    of_weight: sum(grads[0] * scores, [0, 2]) if _is_deferring() else pooled_sums[1]
  forward:
    - >
      _standard_scores(self, unsqueeze(pooled[0], -1), unsqueeze(pooled[1], -1), column_weight, column_bias, eps)
      if in_three else _apply_statistics(self, centre, variance, weight, bias, eps)
    - unsqueeze(pooled[0], 0) if in_three else centre
    - unsqueeze(pooled[1], 0) if in_three else variance
  self: >
    _standard_slopes(self, grads[0], kept_centre, unsqueeze(result2, -1), column_weight, unsqueeze(of_bias, -1),
    unsqueeze(of_weight, -1), unsqueeze(grads[1], -1), unsqueeze(grads[2], -1), 1 / count, eps)
    if in_three
    else _rescale_and_add(self, kept_centre, unsqueeze(slope, -1), unsqueeze(shift, -1), grads[0], unsqueeze(gain, -1))
  weight: of_weight if in_three else products
  bias: of_bias if in_three else totals
  samples:
    - {self: [3, 2, 17], weight: [2], bias: [2], dim: 0, eps: 0.01}
    - {self: [6, 2, 2], weight: [2], bias: null, dim: 0, eps: 0.01}
    - {self: [2, 2, 3, 4], weight: [2, 3], bias: [2, 3], dim: 2, eps: 0.01}

- name: >
    _track(Tensor(a!) running_mean, Tensor(b!) running_var, Tensor centre, Tensor variance, float momentum,
    float correction) -> (Tensor(a!), Tensor(b!))
  untracked: true
  accepts: floating
  forward:
    - (1 - momentum) * running_mean + momentum * centre
    - (1 - momentum) * running_var + momentum * correction * variance

# Unlike `add_`, it is an update, so on the card many layers' counters share a launch.
- name: _count_batch(Tensor(a!) counter) -> Tensor(a!)
  untracked: true
  forward: counter + 1

- name: _local_response_norm(Tensor self, int size, float alpha, float beta, float k) -> Tensor
  kind: composite
  let:
    squares: _pad_along(self * self, 1, size // 2, (size - 1) // 2, 0)
  forward: self / (k + alpha * mean(unfold(squares, 1, size, 1), -1)) ** beta

# Windows. A table has a row for each window, with the places of its elements in a flattened plane.

- name: _window_places(Tensor like, int count, int kernel, int stride, int padding, int dilation) -> Tensor
  kind: composite
  forward: unsqueeze(arange(count) * stride - padding, 1) + arange(kernel) * dilation

# Windows that cover the input in `count` nearly equal steps. A short one ends in places of -1.
- name: _adaptive_places(Tensor like, int length, int count) -> Tensor
  kind: composite
  let:
    steps: unsqueeze(arange(count), 1) * length
    places: steps // count + arange(length // count + (0 if length % count == 0 else 2))
  forward: where(places * count < steps + length, places, -1)

# For each phase, `count` windows at nearly even steps. The last one ends where the input does.
- name: _fractional_places(Tensor phase, int length, int count, int width) -> Tensor
  kind: composite
  let:
    step: full([], length - width, dtype=phase.dtype) / maximum(count - 1, 1)
    shift: unsqueeze(phase, -1)
    starts: _as((arange(count, dtype=phase.dtype) + shift) * step, int64) - _as(shift * step, int64)
    last: length - width
  forward: unsqueeze(where(arange(count) == count - 1, last, clamp(starts, 0, last)), -1) + arange(width)
  samples:
    - {phase: [2, 3], length: 9, count: 4, width: 2}
  domain: {phase: [0, 1]}

# The table for two dimensions, from one for each. A place of -1 lies in the padding.
- name: _cross_windows(Tensor outer, Tensor inner, int length) -> Tensor
  kind: composite
  let:
    a: view(outer, [outer.size(0), 1, outer.size(1), 1])
    b: view(inner, [1, inner.size(0), 1, inner.size(1)])
  forward: >
    reshape(where(a < 0 or b < 0, -1, a * length + b), [outer.size(0) * inner.size(0), outer.size(1) * inner.size(1)])

- name: _window_table(Tensor like, int[] size, int[] kernel, int[] stride, int[] padding, int[] dilation) -> Tensor
  kind: composite
  let:
    count: (size[-1] + 2 * padding[-1] - dilation[-1] * (kernel[-1] - 1) - 1) // stride[-1] + 1
    places: _window_places(like, count, kernel[-1], stride[-1], padding[-1], dilation[-1])
    last: where(places < 0 or places >= size[-1], -1, places)
  forward: >
    last if len(size) == 1
    else _cross_windows(_window_table(like, size[:-1], kernel[:-1], stride[:-1], padding[:-1], dilation[:-1]),
    last, size[-1])

# From [batch, channel, ...] to [batch, channel * tap, window]. The padding is one extra zero after each plane.
- name: _patches(Tensor self, int[] kernel, int[] stride, int[] padding, int[] dilation) -> Tensor
  kind: composite
  let:
    table: _window_table(self, self.shape[2:], kernel, stride, padding, dilation)
    planes: _pad_along(flatten(self, 2), 2, 0, 1, 0)
  forward: >
    view(index_select(planes, 2, flatten(t(table)) % planes.size(2)),
    [self.size(0), self.size(1) * table.size(1), table.size(0)])

- name: _sum_patches(Tensor self, int[] size, int[] kernel, int[] stride, int[] padding, int[] dilation) -> Tensor
  kind: composite
  require:
    - that: self.shape[1:] == [size[1] * table.size(1), table.size(0)]
      else: the input's shape does not fit the kernel and the number of windows
  let:
    table: _window_table(self, size[2:], kernel, stride, padding, dilation)
    places: _product(size[2:])
    sums: >
      index_add_(zeros(size[:2] + [places + 1], dtype=self.dtype), 2, flatten(t(table)) % (places + 1),
      reshape(self, size[:2] + [table.numel()]))
  forward: _unsafe_view(_pack(narrow(sums, 2, 0, places)), size)

# Convolution. It is bilinear, so it and its two adjoints are one another's gradients.

- name: >
    _convolution(Tensor self, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, int groups)
    -> Tensor
  kind: kernel
  require:
    - &needs_floats {that: is_floating_point(self), else: "NotImplementedError: it needs a floating point dtype"}
    - {that: "_product(self.shape[1:]) > 0", else: only the batch of the input may be empty}
  cuda: kernel
  self: _convolution_input(grad, weight, self.shape, stride, padding, dilation, groups)
  weight: _convolution_weight(self, grad, weight.shape, stride, padding, dilation, groups)
  bias: sum(sum(flatten(grad, 2), 2), 0)
  samples:
    - {self: [2, 4, 6, 5], weight: [6, 2, 3, 2], bias: [6], stride: [2, 1], padding: [1, 2], dilation: [1, 2], groups: 2}
    - {self: [1, 2, 7], weight: [3, 2, 3], bias: null, stride: [3], padding: [0], dilation: [1], groups: 1}

- name: >
    _convolution_input(Tensor self, Tensor weight, int[] size, int[] stride, int[] padding, int[] dilation, int groups)
    -> Tensor
  kind: kernel
  node: ConvolutionBackward0
  require: [*needs_floats]
  cuda: kernel
  self: _convolution(grad, weight, None, stride, padding, dilation, groups)
  weight: _convolution_weight(grad, self, weight.shape, stride, padding, dilation, groups)
  samples:
    - {self: [2, 4, 4], weight: [4, 3, 3], size: [2, 6, 8], stride: [2], padding: [1], dilation: [1], groups: 2}

- name: >
    _convolution_weight(Tensor self, Tensor output, int[] size, int[] stride, int[] padding, int[] dilation, int groups)
    -> Tensor
  kind: kernel
  node: ConvolutionBackwardBackward0
  require: [*needs_floats]
  cuda: kernel
  self: _convolution_input(output, grad, self.shape, stride, padding, dilation, groups)
  output: _convolution(self, grad, None, stride, padding, dilation, groups)
  samples:
    - {self: [2, 6, 8], output: [2, 4, 4], size: [4, 3, 3], stride: [2], padding: [1], dilation: [1], groups: 2}

# The same as products with whole buffers of patches, for integers.

- name: _in_groups(Tensor self, int groups) -> Tensor
  kind: composite
  forward: reshape(self, [self.size(0), groups, self.size(1) // groups, _product(self.shape[2:])])

- name: _add_to_channels(Tensor self, Tensor? bias) -> Tensor
  kind: composite
  require:
    - that: bias is None or (bias.shape == self.shape[1:2] and bias.dtype == self.dtype)
      else: the bias must have the input's dtype, and one element for each output channel
  forward: self if bias is None else self + view(bias, bias.shape + _kept_sizes(self.shape[2:], None))

- name: >
    _convolution_by_patches(Tensor self, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation,
    int groups) -> Tensor
  kind: composite
  let:
    size: _convolved_sizes(self.shape, weight.shape, stride, padding, dilation, groups)
    patches: _in_groups(_patches(self, weight.shape[2:], stride, padding, dilation), groups)
  require:
    - {that: len(size) > 2, else: the operands must have spatial dimensions}
  forward: _add_to_channels(_unsafe_view(_in_groups(unsqueeze(weight, 0), groups) @ patches, size), bias)

- name: >
    _convolution_input_by_patches(Tensor self, Tensor weight, int[] size, int[] stride, int[] padding, int[] dilation,
    int groups) -> Tensor
  kind: composite
  require:
    - that: self.shape == _convolved_sizes(size, weight.shape, stride, padding, dilation, groups)
      else: the input's shape does not fit the weight's
  let:
    patches: flatten(_in_groups(unsqueeze(weight, 0), groups).mT @ _in_groups(self, groups), 1, 2)
  forward: _sum_patches(patches, size, weight.shape[2:], stride, padding, dilation)

# Pooling and interpolation

# The largest in each window of each row, and its place: int32 for float32, and otherwise int64. With `starts`,
# a table of the outer dimensions' windows, each of those is crossed with each of `table`, and their places add up.
- name: _window_maxima(Tensor self, Tensor table, Tensor? starts=None) -> (Tensor, Tensor)
  kind: kernel
  node: MaxPool2DWithIndicesBackward0
  require:
    - *needs_floats
    - {that: table.size(-1) > 0 and (starts is None or starts.size(-1) > 0), else: a window must not be empty}
  cuda: kernel
  self: _scatter_(zeros(self.shape, dtype=grads[0].dtype), 1, result1, grads[0], "sum")
  table: non_differentiable
  starts: non_differentiable
  samples:
    - {self: [3, 5], table: {indices: [4, 2]}, starts: null}
    - {self: [3, 9], table: {indices: [4, 2]}, starts: {indices: [2, 3]}}
  domain: {table: [0, 4], starts: [0, 4]}

- name: _window_maxima_by_gathering(Tensor self, Tensor table) -> (Tensor, Tensor)
  kind: composite
  let:
    size: self.shape[:1] + table.shape
    best: max(view(index_select(self, 1, flatten(table)), size), 2)
    places: squeeze(_gather(expand(table, size), 2, unsqueeze(best[1], 2)), 2)
  forward:
    - best[0]
    - _as(places, int32 if self.dtype == float32 else int64)

# A tap in the padding moves to the nearest one of its window that is not, where it cannot change the largest.
- name: _inner_taps(Tensor self, int length, int dilation) -> Tensor
  accepts: integral
  forward: self % dilation if self < 0 else self + (length - 1 - self) // dilation * dilation if self >= length else self
  samples:
    - {self: {indices: [5]}, length: 1, dilation: 1}

# Along `dim`, slice i is the sum over k of weight[i][k] times slice index[i][k].
- name: _mix(Tensor self, int dim, Tensor index, Tensor weight) -> Tensor
  kind: kernel
  require: [*needs_floats]
  cuda: sum(_weigh_taps(unflatten(index_select(self, dim, flatten(index)), at, index.shape), at, weight), at + 1)
  let: &mixed_dim
    at: _wrap_dim(dim, self.ndim)
  self: _unmix(grad, dim, index, weight, self.size(dim))
  index: non_differentiable
  weight: non_differentiable
  samples:
    - {self: [2, 5, 3], dim: 1, index: {indices: [4, 2]}, weight: [4, 2]}
    - {self: [2, 5], dim: -1, index: {indices: [4, 2]}, weight: [4, 2]}
  domain: {index: [0, 4]}

- name: _unmix(Tensor self, int dim, Tensor index, Tensor weight, int length) -> Tensor
  kind: kernel
  require: [*needs_floats]
  cuda: >
    index_add_(zeros(self.shape[:at] + [length] + self.shape[at + 1:], dtype=self.dtype), at, flatten(index),
    flatten(_weigh_taps(unsqueeze(self, at + 1), at, weight), at, at + 1))
  let: *mixed_dim
  self: _mix(grad, dim, index, weight)
  index: non_differentiable
  weight: non_differentiable
  samples:
    - {self: [2, 4, 3], dim: 1, index: {indices: [4, 2]}, weight: [4, 2], length: 5}
  domain: {index: [0, 4]}

# Slices and their taps lie along `dim` and the next. A weight of zero hides even an infinity.
- name: _weigh_taps(Tensor self, int dim, Tensor weight) -> Tensor
  kind: composite
  let:
    shaped: reshape(_as(weight, self.dtype), weight.shape + _kept_sizes(self.shape[dim + 2:], None))
  forward: where(shaped == 0, 0, self * shaped)

# Sums the taps that are inside the input, and divides by how many lie below `end`, by how many are inside, or by 1.
- name: _average_along(Tensor self, int dim, Tensor places, int end, str divisor) -> Tensor
  kind: composite
  choices: {divisor: [padded, inside, one]}
  let:
    inside: places >= 0 and places < self.size(dim)
    weight: _as(inside, self.dtype)
  forward: >
    _mix(self, dim, clamp(places, 0, self.size(dim) - 1), weight if divisor == "one"
    else weight / sum(inside if divisor == "inside" else places < end, 1, True))

- name: _root_of_sum(Tensor means, int count, Tensor exponent) -> Tensor
  kind: composite
  let:
    sums: means * count
  forward: (sign(sums) * relu(abs(sums))) ** exponent

# Bytes are mixed as image libraries mix them, with weights of 16 bits that share a scale, and a rounding for each axis.
- name: _mix_bytes(Tensor self, int dim, Tensor index, Tensor weight) -> Tensor
  kind: composite
  let:
    scale: exp2(clamp_max(ceil(log2(32767.5 / max(weight))) - 1, 22))
    fixed: sign(weight) * floor(abs(weight) * scale + 0.5) / scale
  forward: _as(clamp(floor(_mix(_as(self, float64), dim, index, fixed) + 0.5), 0, 255), self.dtype)

# Where taps past an edge read the same pixel, the first gets all of their weight.
- name: _merge_taps(Tensor index, Tensor weight) -> Tensor
  kind: composite
  let:
    same: unsqueeze(index, 2) == unsqueeze(index, 1)
  forward: sum(same * unsqueeze(weight, 1), 2) * (sum(tril(same), 2) == 1)

# Output slice i lies at (i + shift) * ratio - shift in the input.
- name: _interpolate_along(Tensor self, int dim, int count, float ratio, float shift, str mode) -> Tensor
  kind: composite
  choices: {mode: [nearest, linear, cubic]}
  let:
    last: self.size(dim) - 1
    bytes: self.dtype == uint8 and mode != "nearest"
    centres: (arange(count, dtype=float64 if self.dtype == float64 or bytes else float32) + shift) * ratio
    at: unsqueeze(centres - shift if mode == "cubic" else clamp_min(centres - shift, 0), 1)
    places: clamp_max(_as(floor(at), int64), last) + (arange(-1, 3) if mode == "cubic" else arange(2))
    weight: _cubic(at - places, -0.75) if mode == "cubic" else 1 - abs(clamp_max(at, last + 1) - places)
    index: clamp(places, 0, last)
  forward: >
    index_select(self, dim, clamp_max(_as(_as(centres, float32), int64), last)) if mode == "nearest"
    else _mix_bytes(self, dim, index, _merge_taps(index, weight)) if bytes else _mix(self, dim, index, weight)

# Keys' cubic, whose slope at a distance of 1 is `a`.
- name: _cubic(Tensor self, float a) -> Tensor
  accepts: floating
  let:
    x: abs(self)
  forward: ((a + 2) * x - (a + 3)) * x * x + 1 if x <= 1 else ((a * x - 5 * a) * x + 8 * a) * x - 4 * a if x < 2 else 0

# The filter is widened by the ratio, so that shrinking averages what it would otherwise skip.
- name: _antialias_along(Tensor self, int dim, int count, float ratio, int reach, bool cubic, bool lanczos=False) -> Tensor
  kind: composite
  let:
    centres: unsqueeze(arange(count, dtype=float64 if self.dtype == uint8 else self.dtype) + 0.5, 1) * ratio
    places: _as(centres, int64) + arange(-reach, reach + 1)
    distance: (_as(places, centres.dtype) + 0.5 - centres) / maximum(ratio, 1.0)
    shape: >
      where(abs(distance) < 3, sinc(distance) * sinc(distance / 3), 0) if lanczos
      else _cubic(distance, -0.5) if cubic else clamp_min(1 - abs(distance), 0)
    weight: shape * (places >= 0 and places < self.size(dim))
    index: clamp(places, 0, self.size(dim) - 1)
    shares: weight / sum(weight, 1, True)
  forward: _mix_bytes(self, dim, index, shares) if self.dtype == uint8 else _mix(self, dim, index, shares)

- name: _to_pixels(Tensor self, int length, bool align_corners) -> Tensor
  accepts: floating
  forward: (self + 1) / 2 * (length - 1) if align_corners else ((self + 1) * length - 1) / 2

# Where a coordinate in pixels lands once the image has been extended past its edges.
- name: _bring_inside(Tensor self, int length, str padding, bool align_corners) -> Tensor
  accepts: floating
  choices: {padding: [zeros, border, reflection]}
  let:
    edge: 0 if align_corners else -0.5
    span: length - 1 if align_corners else length
    distance: edge - self if self < edge else self - edge
    rest: fmod(distance, 2 * span)
    at: self if padding == "border" else 0 if span == 0 else edge + (rest if rest < span else 2 * span - rest)
  forward: self if padding == "zeros" else 0 if at <= 0 else length - 1 if at >= length - 1 else at
  domain: {length: [3, 4], self: [-3, 6]}

# Along one dimension, the pixel that is `step` on from the one at or before `at`, or -1 outside the image; and its weight.
- name: _tap(Tensor at, int step, int length, str mode, str padding, bool align_corners) -> (Tensor, Tensor)
  kind: composite
  choices: {mode: [nearest, bilinear, bicubic], padding: [zeros, border, reflection]}
  let:
    first: round(detach(at)) if mode == "nearest" else floor(detach(at))
    place: _bring_inside(first + step, length, padding, align_corners) if mode == "bicubic" else first + step
    weight: >
      _cubic(at - (first + step), -0.75) if mode == "bicubic" else ones_like(at) if mode == "nearest"
      else at - first if step == 1 else 1 - (at - first)
    inside: place >= 0 and place < length
  forward:
    - _as(where(inside, place, -1), int64)
    - where(inside, weight, 0)

# Attention

# A row with nothing to choose from gives zeros.
- name: _safe_softmax(Tensor self) -> Tensor
  kind: rowwise
  accepts: floating
  let:
    largest: detach(amax(self))
    weight: exp(self - (0 if largest == -inf else largest))
  forward: weight * (0 if largest == -inf else 1 / sum(weight))
  self: result * (grad - sum(grad * result))

- name: _attention_weights(Tensor query, Tensor key, Tensor? mask, bool causal, float scale) -> Tensor
  kind: composite
  let:
    scaled: (query * scale) @ key.mT
    scores: scaled if mask is None else scaled + mask
    is_later: _positions(scaled.shape, -1) > _positions(scaled.shape, -2)
  forward: _safe_softmax(masked_fill(scores, is_later, -inf) if causal else scores)

# Each head repeated, until there are as many as the queries have; and the sum that undoes that.
- name: _share_heads(Tensor self, int heads) -> Tensor
  kind: composite
  let:
    size: self.shape
  forward: >
    self if self.size(-3) == heads
    else flatten(expand(unsqueeze(self, -3), size[:-2] + [heads // self.size(-3)] + size[-2:]), -4, -3)

- name: _merge_heads(Tensor self, int heads) -> Tensor
  kind: composite
  forward: self if self.size(1) == heads else sum(unflatten(self, 1, [heads, -1]), 2)

# On [batch, head, position, feature]. Neighbouring heads of the query may share one of the key and value. `streams` is
# where each head's dropout starts, so no mask of it is kept.
- name: >
    _attention(Tensor query, Tensor key, Tensor value, Tensor? mask, Tensor? streams, float dropout, bool causal,
    float scale) -> Tensor
  kind: kernel
  node: ScaledDotProductFlashAttentionForCpuBackward0
  cuda: kernel
  require: &can_attend
    - {that: is_floating_point(query), else: "NotImplementedError: it needs a floating point dtype"}
    - {that: mask is None or mask.dtype == query.dtype, else: the mask must have the query's dtype}
    - {that: query.numel() > 0 and value.numel() > 0, else: the operands must not be empty}
    - {that: "query.size(1) % key.size(1) == 0", else: the key's heads must divide the query's}
  let:
    keys: _share_heads(key, query.size(1))
    values: _share_heads(value, query.size(1))
    in_blocks: _attention_gradients(grad, query, key, value, mask, streams, dropout, causal, scale)
    weights: _attention_weights(_wide(query), _wide(keys), mask, causal, scale)
    kept: view(_replay_flips(streams, query.size(2) * key.size(2), 1 - dropout), weights.shape)
    spread: _wide(grad) @ _wide(values).mT
    slopes: spread if streams is None else _scale_kept(spread, kept, dropout)
    scores: weights * (slopes - sum(slopes * weights, -1, True))
    used: weights if streams is None else _scale_kept(weights, kept, dropout)
  query: scores @ _wide(keys) * scale if _is_recording() else in_blocks[0]
  key: _merge_heads(scores.mT @ _wide(query) * scale, key.size(1)) if _is_recording() else in_blocks[1]
  value: _merge_heads(used.mT @ _wide(grad), key.size(1)) if _is_recording() else in_blocks[2]
  mask: scores
  streams: non_differentiable
  samples:
    - {query: [2, 1, 3, 4], key: [2, 1, 5, 4], value: [2, 1, 5, 2], mask: [1, 1, 3, 5], streams: null, dropout: 0, causal: false, scale: 0.5}
    - {query: [1, 2, 5, 3], key: [1, 2, 5, 3], value: [1, 2, 5, 3], mask: null, streams: null, dropout: 0, causal: true, scale: 0.5}
    - {query: [2, 6, 1, 3], key: [2, 2, 5, 3], value: [2, 2, 5, 4], mask: [1, 6, 1, 5], streams: null, dropout: 0, causal: false, scale: 0.5}

- name: >
    _attention_gradients(Tensor upstream, Tensor query, Tensor key, Tensor value, Tensor? mask, Tensor? streams,
    float dropout, bool causal, float scale) -> (Tensor, Tensor, Tensor)
  kind: kernel
  require: *can_attend
  cuda: kernel
  upstream: non_differentiable
  query: non_differentiable
  key: non_differentiable
  value: non_differentiable
  mask: non_differentiable
  streams: non_differentiable
  samples:
    - {upstream: [2, 1, 3, 2], query: [2, 1, 3, 4], key: [2, 1, 5, 4], value: [2, 1, 5, 2], mask: null, streams: null, dropout: 0, causal: true, scale: 0.5}

# Recurrent cells

- name: _lstm_gates(Tensor into, Tensor forget, Tensor update, Tensor output, Tensor cell) -> (Tensor, Tensor)
  accepts: floating
  let:
    state: sigmoid(forget) * cell + sigmoid(into) * tanh(update)
  forward:
    - sigmoid(output) * tanh(state)
    - state

- name: >
    _gru_gates(Tensor reset, Tensor keep, Tensor new, Tensor own_reset, Tensor own_keep, Tensor own_new, Tensor hidden)
    -> Tensor
  accepts: floating
  let:
    candidate: tanh(new + sigmoid(reset + own_reset) * own_new)
  forward: (hidden - candidate) * sigmoid(keep + own_keep) + candidate

# `projected` is the input's share of the gates, with both biases.
- name: _lstm_step(Tensor projected, Tensor hidden, Tensor cell, Tensor w_hh) -> (Tensor, Tensor)
  kind: composite
  require:
    - that: cell.ndim == 2 and projected.shape == [cell.size(0), 4 * cell.size(1)]
      else: the input, the state and the weights have inconsistent sizes
  let:
    gates: chunk(addmm(projected, hidden, t(w_hh)), 4, 1)
  forward: _lstm_gates(gates[0], gates[1], gates[2], gates[3], cell)

# `projected` is the input's share of the gates, with its own bias.
- name: _gru_step(Tensor projected, Tensor hidden, Tensor w_hh, Tensor? b_hh=None) -> Tensor
  kind: composite
  require:
    - that: hidden.ndim == 2 and projected.shape == [hidden.size(0), 3 * hidden.size(1)] and w_hh.size(0) == projected.size(1)
      else: the input, the state and the weights have inconsistent sizes
  let:
    given: chunk(projected, 3, 1)
    own: chunk(linear(hidden, w_hh, b_hh), 3, 1)
  forward: _gru_gates(given[0], given[1], given[2], own[0], own[1], own[2], hidden)

# A whole layer, on [step, batch, feature]. It gives every step's state and cell, and the gates that its gradient reads.
# Only an LSTM's cells have features. `projected` has both biases, except in a GRU.
- name: >
    _recur(str mode, Tensor hidden, Tensor cell, Tensor w_hh, Tensor projected, Tensor? b_hh)
    -> (Tensor, Tensor, Tensor)
  kind: kernel
  cuda: kernel
  node: RecurrenceBackward0
  choices: &cells {mode: [LSTM, GRU, RNN_TANH, RNN_RELU]}
  let:
    earlier: _one_step_earlier(result0, hidden)
    fused: _recur_back(mode, hidden, cell, w_hh, result0, result1, result2, grads[0], grads[1])
    by_ops: _recur_back_by_ops(mode, earlier, cell, w_hh, projected, b_hh, result1, grads[0], grads[1])
    own: flatten(by_ops[1] if _is_recording() else fused[1] if mode == "GRU" else fused[0], 0, 1)
  hidden: by_ops[2] if _is_recording() else fused[2]
  cell: by_ops[3] if _is_recording() else fused[3]
  w_hh: mm(t(own), flatten(earlier, 0, 1))
  projected: by_ops[0] if _is_recording() else fused[0]
  b_hh: sum(own, 0)
  samples:
    - {mode: LSTM, hidden: [2, 3], cell: [2, 3], w_hh: [12, 3], projected: [5, 2, 12], b_hh: null}
    - {mode: GRU, hidden: [2, 3], cell: [2, 0], w_hh: [9, 3], projected: [4, 2, 9], b_hh: [9]}
    - {mode: RNN_TANH, hidden: [2, 3], cell: [2, 0], w_hh: [3, 3], projected: [4, 2, 3], b_hh: null}
    - {mode: RNN_RELU, hidden: [2, 3], cell: [2, 0], w_hh: [3, 3], projected: [1, 2, 3], b_hh: null}
  domain: {w_hh: [-0.5, 0.5]}

- name: _one_step_earlier(Tensor sequences, Tensor first) -> Tensor
  kind: composite
  forward: cat([unsqueeze(first, 0), _slice(sequences, 0, 0, -1, 1)])

# The gradients of the input's share of the gates, of the state's share, and of the first state and cell.
- name: >
    _recur_back(str mode, Tensor hidden, Tensor cell, Tensor w_hh, Tensor states, Tensor cells, Tensor kept,
    Tensor state_grads, Tensor cell_grads) -> (Tensor, Tensor, Tensor, Tensor)
  kind: kernel
  cuda: kernel
  choices: *cells
  hidden: non_differentiable
  cell: non_differentiable
  w_hh: non_differentiable
  states: non_differentiable
  cells: non_differentiable
  kept: non_differentiable
  state_grads: non_differentiable
  cell_grads: non_differentiable
  samples:
    - {mode: LSTM, hidden: [2, 3], cell: [2, 3], w_hh: [12, 3], states: [5, 2, 3], cells: [5, 2, 3], kept: [5, 2, 12], state_grads: [5, 2, 3], cell_grads: [5, 2, 3]}

# The same as ops, for higher orders. With every state known, the gates are one product, and the walk back is linear.
- name: >
    _recur_back_by_ops(str mode, Tensor earlier, Tensor cell, Tensor w_hh, Tensor projected, Tensor? b_hh, Tensor cells,
    Tensor state_grads, Tensor cell_grads) -> (Tensor, Tensor, Tensor, Tensor)
  kind: composite
  choices: *cells
  let:
    own: linear(earlier, w_hh, b_hh)
    total: projected + own
    zero: zeros_like(earlier)
    one: ones_like(earlier)
    four: chunk(total, 4, 2)
    into: sigmoid(four[0])
    forget: sigmoid(four[1])
    update: tanh(four[2])
    output: sigmoid(four[3])
    squashed: tanh(cells)
    of_lstm: >
      cat([output * (1 - squashed ** 2), forget, update * (1 - into) * into,
      _one_step_earlier(cells, cell) * (1 - forget) * forget, into * (1 - update ** 2), zero,
      zero, zero, zero, squashed * (1 - output) * output], 2)
    three: chunk(total, 3, 2)
    own_new: chunk(own, 3, 2)[2]
    reset: sigmoid(three[0])
    keep: sigmoid(three[1])
    candidate: tanh(chunk(projected, 3, 2)[2] + reset * own_new)
    of_new: (1 - keep) * (1 - candidate ** 2)
    of_gru: >
      cat([one, keep, of_new * own_new * (1 - reset) * reset,
      (earlier - candidate) * (1 - keep) * keep, of_new * reset, zero, zero, zero], 2)
    of_plain: >
      cat([one, zero, 1 - tanh(total) ** 2 if mode == "RNN_TANH" else where(total <= 0, zero, one),
      zero], 2)
    first: select(zero, 0, 0)
    given: cat([state_grads, cell_grads if mode == "LSTM" else zero], 2)
    back: _unwind(given, of_lstm if mode == "LSTM" else of_gru if mode == "GRU" else of_plain, w_hh, first, first)
  forward:
    - cat([narrow(back[0], 2, 0, 2 * w_hh.size(1)), back[1] * of_new], 2) if mode == "GRU" else back[0]
    - back[0]
    - back[2] if mode == "LSTM" else back[2] + back[3]
    - back[3] if mode == "LSTM" else zeros_like(cell)

# `given` has each step's gradients of the state and the cell, side by side. Its `terms` are: how much of the first
# reaches the cell, how much of the cell's reaches the earlier cell, and what each gate takes from the cell's and then
# from the state's. Where there is no cell, the state plays its part. It gives the gates' and the cells' gradients, and
# what is handed back.
- name: >
    _unwind(Tensor given, Tensor terms, Tensor w_hh, Tensor to_state, Tensor to_cell)
    -> (Tensor, Tensor, Tensor, Tensor)
  kind: composite
  let:
    half: terms.size(0) // 2
    rest: terms.size(0) - half
    late: _unwind(narrow(given, 0, half, rest), narrow(terms, 0, half, rest), w_hh, to_state, to_cell)
    early: _unwind(narrow(given, 0, 0, half), narrow(terms, 0, 0, half), w_hh, late[2], late[3])
    width: w_hh.size(1)
    own: chunk(select(given, 0, 0), 2, 1)
    parts: split_with_sizes(select(terms, 0, 0), [width, width, w_hh.size(0), w_hh.size(0)], 1)
    of_state: own[0] + to_state
    of_cell: own[1] + to_cell + parts[0] * of_state
    gates: >
      flatten(unflatten(parts[2], 1, [-1, width]) * unsqueeze(of_cell, 1)
      + unflatten(parts[3], 1, [-1, width]) * unsqueeze(of_state, 1), 1)
  forward:
    - unsqueeze(gates, 0) if half == 0 else cat([early[0], late[0]])
    - unsqueeze(of_cell, 0) if half == 0 else cat([early[1], late[1]])
    - mm(gates, w_hh) if half == 0 else early[2]
    - of_cell * parts[1] if half == 0 else early[3]

- name: lstm_cell(Tensor self, Tensor[] hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? b_hh=None) -> (Tensor, Tensor)
  doc: One step of an LSTM, from the hidden and cell states in `hx`. The gates are input, forget, update and output.
  kind: composite
  api: function
  require:
    - {that: "len(_sizes_along(hx, 0)) == 2", else: lstm_cell expects two hidden states}
  let:
    bias: b_hh if b_ih is None else b_ih if b_hh is None else b_ih + b_hh
  forward: _lstm_step(linear(self, w_ih, bias), hx[0], hx[1], w_hh)
  samples:
    - {self: [3, 5], hx: [[3, 2], [3, 2]], w_ih: [8, 5], w_hh: [8, 2], b_ih: [8], b_hh: [8]}
    - {self: [3, 5], hx: [[3, 2], [3, 2]], w_ih: [8, 5], w_hh: [8, 2]}

- name: gru_cell(Tensor self, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? b_hh=None) -> Tensor
  doc: One step of a GRU. The gates are reset, keep and new.
  kind: composite
  api: function
  forward: _gru_step(linear(self, w_ih, b_ih), hx, w_hh, b_hh)
  samples:
    - {self: [3, 5], hx: [3, 2], w_ih: [6, 5], w_hh: [6, 2], b_ih: [6], b_hh: [6]}
    - {self: [3, 5], hx: [3, 2], w_ih: [6, 5], w_hh: [6, 2]}

# Dropout, and samples that are made from uniform ones

- name: _coin_flips(Tensor like, float p, *, Generator? generator=None) -> Tensor
  kind: kernel
  require:
    - {that: 0 <= p <= 1, else: "expects p to be in [0, 1]"}
  cuda: rand_like(like, generator=generator, dtype=float32) < p
  like: non_differentiable
  domain: {p: [0, 1]}

- name: _reserve_flips(int count, int length, *, Generator? generator=None) -> Tensor
  kind: kernel

- name: _replay_flips(Tensor streams, int length, float p) -> Tensor
  kind: kernel
  cuda: kernel
  streams: non_differentiable

- name: _random_bits(Tensor like, bool pairs, *, Generator? generator=None) -> Tensor
  kind: kernel
  like: non_differentiable

- name: _scale_kept(Tensor self, Tensor kept, float dropout) -> Tensor
  node: NativeDropoutBackward0
  accepts: floating
  roles: {kept: bool}
  forward: self * (1 / (1 - dropout) if kept else 0)
  domain: {dropout: [0.1, 0.9]}

# Dropped elements take selu's lowest value, and the result is brought back to zero mean and unit variance.
- name: _alpha_dropout(Tensor self, Tensor kept, float p) -> Tensor
  accepts: floating
  roles: {kept: bool}
  let:
    lowest: 1.7580993408473766
    gain: 1 / sqrt((lowest * lowest * p + 1) * (1 - p))
  forward: self * (gain if kept else 0) + lowest * gain * (p if kept else p - 1)
  domain: {p: [0.1, 0.9]}

- name: _is_below(Tensor uniform, Tensor p) -> Tensor
  accepts: floating
  require:
    - {that: 0 <= p <= 1, else: Expected every probability to be from 0 to 1}
  forward: uniform < p
  domain: {p: [0, 1]}

# One sample for each element of `like`, from a float64 uniform one by the inverse of its distribution function.
- name: _draw(Tensor like, str law, float a, float b, *, Generator? generator=None) -> Tensor
  kind: composite
  choices: {law: [exponential, cauchy, geometric]}
  let:
    u: rand_like(like, generator=generator, dtype=float64)
  forward: >
    -1 / a * log1p(-u) if law == "exponential" else a + b * tan(pi * (u - 0.5)) if law == "cauchy"
    else ceil(log(u) / log1p(-a))

# Only the binomial distribution reads `probability`. A Dirichlet sample lies along the last dimension.
- name: _rejection_sample(Tensor self, Tensor probability, str law, *, Generator? generator=None) -> Tensor
  kind: kernel
  choices: {law: [gamma, dirichlet, poisson, binomial]}
  self: non_differentiable
  probability: non_differentiable
  samples:
    - {self: [3, 5], probability: [3, 5], law: gamma}
    - {self: [3, 5], probability: [3, 5], law: binomial}
  domain: {self: [0.5, 30], probability: [0, 1]}

# How a sample moves with the shape, if its quantile is held fixed. The gradient of a sample is this implicit one, and
# not the slope of the sampler.
- name: _gamma_sample_slope(Tensor self, Tensor output) -> Tensor
  kind: composite
  forward: _underived(_underived(_special_of_two(self, output, "gamma_slope"), self), output)

# The same for one share of a Dirichlet sample, over 1 less the share.
- name: _dirichlet_sample_slope(Tensor x, Tensor alpha, Tensor total) -> Tensor
  kind: composite
  let:
    slope: _as(_special(x, alpha, total, "dirichlet_slope"), _real_type(x, alpha))
  forward: _underived(_underived(_underived(slope, x), alpha), total)

- name: _gamma_sample(Tensor self, *, Generator? generator=None) -> Tensor
  kind: composite
  node: StandardGammaBackward0
  surrogate: true
  forward: _rejection_sample(self, self, "gamma", generator=generator)
  self: grad * _gamma_sample_slope(self, result)
  domain: {self: [0.5, 3]}

- name: _dirichlet_sample(Tensor self, *, Generator? generator=None) -> Tensor
  kind: composite
  node: SampleDirichletBackward0
  surrogate: true
  let:
    total: sum(_as(self, float64), -1, True)
  forward: _rejection_sample(self, self, "dirichlet", generator=generator)
  self: _dirichlet_sample_slope(result, self, total) * (grad - sum(result * grad, -1, True))
  domain: {self: [0.5, 3]}

- name: _poisson_sample(Tensor self, *, Generator? generator=None) -> Tensor
  kind: composite
  node: PoissonBackward0
  forward: _rejection_sample(self, self, "poisson", generator=generator)
  self: zeros_like(grad)
  domain: {self: [0.5, 30]}

# `noise` is exponential, so minus its logarithm is Gumbel's.
- name: _gumbel_softmax(Tensor logits, Tensor noise, Tensor tau, bool hard, int dim) -> Tensor
  kind: composite
  let:
    soft: softmax((logits - log(noise)) / tau, dim)
  forward: scatter_(zeros_like(soft), dim, argmax(soft, dim, True), 1.0) - detach(soft) + soft if hard else soft

- name: _checked_weights(Tensor self) -> Tensor
  accepts: floating
  require:
    - {that: 0 <= self < inf, else: "probability tensor contains either `inf`, `nan` or element < 0"}
  forward: self
  self: non_differentiable
  domain: {self: [0, 1]}

# vmap. A level is one call of it; `docs/architecture.md` says how a batched tensor is stored.

- name: _enter_level(Tensor self, int level, int dim) -> Tensor
  kind: kernel
  cuda: kernel
  self: _leave_level(grad, level, dim, self.size(dim))

- name: _leave_level(Tensor self, int level, int dim, int size) -> Tensor
  kind: kernel
  cuda: kernel
  self: _enter_level(grad, level, dim)

# A plain tensor, with a leading dimension for each level that the input is in.
- name: _all_samples(Tensor self) -> Tensor
  kind: kernel
  cuda: kernel
  self: non_differentiable

- name: _sum_level(Tensor self, int level, int size) -> Tensor
  kind: composite
  require:
    - {that: _all_samples(self).ndim > self.ndim, else: the input is in no level}
  forward: sum(_leave_level(self, level, 0, size), 0)

# Complex numbers. A call with one among its arguments goes to the entry named `_complex_` and the op's name, if there is
# one. That has the op's parameters, with Tensor for a Scalar that may be complex; a pointwise op's come in one dtype.
# A composite with no gradient of its own needs no such form. A gradient is `grad` times the conjugate of the slope.

- name: view_as_real(Tensor(a) self) -> Tensor(a)
  doc: A view of a complex tensor, with its real and imaginary parts along a new last dimension.
  kind: view
  kernel: pairs
  api: function
  self: _joined(_pack(grad))

- name: view_as_complex(Tensor(a) self) -> Tensor(a)
  doc: A view of a last dimension of size 2 as complex numbers.
  kind: view
  kernel: from_pairs
  api: function
  self: view_as_real(grad)

# The same for pairs that nothing else will see. It is no view to autograd.
- name: _joined(Tensor self) -> Tensor
  kind: kernel
  kernel: from_pairs
  cuda: kernel
  node: ComplexBackward0
  self: view_as_real(grad)

- name: _real(Tensor self) -> Tensor
  kind: composite
  forward: select(view_as_real(self), -1, 0) if _is_complex(self) else self

- name: _imaginary(Tensor self) -> Tensor
  kind: composite
  forward: select(view_as_real(self), -1, 1) if _is_complex(self) else zeros_like(self)

- name: _of(Tensor a, Tensor b) -> Tensor
  kind: composite
  let:
    size: _broadcast_sizes(a.shape, b.shape)
  forward: _joined(stack([_spread(a, size), _spread(b, size)], -1))

- name: _conjugate(Tensor self) -> Tensor
  kind: composite
  let: &parts
    a: _real(self)
    b: _imaginary(self)
  forward: _of(a, -b) if _is_complex(self) else self

- name: _adjoint(Tensor self) -> Tensor
  kind: composite
  forward: _conjugate(self).mT

- name: _times_i(Tensor self) -> Tensor
  kind: composite
  let: *parts
  forward: _of(-b, a)

- name: _over_i(Tensor self) -> Tensor
  kind: composite
  let: *parts
  forward: _of(b, -a)

- name: _scaled(Tensor self, float factor) -> Tensor
  kind: composite
  forward: >
    self if factor == 1 else _joined(contiguous(view_as_real(self) * factor)) if _is_complex(self) else self * factor

- name: _complex_is_known_to_be(Tensor number, int value) -> bool
  kind: composite
  let:
    same: number == value
  forward: not _is_meta(same) and _only_element(_all(same))

- name: _polar(Tensor size, Tensor angle) -> Tensor
  kind: composite
  forward: _of(size * cos(angle), size * sin(angle))

- name: _product_of_parts(Tensor a, Tensor b, Tensor c, Tensor d) -> (Tensor, Tensor)
  accepts: floating
  forward:
    - a * c - b * d
    - a * d + b * c
  a: non_differentiable
  b: non_differentiable
  c: non_differentiable
  d: non_differentiable

# Smith's division, which squares nothing.
- name: _quotient_of_parts(Tensor a, Tensor b, Tensor c, Tensor d) -> (Tensor, Tensor)
  accepts: floating
  let:
    is_flat: abs(c) >= abs(d)
    ratio: d / c if is_flat else c / d
    size: 0 if c == 0 and d == 0 else c + d * ratio if is_flat else c * ratio + d
  forward:
    - a / abs(c) if size == 0 else (a + b * ratio if is_flat else a * ratio + b) / size
    - b / abs(d) if size == 0 else (b - a * ratio if is_flat else b * ratio - a) / size
  a: non_differentiable
  b: non_differentiable
  c: non_differentiable
  d: non_differentiable

- name: _complex_add(Tensor self, Tensor other, *, Scalar alpha) -> Tensor
  kind: composite
  forward: _joined(contiguous(add(view_as_real(self), view_as_real(other), alpha=alpha)))

- name: _complex_sub(Tensor self, Tensor other, *, Scalar alpha) -> Tensor
  kind: composite
  forward: _joined(contiguous(sub(view_as_real(self), view_as_real(other), alpha=alpha)))

- name: _complex_rsub(Tensor self, Tensor other, *, Scalar alpha) -> Tensor
  kind: composite
  forward: _joined(contiguous(rsub(view_as_real(self), view_as_real(other), alpha=alpha)))

- name: _complex_neg(Tensor self) -> Tensor
  kind: composite
  forward: _scaled(self, -1)

- name: _complex_mul(Tensor self, Tensor other) -> Tensor
  kind: composite
  node: MulBackward0
  let:
    parts: _product_of_parts(_real(self), _imaginary(self), _real(other), _imaginary(other))
  forward: _of(parts[0], parts[1])
  self: grad * _conjugate(other)
  other: grad * _conjugate(self)

- name: _complex_div(Tensor self, Tensor other) -> Tensor
  kind: composite
  node: DivBackward0
  let:
    parts: _quotient_of_parts(_real(self), _imaginary(self), _real(other), _imaginary(other))
  forward: _of(parts[0], parts[1])
  self: grad / _conjugate(other)
  other: -grad * _conjugate(result / other)

- name: _complex_reciprocal(Tensor self) -> Tensor
  kind: composite
  forward: 1 / self

- name: _complex_abs(Tensor self) -> Tensor
  kind: composite
  node: AbsBackward0
  let: *parts
  forward: hypot(a, b)
  self: grad * sgn(self)

- name: _complex_sgn(Tensor self) -> Tensor
  kind: composite
  let:
    a: _real(self)
    b: _imaginary(self)
    is_zero: self == 0
    size: where(is_zero, 1, abs(self))
  forward: _of(where(is_zero, 0, a / size), where(is_zero, 0, b / size))

- name: _complex__angle(Tensor self) -> Tensor
  kind: composite
  let: *parts
  forward: atan2(b, a)

- name: _complex_addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Tensor value) -> Tensor
  kind: composite
  forward: self + value * tensor1 * tensor2

- name: _complex_addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Tensor value) -> Tensor
  kind: composite
  forward: self + value * tensor1 / tensor2

- name: _complex_lerp(Tensor self, Tensor end, Tensor weight) -> Tensor
  kind: composite
  forward: self + weight * (end - self)

- name: _complex_square(Tensor self) -> Tensor
  kind: composite
  forward: self * self

- name: _complex_pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor
  kind: composite
  node: PowBackward1
  let:
    vanishes: self == 0 and _real(exponent) >= 0
  forward: where(exponent == 0, 1, where(vanishes, 0, exp(exponent * log(self))))
  self: where(exponent == 0, 0, grad * _conjugate(exponent * self ** (exponent - 1)))
  exponent: where(vanishes, 0, grad * _conjugate(result * log(self)))

- name: _complex_pow.Tensor_Scalar(Tensor self, Tensor exponent) -> Tensor
  kind: composite
  forward: >
    self * self if _complex_is_known_to_be(exponent, 2) else clone(self) if _complex_is_known_to_be(exponent, 1) else self ** exponent

- name: _complex_pow.Scalar(Tensor self, Tensor exponent) -> Tensor
  kind: composite
  forward: self ** exponent

- name: _complex_sqrt(Tensor self) -> Tensor
  kind: composite
  node: SqrtBackward0
  let:
    a: _real(self)
    b: _imaginary(self)
    larger: sqrt(abs(a) / 2 + abs(self) / 2)
    smaller: where(larger == 0, 0, where(isinf(b), inf, abs(b) / (2 * larger)))
  forward: _of(where(a >= 0, larger, smaller), copysign(where(a >= 0, smaller, larger), b))
  self: grad / _conjugate(_scaled(result, 2))

- name: _complex_rsqrt(Tensor self) -> Tensor
  kind: composite
  forward: 1 / sqrt(self)

- name: _complex_exp(Tensor self) -> Tensor
  kind: composite
  node: ExpBackward0
  let:
    a: _real(self)
    b: _imaginary(self)
    size: exp(a)
  forward: _of(size * cos(b), where(b == 0, b, size * sin(b)))
  self: grad * _conjugate(result)

- name: _complex_exp2(Tensor self) -> Tensor
  kind: composite
  forward: exp(_scaled(self, log(2)))

- name: _complex_expm1(Tensor self) -> Tensor
  kind: composite
  let: *parts
  forward: _of(expm1(a) * cos(b) - 2 * sin(b / 2) ** 2, exp(a) * sin(b))

- name: _complex_log(Tensor self) -> Tensor
  kind: composite
  node: LogBackward0
  forward: _of(log(abs(self)), _angle(self))
  self: grad / _conjugate(self)

- name: _complex_log2(Tensor self) -> Tensor
  kind: composite
  forward: _scaled(log(self), 1 / log(2))

- name: _complex_log10(Tensor self) -> Tensor
  kind: composite
  forward: _scaled(log(self), 1 / log(10))

- name: _complex_log1p(Tensor self) -> Tensor
  kind: composite
  node: Log1PBackward0
  let: *parts
  forward: _of(where(abs(self) < 0.5, log1p(a * (2 + a) + b * b) / 2, log(hypot(1 + a, b))), atan2(b, 1 + a))
  self: grad / _conjugate(self + 1)

- name: _complex_logaddexp(Tensor self, Tensor other) -> Tensor
  kind: composite
  let:
    leads: _real(self) >= _real(other)
    larger: where(leads, self, other)
  forward: larger + log1p(exp(where(leads, other, self) - larger))

- name: _complex_logsumexp(Tensor self, int[] dim, bool keepdim) -> Tensor
  kind: composite
  let:
    real: detach(_real(self))
    largest: amax(real, dim, True) if self.numel() > 0 else sum(real, dim, True)
    shift: where(isinf(largest), 0, largest)
    total: log(sum(exp(self - shift), dim, keepdim))
  forward: total + reshape(shift, total.shape)

- name: _complex_sin(Tensor self) -> Tensor
  kind: composite
  let: *parts
  forward: _of(sin(a) * cosh(b), cos(a) * sinh(b))

- name: _complex_cos(Tensor self) -> Tensor
  kind: composite
  let: *parts
  forward: _of(cos(a) * cosh(b), -sin(a) * sinh(b))

- name: _complex_sinh(Tensor self) -> Tensor
  kind: composite
  let: *parts
  forward: _of(sinh(a) * cos(b), cosh(a) * sin(b))

- name: _complex_cosh(Tensor self) -> Tensor
  kind: composite
  let: *parts
  forward: _of(cosh(a) * cos(b), sinh(a) * sin(b))

- name: _complex_tanh(Tensor self) -> Tensor
  kind: composite
  node: TanhBackward0
  let: *parts
  forward: _of(tanh(a), tan(b)) / _of(ones_like(a), tanh(a) * tan(b))
  self: grad * _conjugate(1 - result * result)

- name: _complex_tan(Tensor self) -> Tensor
  kind: composite
  forward: _over_i(tanh(_times_i(self)))

# Kahan's forms, which keep the side of each branch cut.
- name: _complex_asin(Tensor self) -> Tensor
  kind: composite
  node: AsinBackward0
  let: &roots
    a: _real(self)
    b: _imaginary(self)
    below: sqrt(_of(1 - a, -b))
    above: sqrt(_of(1 + a, b))
  forward: _of(atan2(a, _real(below * above)), asinh(_imaginary(_conjugate(below) * above)))
  self: grad / _conjugate(below * above)

- name: _complex_acos(Tensor self) -> Tensor
  kind: composite
  node: AcosBackward0
  let: *roots
  forward: _of(2 * atan2(_real(below), _real(above)), asinh(_imaginary(_conjugate(above) * below)))
  self: -grad / _conjugate(below * above)

- name: _complex_acosh(Tensor self) -> Tensor
  kind: composite
  let:
    angle: acos(self)
  forward: where(signbit(_imaginary(self)), _over_i(angle), _times_i(angle))

- name: _complex_asinh(Tensor self) -> Tensor
  kind: composite
  forward: _over_i(asin(_times_i(self)))

- name: _complex_atanh(Tensor self) -> Tensor
  kind: composite
  forward: _scaled(log1p(self) - log1p(-self), 0.5)

- name: _complex_atan(Tensor self) -> Tensor
  kind: composite
  forward: _over_i(atanh(_times_i(self)))

- name: _complex_sinc(Tensor self) -> Tensor
  kind: composite
  let:
    angle: where(self == 0, 1, _scaled(self, pi))
  forward: where(self == 0, 1, sin(angle) / angle)

- name: _complex_sigmoid(Tensor self) -> Tensor
  kind: composite
  node: SigmoidBackward0
  forward: 1 / (1 + exp(-self))
  self: grad * _conjugate((1 - result) * result)

- name: _complex_silu(Tensor self) -> Tensor
  kind: composite
  forward: self * sigmoid(self)

- name: _complex_nonzero(Tensor self) -> Tensor
  kind: composite
  forward: nonzero(self != 0)

- name: _complex_softsign(Tensor self) -> Tensor
  kind: composite
  forward: self / (abs(self) + 1)

- name: _complex_tanhshrink(Tensor self) -> Tensor
  kind: composite
  forward: self - tanh(self)

- name: _complex_where(Tensor condition, Tensor self, Tensor other) -> Tensor
  kind: composite
  forward: _joined(contiguous(where(unsqueeze(condition, -1), view_as_real(self), view_as_real(other))))

- name: _complex_masked_fill(Tensor self, Tensor mask, Tensor value) -> Tensor
  kind: composite
  require:
    - that: value.ndim == 0
      else: only a number or a 0-dimensional tensor can be the value
  forward: where(mask, value, self)

- name: _complex__second(Tensor first, Tensor second) -> Tensor
  kind: composite
  forward: second

- name: _complex_nan_to_num(Tensor self, float? nan, float? posinf, float? neginf) -> Tensor
  kind: composite
  forward: _joined(contiguous(nan_to_num(view_as_real(self), nan, posinf, neginf)))

- name: _complex_eq(Tensor self, Tensor other) -> Tensor
  kind: composite
  forward: _real(self) == _real(other) and _imaginary(self) == _imaginary(other)

- name: _complex_ne(Tensor self, Tensor other) -> Tensor
  kind: composite
  forward: not self == other

- name: _complex_isnan(Tensor self) -> Tensor
  kind: composite
  let: *parts
  forward: isnan(a) or isnan(b)

- name: _complex_isinf(Tensor self) -> Tensor
  kind: composite
  let: *parts
  forward: isinf(a) or isinf(b)

- name: _complex_isfinite(Tensor self) -> Tensor
  kind: composite
  let: *parts
  forward: isfinite(a) and isfinite(b)

- name: _complex_isclose(Tensor self, Tensor other, float rtol, float atol, bool equal_nan) -> Tensor
  kind: composite
  require:
    - that: rtol >= 0 and atol >= 0
      else: rtol and atol must not be negative
  let:
    error: abs(self - other)
    close: self == other or (error < inf and error <= atol + rtol * abs(other))
  forward: close or (isnan(self) and isnan(other)) if equal_nan else close

- name: _complex_logical_not(Tensor self) -> Tensor
  kind: composite
  forward: self == 0

- name: _complex_logical_and(Tensor self, Tensor other) -> Tensor
  kind: composite
  forward: logical_and(self != 0, other != 0)

- name: _complex_logical_or(Tensor self, Tensor other) -> Tensor
  kind: composite
  forward: logical_or(self != 0, other != 0)

- name: _complex_logical_xor(Tensor self, Tensor other) -> Tensor
  kind: composite
  forward: logical_xor(self != 0, other != 0)

- name: _complex__any(Tensor self, int[]? dim, bool keepdim) -> Tensor
  kind: composite
  forward: _any(self != 0, dim, keepdim)

- name: _complex__all(Tensor self, int[]? dim, bool keepdim) -> Tensor
  kind: composite
  forward: _all(self != 0, dim, keepdim)

- name: _complex__as(Tensor self, ScalarType dtype) -> Tensor
  kind: composite
  forward: >
    self != 0 if dtype == bool else self if self.dtype == dtype and not _is_number(self) else _to_copy(self, dtype)

- name: _complex_sum(Tensor self, *, ScalarType? dtype) -> Tensor
  kind: composite
  forward: sum(self, None, dtype=dtype)

- name: _complex_sum.dim_IntList(Tensor self, int[]? dim, bool keepdim, *, ScalarType? dtype) -> Tensor
  kind: composite
  let: &in_dtype
    z: self if dtype is None else _as(self, dtype)
  forward: >
    _of(sum(_real(z), dim, keepdim), sum(_imaginary(z), dim, keepdim)) if _is_complex(z) else sum(z, dim, keepdim,
    dtype=dtype)

- name: _complex_mean(Tensor self, *, ScalarType? dtype) -> Tensor
  kind: composite
  forward: mean(self, None, dtype=dtype)

- name: _complex_mean.dim(Tensor self, int[]? dim, bool keepdim, *, ScalarType? dtype) -> Tensor
  kind: composite
  let: *in_dtype
  forward: >
    _of(mean(_real(z), dim, keepdim), mean(_imaginary(z), dim, keepdim)) if _is_complex(z) else mean(z, dim, keepdim)

- name: _complex_prod(Tensor self, *, ScalarType? dtype) -> Tensor
  kind: composite
  forward: prod(flatten(self), 0, dtype=dtype)

- name: _complex_prod.dim_int(Tensor self, int dim, bool keepdim, *, ScalarType? dtype) -> Tensor
  kind: composite
  let:
    z: self if dtype is None else _as(self, dtype)
    size: self.size(dim)
    halves: chunk(_pad_along(z, dim, 0, size % 2, 1), 2, dim)
  forward: >
    clone(z) if self.ndim == 0 else sum(z, dim, keepdim) + 1 if size == 0 else sum(z, dim, keepdim) if size == 1 else
    prod(halves[0] * halves[1], dim, keepdim)

- name: _complex__cumprod(Tensor self, int dim) -> Tensor
  kind: composite
  forward: contiguous(_scan(self, _wrap_dim(dim, self.ndim), "mul"))

- name: _complex_var(Tensor self, int[]? dim, *, Scalar? correction, bool keepdim) -> Tensor
  kind: composite
  let: *parts
  forward: >
    var(a, dim, correction=correction, keepdim=keepdim) + var(b, dim, correction=correction, keepdim=keepdim)

- name: _complex__vector_norm(Tensor self, float ord, int[]? dim, bool keepdim) -> Tensor
  kind: composite
  forward: _vector_norm(abs(self), ord, dim, keepdim)

- name: _complex__correlation(Tensor covariance) -> Tensor
  kind: composite
  let:
    spread: sqrt(_real(diagonal(covariance)))
  forward: _joined(contiguous(clamp(view_as_real(covariance / unsqueeze(spread, 1) / spread), -1, 1)))

# Complex factories

- name: _complex_fill_.Scalar(Tensor self, Tensor value) -> Tensor
  kind: composite
  require:
    - that: _is_complex(self)
      else: a complex number cannot be converted to a real dtype
  forward: copy_(self, value)

- name: _complex_full(int[] size, Tensor fill_value, *, ScalarType? dtype) -> Tensor
  kind: composite
  forward: _complex_fill_(empty(size, dtype=result_type(fill_value, 0) if dtype is None else dtype), fill_value)

- name: _complex_full_like(Tensor self, Tensor fill_value, *, ScalarType? dtype) -> Tensor
  kind: composite
  forward: >
    _complex_fill_(empty_like(self, dtype=dtype), fill_value) if _is_complex(fill_value) else copy_(empty_like(self,
    dtype=dtype), fill_value)

- name: _complex_new_full(Tensor self, int[] size, Tensor fill_value, *, ScalarType? dtype) -> Tensor
  kind: composite
  forward: _complex_full_like(new_empty(self, size), fill_value, dtype=dtype)

- name: _complex_uniform_(Tensor self, float low, float high, *, Generator? generator) -> Tensor
  kind: composite
  let: &blank_pairs
    blank: new_empty(_real(self), self.shape + [2])
  forward: copy_(self, _joined(uniform_(blank, low, high, generator=generator)))

- name: _complex_normal_(Tensor self, float centre, float spread, *, Generator? generator) -> Tensor
  kind: composite
  let: *blank_pairs
  forward: copy_(self, _joined(normal_(blank, centre, spread / sqrt(2), generator=generator)))

- name: _complex_linspace(Tensor start, Tensor end, int steps, *, ScalarType? dtype) -> Tensor
  kind: composite
  require:
    - that: wanted == complex64 or wanted == complex128
      else: complex ends need a complex dtype
  let:
    share: linspace(0, 1, steps, dtype=float64)
    wanted: result_type(start, end) if dtype is None else dtype
  forward: _as(where(share < 0.5, start + (end - start) * share, end - (end - start) * (1 - share)), wanted)

# Complex products

- name: _product_by_parts(Tensor self, Tensor other) -> Tensor
  kind: composite
  require:
    - that: self.dtype == other.dtype
      else: the operands must have the same dtype
  let:
    a: contiguous(_real(self))
    b: contiguous(_imaginary(self))
    c: contiguous(_real(other))
    d: contiguous(_imaginary(other))
  forward: _of(a @ c - b @ d, a @ d + b @ c)

- name: _complex_mm(Tensor self, Tensor mat2) -> Tensor
  kind: composite
  node: MmBackward0
  require:
    - that: self.ndim == 2 and mat2.ndim == 2
      else: both operands must be matrices
  forward: _product_by_parts(self, mat2)
  self: mm(grad, _adjoint(mat2))
  mat2: mm(_adjoint(self), grad)

- name: _complex_bmm(Tensor self, Tensor mat2) -> Tensor
  kind: composite
  node: BmmBackward0
  require:
    - that: self.ndim == 3 and mat2.ndim == 3 and self.size(0) == mat2.size(0)
      else: both operands must be 3D tensors, with batches of one size
  forward: _product_by_parts(self, mat2)
  self: bmm(grad, _adjoint(mat2))
  mat2: bmm(_adjoint(self), grad)

- name: _complex_mv(Tensor self, Tensor vec) -> Tensor
  kind: composite
  require:
    - that: self.ndim == 2 and vec.ndim == 1
      else: a matrix and a vector were expected
  forward: _product_by_parts(self, vec)

- name: _complex_dot(Tensor self, Tensor tensor) -> Tensor
  kind: composite
  require:
    - that: self.ndim == 1 and tensor.ndim == 1
      else: two 1D tensors were expected
  forward: _product_by_parts(self, tensor)

- name: _complex__blend(Tensor self, Tensor product, Tensor beta, Tensor alpha) -> Tensor
  kind: composite
  require:
    - that: "_broadcast_sizes(self.shape, product.shape) == product.shape"
      else: the input must broadcast to the product
    - that: _is_complex(self) or _is_complex(product)
      else: alpha and beta must not be complex when the tensors are real
  forward: >
    (product if _complex_is_known_to_be(alpha, 1) else product * alpha) + (self if _complex_is_known_to_be(beta, 1) else where(beta ==
    0, 0, self) * beta)

- name: _complex_addmm(Tensor self, Tensor mat1, Tensor mat2, *, Tensor beta, Tensor alpha) -> Tensor
  kind: composite
  forward: _complex__blend(self, mm(mat1, mat2), beta, alpha)

- name: _complex_addmv(Tensor self, Tensor mat, Tensor vec, *, Tensor beta, Tensor alpha) -> Tensor
  kind: composite
  forward: _complex__blend(self, mv(mat, vec), beta, alpha)

- name: _complex_addr(Tensor self, Tensor vec1, Tensor vec2, *, Tensor beta, Tensor alpha) -> Tensor
  kind: composite
  forward: _complex__blend(self, outer(vec1, vec2), beta, alpha)

- name: _complex_baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Tensor beta, Tensor alpha) -> Tensor
  kind: composite
  forward: _complex__blend(self, bmm(batch1, batch2), beta, alpha)

- name: _complex_addbmm(Tensor self, Tensor batch1, Tensor batch2, *, Tensor beta, Tensor alpha) -> Tensor
  kind: composite
  forward: _complex__blend(self, sum(bmm(batch1, batch2), 0), beta, alpha)

# Fourier transforms, with no scaling, along a `dim` that counts from the end

# A routine of LAPACK's. `reals` has a bit for each result that is real.
- name: >
    _library(Tensor self, str routine, int option, int reals, int[] first, int[] second, int[] third) -> (Tensor, Tensor, Tensor)
  kind: kernel
  choices: {routine: [qr, eigh, svd, slogdet]}
  self: non_differentiable

# pocketfft's transform, or cuFFT's. `length` is the signal's.
- name: _spectrum(Tensor self, str routine, int dim, int length) -> Tensor
  kind: kernel
  cuda: kernel
  choices: {routine: [fft, ifft, rfft, irfft]}
  self: non_differentiable

- name: _resized(int[] size, int dim, int length) -> int[]
  kind: composite
  let:
    at: _wrap_dim(dim, len(size))
  forward: size[:at] + [length] + size[at + 1:]

- name: _complex_transform(Tensor self, int dim, bool inverse) -> Tensor
  kind: composite
  node: FftC2CBackward0
  forward: >
    _spectrum(self, "ifft", dim, self.size(dim)) if inverse else _spectrum(self, "fft", dim, self.size(dim))
  self: _complex_transform(grad, dim, not inverse)

# How many bins of the whole spectrum each one of its first half stands for.
- name: _bin_counts(Tensor like, int dim, int length) -> Tensor
  kind: composite
  let:
    bins: arange(length // 2 + 1)
  forward: >
    view(_as(where(bins == 0 or 2 * bins == length, 1, 2), like.dtype), _resized(_kept_sizes(like.shape, None), dim,
    -1))

- name: _complex_half_spectrum(Tensor self, int dim) -> Tensor
  kind: composite
  node: FftR2CBackward0
  let:
    length: self.size(dim)
  forward: _spectrum(self, "rfft", dim, length)
  self: _complex_signal(grad / _bin_counts(_real(grad), dim, length), dim, length)

- name: _complex_signal(Tensor self, int dim, int length) -> Tensor
  kind: composite
  node: FftC2RBackward0
  require:
    - that: self.size(dim) == length // 2 + 1
      else: the spectrum does not fit the length
  forward: _spectrum(self, "irfft", dim, length)
  self: _complex_half_spectrum(grad, dim) * _bin_counts(grad, dim, length)

# From [batch, frame, sample].
- name: _overlap_add(Tensor frames, int hop) -> Tensor
  kind: composite
  let:
    places: unsqueeze(arange(frames.size(1)) * hop, 1) + arange(frames.size(2))
  forward: >
    index_add_(zeros([frames.size(0), hop * (frames.size(1) - 1) + frames.size(2)], dtype=frames.dtype), 1,
    flatten(places), flatten(frames, 1))

# Complex linear algebra. Where a problem has one answer, it is solved as the real one of twice its size.

- name: _as_real_matrix(Tensor self) -> Tensor
  kind: composite
  let: *parts
  forward: >
    reshape(stack([stack([a, -b], -1), stack([b, a], -1)], -3), self.shape[:-2] + [2 * self.size(-2), 2 *
    self.size(-1)])

- name: _as_real_columns(Tensor self) -> Tensor
  kind: composite
  let: *parts
  forward: flatten(stack([a, b], -2), -3, -2)

- name: _from_real_columns(Tensor self) -> Tensor
  kind: composite
  forward: _of(_slice(self, -2, 0, self.size(-2), 2), _slice(self, -2, 1, self.size(-2), 2))

# The Hermitian matrix with this lower triangle.
- name: _hermitian(Tensor self) -> Tensor
  kind: composite
  let:
    below: tril(self, -1)
  forward: _on_diagonal(_real(diagonal(self, 0, -2, -1)), below + _adjoint(below))

- name: _complex__from_lower(Tensor self) -> Tensor
  kind: composite
  surrogate: true
  forward: _hermitian(self)
  self: grad

- name: _complex__solve(Tensor self, Tensor right) -> (Tensor, Tensor)
  kind: composite
  let:
    found: _solve(_as_real_matrix(self), _as_real_columns(right))
  forward:
    - _from_real_columns(found[0])
    - (found[1] + 1) // 2

- name: _complex__solve_triangular(Tensor self, Tensor right, bool upper, bool unit) -> Tensor
  kind: composite
  let:
    pivots: unsqueeze(diagonal(self, 0, -2, -1), -1)
    rest: triu(self, 1) if upper else tril(self, -1)
    matrix: _as_real_matrix(rest if unit else rest / pivots)
  forward: >
    _from_real_columns(_solve_triangular(matrix, _as_real_columns(right if unit else right / pivots), upper, True))

- name: _complex__cholesky(Tensor self) -> (Tensor, Tensor)
  kind: composite
  let:
    found: _cholesky(_as_real_matrix(self))
  forward:
    - _from_real_columns(_slice(found[0], -1, 0, found[0].size(-1), 2))
    - (found[1] + 1) // 2

- name: _complex__cholesky_solve(Tensor lower, Tensor right) -> Tensor
  kind: composite
  surrogate: true
  let: *cholesky_solution_parts
  forward: *cholesky_solution
  lower: *cholesky_solution_gradient
  right: back

- name: _complex__qr(Tensor self, bool complete) -> (Tensor, Tensor)
  kind: composite
  node: LinalgQrBackward0
  let:
    side: self.size(-2) if complete else minimum(self.size(-2), self.size(-1))
    found: _library(self, "qr", 0, 0, _resized(self.shape, -1, side), _resized(self.shape, -2, side), [0])
    factor: _square_factor(result1)
    inner: _hermitian(factor @ _adjoint(grads[1]) - _adjoint(grads[0]) @ result0)
  forward:
    - found[0]
    - found[1]
  self: _adjoint(_solve_triangular(factor, _adjoint(grads[0] + result0 @ inner), True, False))

# `turn` is the loss's slope in the phase of each vector, which the factorisation leaves open.
- name: _phase_free(Tensor self, Tensor turn) -> Tensor
  accepts: floating
  require:
    - that: not abs(turn) > 0.01
      else: the loss depends on the phase of a complex eigenvector or singular vector, so it has no gradient
  forward: self
  turn: non_differentiable
  domain: {turn: [-0.005, 0.005]}

- name: _failures(Tensor values) -> Tensor
  kind: composite
  forward: _as(_any(isnan(values), [-1]), int32)

- name: _complex__eigh(Tensor self, bool vectors) -> (Tensor, Tensor, Tensor)
  kind: composite
  node: LinalgEighBackward0
  let:
    found: _library(self, "eigh", 0, 1, self.shape[:-1], self.shape, [0])
    turn: _adjoint(result1) @ grads[1]
    slopes: _phase_free(grads[0], _imaginary(diagonal(turn, 0, -2, -1)))
  forward:
    - found[0]
    - found[1]
    - _failures(found[0])
  self: >
    result1 * unsqueeze(grads[0], -2) @ _adjoint(result1) if grads[1] is None else result1 @ _on_diagonal(slopes, (turn
    - _adjoint(turn)) / (2 * _gaps(result0))) @ _adjoint(result1)

- name: _complex__svd(Tensor self, bool full, bool vectors) -> (Tensor, Tensor, Tensor, Tensor)
  kind: composite
  node: LinalgSvdBackward0
  let:
    side: minimum(self.size(-2), self.size(-1))
    found: >
      _library(self, "svd", 1 if full else 0, 2, _resized(self.shape, -1, self.size(-2) if full else side),
      self.shape[:-2] + [side], _resized(self.shape, -2, self.size(-1) if full else side))
    u: narrow(result0, -1, 0, side)
    vh: narrow(result2, -2, 0, side)
    u_grad: narrow(grads[0], -1, 0, side)
    v_grad: _adjoint(narrow(grads[2], -2, 0, side))
    row: unsqueeze(result1, -2)
    u_turn: _adjoint(u) @ u_grad
    v_turn: vh @ v_grad
    turns: ((u_turn - _adjoint(u_turn)) * row + row.mT * (v_turn - _adjoint(v_turn))) / _gaps(result1 * result1)
    phase: _imaginary(diagonal(u_turn, 0, -2, -1))
    slopes: _of(_phase_free(grads[1], phase + _imaginary(diagonal(v_turn, 0, -2, -1))), phase / result1)
    inside: u @ _on_diagonal(slopes, turns) @ vh
  forward:
    - found[0]
    - found[1]
    - found[2]
    - _failures(found[1])
  self: >
    u * unsqueeze(grads[1], -2) @ vh if grads[0] is None and grads[2] is None else inside + (u_grad - u @ u_turn) / row
    @ vh if self.size(-2) > side else inside + u @ _adjoint((v_grad - _adjoint(vh) @ v_turn) / row) if self.size(-1) >
    side else inside

- name: _complex__pseudo_inverse(Tensor self, Tensor atol, Tensor? rtol, float usual) -> (Tensor, Tensor, Tensor)
  kind: composite
  node: LinalgPinvBackward0
  let: *pseudo_inverse_parts
  forward: *pseudo_inverse
  self: *pseudo_inverse_gradient
  atol: non_differentiable
  rtol: non_differentiable

- name: _complex__lu_factor(Tensor self) -> (Tensor, Tensor, Tensor)
  kind: composite
  node: LinalgLuFactorExBackward0
  let: *lu_parts
  forward: *lu_factors
  self: *lu_gradient

- name: _complex__underived(Tensor self, Tensor source) -> Tensor
  kind: composite
  node: NotImplemented
  forward: clone(self)
  self: grad
  source: _unknown_gradient(grad)

# Of real matrices too. Each vector has a length of 1, so the part of its gradient that would stretch it is dropped.
- name: _complex_eig(Tensor self, bool vectors) -> (Tensor, Tensor, Tensor)
  kind: composite
  node: LinalgEigBackward0
  let:
    found: _lapack(_widened_if_small(self), "eig") if vectors else _lapack(_widened_if_small(self), "eigvals")
    dtype: promote_types(self.dtype, complex64)
    back: _adjoint(result1)
    turn: back @ grads[1]
    along: diagonal(turn, 0, -2, -1)
    slopes: _of(_phase_free(_real(grads[0]), _imaginary(along)), _imaginary(grads[0]))
    across: (turn - back @ result1 * unsqueeze(_real(along), -2)) / _conjugate(_gaps(result0))
    whole: _solve(back, unsqueeze(grads[0], -1) * back if grads[1] is None else _on_diagonal(slopes, across) @ back)[0]
  forward:
    - _as(found[1], dtype)
    - _as(found[0], dtype)
    - found[2]
  self: whole if _is_complex(self) else _real(whole)

# Only its `info` is read.
- name: _complex__lu(Tensor self) -> (Tensor, Tensor, Tensor)
  kind: composite
  forward:
    - self
    - self
    - _solve(self, narrow(self, -1, 0, minimum(self.size(-1), 1)))[1]

- name: _complex__log_determinant(Tensor self) -> (Tensor, Tensor)
  kind: composite
  node: LinalgSlogdetBackward0
  let:
    found: _library(self, "slogdet", 0, 2, self.shape[:-2], self.shape[:-2], [0])
    slope: _of(grads[1], _imaginary(_conjugate(result0) * grads[0]))
  forward:
    - found[0]
    - found[1]
  self: _solve(_adjoint(self), _identity_like(self))[0] * reshape(slope, self.shape[:-2] + [1, 1])

- name: _complex__real_log_determinant(Tensor self) -> Tensor
  kind: composite
  let:
    parts: _log_determinant(self)
  forward: _of(parts[1], _angle(parts[0]))

- name: _complex__determinant(Tensor self) -> Tensor
  kind: composite
  node: LinalgDetBackward0
  let:
    polar: _log_determinant(self)
    parts: _svd(self, False, True)
    others: >
      _products_of_others(parts[1], -1) * unsqueeze(grad * _conjugate(detach(_determinant(parts[0] @ parts[2]))), -1)
  forward: polar[0] * exp(polar[1])
  self: >
    parts[0] * unsqueeze(others, -2) @ parts[2] if not _is_meta(self) and _only_element(_any(_all_samples(result == 0))) else
    _solve(_adjoint(self), _identity_like(self))[0] * view(grad * _conjugate(result), result.shape + [1, 1])

# Queries: ops whose result is not a tensor. One that a gradient asks of an input is answered in the forward pass, and
# the Node saves the answer, not the input.

- {name: "is_floating_point(Tensor self) -> bool", kind: kernel, doc: Whether the dtype is a floating point one.}
- {name: "_is_complex(Tensor self) -> bool", kind: kernel}
- {name: "_is_inexact(Tensor self) -> bool", kind: kernel}
- {name: "_is_narrow(Tensor self) -> bool", kind: kernel}
- {name: "result_type(Tensor tensor, Tensor other) -> ScalarType", kind: kernel, doc: The dtype that two operands promote to.}
- {name: "promote_types(ScalarType type1, ScalarType type2) -> ScalarType", kind: kernel, doc: The smallest dtype that holds both.}
- {name: "_shape(Tensor? self) -> int[]", kind: kernel}
- {name: "_ndim(Tensor? self) -> int", kind: kernel}
- {name: "_dtype(Tensor? self) -> ScalarType", kind: kernel}
- {name: "_window(Tensor self) -> int[]", kind: kernel}
- {name: "_is_cuda(Tensor self) -> bool", kind: kernel}
- {name: "_is_meta(Tensor self) -> bool", kind: kernel}
- {name: "_device_number(Tensor self) -> int", kind: kernel}
- {name: "_is_number(Tensor self) -> bool", kind: kernel}
- {name: "_requires_grad(Tensor self) -> bool", kind: kernel}
- {name: "_is_contiguous(Tensor self) -> bool", kind: kernel}
- {name: "_is_column_major(Tensor self) -> bool", kind: kernel}
- {name: "_can_view(Tensor self, int[] size) -> bool", kind: kernel}
- {name: "_only_element(Tensor self) -> bool", kind: kernel}
- {name: "_common_shape(Tensor[] tensors) -> int[]", kind: kernel}
- {name: "_sizes_along(Tensor[] tensors, int dim) -> int[]", kind: kernel}
- {name: "_length(int[] items) -> int", kind: kernel}
- {name: "_item(int[] items, int index) -> int", kind: kernel}
- {name: "_product(int[] items) -> int", kind: kernel}
- {name: "_sublist(int[] items, int start, int? stop) -> int[]", kind: kernel}
- {name: "_join(int[] left, int[] right) -> int[]", kind: kernel}
- {name: "_wrap_dim(int dim, int ndim) -> int", kind: kernel}
- {name: "_infer_sizes(int[] sizes, int count) -> int[]", kind: kernel}
- {name: "_broadcast_sizes(int[] left, int[] right) -> int[]", kind: kernel}
- {name: "_broadcast_dims(int[] size, int[] target) -> int[]", kind: kernel}
- {name: "_kept_sizes(int[] size, int[]? dim) -> int[]", kind: kernel}
- {name: "_reduced_count(int[] size, int[]? dim) -> int", kind: kernel}
- {name: "_inverse_permutation(int[] dims) -> int[]", kind: kernel}
- {name: "_piece_sizes(int total, int size, int pieces_if_empty) -> int[]", kind: kernel}
- {name: "_is_recording() -> bool", kind: kernel}
- {name: "_is_deferring() -> bool", kind: kernel}
- {name: "_is_differentiated(Tensor self) -> bool", kind: kernel}
- name: _convolved_sizes(int[] size, int[] weight, int[] stride, int[] padding, int[] dilation, int groups) -> int[]
  kind: kernel
