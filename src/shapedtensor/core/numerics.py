"""Arithmetic that gives PyTorch's values whatever XLA rewrites around it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero

from . import dtypes
from .base import is_symbolic
from .errors import X64_HINT
from .guards import guard
from .promotion import widened

INT32_OVERFLOW = f"the result does not fit in int32. {X64_HINT}"


def overflow_checked(function: Callable[..., jax.Array], *arrays: jax.Array) -> jax.Array:
    """`function(*arrays)`, guarded against int32 wrapping around where PyTorch has 64 bits.

    A wrapped result is off by a multiple of 2**32, so even a float32 estimate of it tells.
    """
    result = function(*arrays)
    if dtypes.stands_in_for_int64(result.dtype):
        estimate = function(*(array.astype(np.float32) for array in arrays))
        wrapped = ~(jnp.abs(estimate - result.astype(np.float32)) < 2.0**31)
        guard(wrapped, OverflowError, INT32_OVERFLOW)
    return result


def with_tangents(
    function: Callable[..., jax.Array], *rules: Callable[..., jax.Array] | None
) -> Callable[..., jax.Array]:
    """An element-wise `function` with a derivative `rule(tangent, result, *arrays)`, or `None`, for each argument.

    The rule of a constant argument is not run. With `defjvps` it would be, and 0 times an infinite slope is NaN.
    """
    differentiable = jax.custom_jvp(functools.partial(function))

    def jvp(arrays: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
        result = differentiable(*arrays)
        pairs = zip(rules, tangents, strict=True)
        terms = [rule(t, result, *arrays) for rule, t in pairs if rule and not isinstance(t, SymbolicZero)]
        if terms and jax.typeof(terms[0]) == jax.typeof(result):
            return result, sum(terms[1:], terms[0])
        return result, sum(terms, jnp.zeros_like(result))

    differentiable.defjvp(jvp, symbolic_zeros=True)
    return differentiable


@jax.custom_jvp
def sealed(array: jax.Array) -> jax.Array:
    """The same values, rounded as they stand: the compiler cannot merge the step before with the step after.

    It multiplies by a 1 that is read at run time. A barrier or a `where` on `array` would cost a pass over memory.
    """
    if not dtypes.is_floating(array.dtype):
        return array
    # XLA would write a lone or uniform constant into the loop, where LLVM would drop the product.
    return array * lax.optimization_barrier(np.array([1, 0], array.dtype))[0]


sealed.defjvps(lambda tangent, *_: tangent)


def _nowhere(shape: tuple[int, ...]) -> jax.Array:
    """A false mask that XLA's simplifier takes for neither a constant nor a broadcast."""
    lines = [[size if at == axis else 1 for at in range(len(shape))] for axis, size in enumerate(shape)]
    masks = [lax.broadcasted_iota(np.int32, line, axis) | 1 == 0 for axis, line in enumerate(lines) if line[axis] != 1]
    return functools.reduce(jnp.logical_or, masks) if masks else lax.optimization_barrier(jnp.asarray(False))


def _divide(dividend: jax.Array, divisor: jax.Array) -> jax.Array:
    if dtypes.is_complex(dividend.dtype):
        return dividend / divisor
    nowhere = _nowhere(jnp.broadcast_shapes(jnp.shape(dividend), jnp.shape(divisor)))
    # Depending on the dividend keeps the divisor from being a broadcast when only the dividend is vmapped.
    return sealed(dividend) / jnp.where(nowhere | jnp.isnan(dividend), jnp.nan, divisor)


# True division. XLA would multiply by the rounded reciprocal of a divisor that is constant, broadcast or a
# square root, and would turn `a / b / c` into `a / (b * c)`, which can overflow.
divide: Callable[..., jax.Array] = with_tangents(
    _divide,
    lambda tangent, result, _, divisor: tangent / divisor,
    lambda tangent, result, _, divisor: -tangent * divide(result, divisor),
)


@jax.custom_jvp
def below_peak(array: jax.Array, peak: jax.Array) -> jax.Array:
    """`array - peak`, where `peak` is a maximum of `array` that gets no gradient.

    If `array` is a product, a fused multiply-add would see it unrounded, and far from its own maximum.
    """
    return jnp.minimum(array, peak) - peak


below_peak.defjvps(lambda tangent, *_: tangent, None)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _float_extreme(array: jax.Array, axes: tuple[int, ...] | None, largest: bool) -> jax.Array:
    result = (jnp.max if largest else jnp.min)(array, axes, keepdims=True)
    # A sum of squares is NaN only where there is one, and XLA finds it in one fast pass.
    return jnp.where(jnp.isnan((array * array).sum(axes, keepdims=True)), jnp.nan, result)


@_float_extreme.defjvp
def _(axes: tuple[int, ...] | None, largest: bool, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    result = _float_extreme(primals[0], axes, largest)
    ties = ((primals[0] == result) | jnp.isnan(primals[0])).astype(widened(result.dtype))
    shared = (ties * tangents[0]).sum(axes, keepdims=True) / ties.sum(axes, keepdims=True)
    return result, shared.astype(result.dtype)


def extreme(array: jax.Array, axes: tuple[int, ...] | None, *, largest: bool, keepdims: bool = False) -> jax.Array:
    """The maximum or minimum, or NaN if there is one. On the CPU, XLA's skips NaN in large arrays."""
    if not dtypes.is_floating(array.dtype):
        return (jnp.max if largest else jnp.min)(array, axes, keepdims=keepdims)
    result = _float_extreme(array, axes, largest)
    return result if keepdims else result.squeeze(axes)


def scatter_product(array: jax.Array, index: Any, factors: jax.Array) -> jax.Array:
    """`array.at[index].multiply(factors)`, which JAX cannot differentiate if an index may repeat."""
    if not dtypes.is_inexact(array.dtype):
        return array.at[index].multiply(factors)

    def totals(terms: jax.Array) -> jax.Array:
        return jnp.zeros_like(array).at[index].add(terms.astype(array.dtype))

    zero = factors == 0
    fixed = lax.stop_gradient(jnp.where(zero, 1, factors))
    ordinary = ~zero & jnp.isfinite(factors)
    # Exactly 1, with the relative derivatives of the product.
    ones = jnp.exp(totals(jnp.log(jnp.where(ordinary, factors, 1) / jnp.where(ordinary, fixed, 1))))
    zeros = totals(zero)
    lone_zero = jnp.where(zeros == 1, totals(jnp.where(zero, factors, 0)), zeros == 0)
    return array * jnp.ones_like(array).at[index].multiply(fixed) * ones * lone_zero


def precision() -> lax.Precision | None:
    """Full precision for products, unless the user has set JAX's own switch."""
    return None if jax.default_matmul_precision.value else lax.Precision.HIGHEST


def matmul(left: jax.Array, right: jax.Array) -> jax.Array:
    """A product at full precision. A half-precision result is left in float32."""
    if left.ndim > 2 and right.ndim == 2:
        # One large product is faster than a batch of small ones, above all in the gradient.
        product = matmul(lax.collapse(left, 0, left.ndim - 1), right)
        return product.reshape(*left.shape[:-1], right.shape[-1])
    return jnp.matmul(left, right, precision=precision(), preferred_element_type=widened(left.dtype))


def convolution(
    images: jax.Array, filters: jax.Array, strides: Any, padding: Any, gaps: Any, spacing: Any, **options: Any
) -> jax.Array:
    """`lax.conv_general_dilated`, with padding written out where JAX or XLA would get it wrong.

    JAX takes no symbolic padding. XLA's CPU kernel gives wrong numbers if the padding at the start is negative, as it
    is in the gradient if it is wider than the kernel, and can end the process if it is just as wide.
    """
    numbers = lax.conv_dimension_numbers(images.shape, filters.shape, options.get("dimension_numbers"))
    widths, padding, gaps = [(0, 0, 0)] * images.ndim, list(padding), list(gaps)
    for at, (axis, (before, after)) in enumerate(zip(numbers.lhs_spec[2:], padding, strict=True)):
        reach = (filters.shape[numbers.rhs_spec[2 + at]] - 1) * spacing[at]
        unknown = any(map(is_symbolic, (before, after, reach)))
        if unknown or before < 0 or before > reach or (0 < before == reach and gaps[at] == 1):
            widths[axis], padding[at], gaps[at] = (before, after, gaps[at] - 1), (0, 0), 1
    if any(width != (0, 0, 0) for width in widths):
        images = lax.pad(images, np.zeros((), images.dtype), widths)
    return lax.conv_general_dilated(images, filters, strides, padding, gaps, spacing, **options)


def copy_elements(function: Callable[..., jax.Array], array: jax.Array, *indices: Any) -> jax.Array:
    """`function(array, *indices)`, which repeats elements, with the sums in its gradient done in float32."""
    if widened(array.dtype) == array.dtype:
        return function(array, *indices)
    copy = jax.custom_jvp(functools.partial(function))

    @copy.defjvp
    def _(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
        return copy(*primals), function(tangents[0].astype(np.float32), *primals[1:]).astype(array.dtype)

    return copy(array, *indices)


def safe_indices(indices: jax.Array, size: int, what: str, *, negative: bool = False) -> jax.Array:
    """Indices clipped to `range(size)`, with a guard against any that were outside it.

    `what` is a message such as `"index {value} is out of range"`. With `negative`, -1 is the last element.
    """
    if size == 0 and indices.size != 0:
        raise IndexError(what.replace(" {value}", ""))
    if indices.dtype.itemsize < 4:
        indices = indices.astype(np.int32)
    guard((indices >= size) | (indices < (-size if negative else 0)), IndexError, what, indices)
    return jnp.clip(jnp.where(indices < 0, indices + size, indices) if negative else indices, 0, size - 1)
