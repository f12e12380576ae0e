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
  roles: {mask: bool, value: cast}
  require:
    - {that: value.ndim == 0, else: "only a number or a 0-dimensional tensor can be the value"}
  forward: value if mask else self
  samples:
    - {self: [3, 4], mask: [3, 4], value: []}
    - {self: [3, 4], mask: [4], value: []}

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
  forward: self.shape == other.shape and _only_element(_all(self == other))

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
  api: functional
  accepts: floating
  forward: minimum(self, 0) - log1p(exp(-abs(self)))
  self: grad * sigmoid(-self)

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
  cuda: ["amax(self, dim, keepdim)", "_first_at(self, amax(self, dim, keepdim), dim, keepdim)"]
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
  cuda: ["amin(self, dim, keepdim)", "_first_at(self, amin(self, dim, keepdim), dim, keepdim)"]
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
  forward: self if len(size) == 0 else where(_positions(size, dim) == reshape(index, kept), reshape(self, kept), 0)

# Where along `dim` the first NaN is, or else the first element that equals `best`.
- name: _first_at(Tensor self, Tensor best, int dim, bool keepdim) -> Tensor
  kind: composite
  let:
    found: self != self or self == reshape(best, _kept_sizes(self.shape, dim))
  forward: amin(where(found, _positions(self.shape, dim), _product(self.shape)), dim, keepdim)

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

- name: logsumexp(Tensor self, int[] dim, bool keepdim=False) -> Tensor
  doc: The logarithm of the sum of exponentials along `dim`, without overflow.
  kind: composite
  let:
    real: self if is_floating_point(self) else self * 1.0
    largest: amax(real, dim, True) if self.numel() > 0 else sum(real, dim, True)
    shift: where(isinf(largest), 0, largest)
    total: log(sum(exp(real - shift), dim, keepdim))
    kept: _kept_sizes(self.shape, dim)
  forward: total + reshape(shift, total.shape)
  self: reshape(grad, kept) * exp(self - reshape(result, kept))

- name: var(Tensor self, int[]? dim=None, *, Scalar? correction=None, bool keepdim=False) -> Tensor
  doc: The variance, with Bessel's correction unless another is given.
  kind: composite
  let:
    rough: self - mean(self, dim, True)
    deviation: rough - mean(rough, dim, True) # removes the first mean's rounding, so constant data has no variance
    freedom: maximum(_reduced_count(self.shape, dim) - (1 if correction is None else correction), 0)
  forward: sum(deviation * deviation, dim, keepdim) / freedom
  self: reshape(grad, _kept_sizes(self.shape, dim)) * deviation * (2 / freedom)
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
  forward: _deviation(var(self, dim, correction=correction, keepdim=keepdim))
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
  forward: self if len(dims) == 0 else summed if summed.ndim == len(size) else view(summed, size)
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
    centred: self - mean(self)
    scale: rsqrt(mean(centred * centred) + eps)
    normal: centred * scale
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
    - that: weight is None or (weight.shape == normalized_shape and weight.dtype == self.dtype)
      else: the weight must have normalized_shape and the input's dtype
    - that: bias is None or (bias.shape == normalized_shape and bias.dtype == self.dtype)
      else: the bias must have normalized_shape and the input's dtype
  let:
    rows: flatten(self, -len(normalized_shape))
    flat: _layer_norm(rows, None if weight is None else flatten(weight), None if bias is None else flatten(bias), eps)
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
  require: &target_is_a_class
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

- name: _nll_loss(Tensor self, Tensor target, Tensor? weight, int dim, int ignore_index) -> (Tensor, Tensor)
  kind: rowwise
  along: dim
  accepts: floating
  roles: *class_roles
  require: *target_is_a_class
  let:
    chosen: column == target and target != ignore_index
    class_weight: 1 if weight is None else weight
  forward:
    - sum(-class_weight * self if chosen else 0)
    - sum(class_weight if chosen else 0)
  weight: non_differentiable
  samples:
    - {self: [4, 3], target: [4, 1], weight: [3], dim: 1, ignore_index: 1}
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
    else sum(rows[0]) / sum(rows[1]) if reduction == "mean"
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
    weights: None if weight is None else _class_weights(weight, self.shape)
    rows: _nll_loss(self, _class_indices(target, self.shape), weights, 1 if self.ndim > 1 else 0, ignore_index)
  forward: sum(rows[0]) / sum(rows[1]) if reduction == "mean" else _reduce_loss(rows[0], reduction)
  samples:
    - {self: [5, 3], target: {indices: [5]}, weight: {constant: [3]}, ignore_index: 1}
    - {self: [2, 3, 4], target: {indices: [2, 4]}, reduction: none}
  domain: *classes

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
    _add_product(self if beta == 1 else zeros_like(self) if beta == 0 else self * beta,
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
  forward: sum(self * tensor, dtype=self.dtype)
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
    else view(mv(rows, other), self.shape[:-1]) if other.ndim == 1
    else view(mm(rows, other), self.shape[:-1] + other.shape[1:]) if other.ndim == 2
    else view(bmm(lefts, rights), batch + self.shape[-2:-1] + other.shape[-1:])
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
    else view(addmm(bias, rows, t(weight)), self.shape[:-1] + weight.shape[:1]) if weight.ndim == 2 and bias.ndim == 1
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
  cuda: kernel
  node: AsStridedBackwardBackward0
  self: _restride(grad, target, source, base, hole)
  samples:
    - {self: [2, 3], source: [1, 2, 3, 1, 1], target: [0, 6, 1], base: [0, 6, 1], hole: [2, 1, 1]}

# What an in-place change to a view does to its base. The core records it; the change itself has already been made.
- name: _overwrite(Tensor self, Tensor source, int[] size, int[] stride, int storage_offset) -> Tensor
  kind: composite
  node: CopySlices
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

- name: contiguous(Tensor self) -> Tensor
  doc: The input if its elements lie in row-major order, and otherwise a copy whose elements do.
  kind: composite
  api: method
  forward: self if _is_contiguous(self) else _pack(self)

- name: _to_copy(Tensor self, ScalarType dtype, bool? on_cuda=None) -> Tensor
  kind: kernel
  cuda: kernel
  self: grad
  samples:
    - {self: [3, 5], dtype: float64}

- name: _as(Tensor self, ScalarType dtype) -> Tensor
  kind: composite
  forward: self if self.dtype == dtype and not _is_number(self) else _to_copy(self, dtype)

- name: type_as(Tensor self, Tensor other) -> Tensor
  doc: The input, in the dtype and on the device of `other`.
  kind: composite
  api: method
  forward: _as(self, other.dtype) if _is_cuda(self) == _is_cuda(other) else _to_copy(self, other.dtype, _is_cuda(other))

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
  cuda: kernel
  self: grad if accumulate else _index_put_(clone(grad), indices, zeros([], dtype=grad.dtype), False)
  values: _index(grad, indices)
  indices: non_differentiable
  # Of several values for one place, each gets the gradient, as in PyTorch, but only the last gives its tangent.
  result: _index_put_(clone(self_t), indices, values_t, accumulate)
  samples:
    - {self: [3, 4], indices: [{indices: [5]}], values: [4], accumulate: true}
    - {self: [3, 4], indices: [{indices: [1]}], values: [1, 4], accumulate: false}
  domain: *small_indices

- name: nonzero(Tensor self) -> Tensor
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

# Queries: ops whose result is not a tensor. One that a gradient asks of an input is answered in the forward pass, and
# the Node saves the answer, not the input.

- {name: "is_floating_point(Tensor self) -> bool", kind: kernel, doc: Whether the dtype is a floating point one.}
- {name: "result_type(Tensor tensor, Tensor other) -> ScalarType", kind: kernel, doc: The dtype that two operands promote to.}
- {name: "promote_types(ScalarType type1, ScalarType type2) -> ScalarType", kind: kernel, doc: The smallest dtype that holds both.}
- {name: "_shape(Tensor? self) -> int[]", kind: kernel}
- {name: "_ndim(Tensor? self) -> int", kind: kernel}
- {name: "_dtype(Tensor? self) -> ScalarType", kind: kernel}
- {name: "_window(Tensor self) -> int[]", kind: kernel}
- {name: "_is_cuda(Tensor self) -> bool", kind: kernel}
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
