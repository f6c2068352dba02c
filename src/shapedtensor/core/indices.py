"""Reading and writing elements by position, where JAX would clamp, round or not differentiate."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from . import dtypes
from .guards import guard
from .promotion import widened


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


def copy_elements(function: Callable[..., jax.Array], array: jax.Array, *indices: Any) -> jax.Array:
    """`function(array, *indices)`, which repeats elements, with the sums in its gradient done in float32."""
    if widened(array.dtype) == array.dtype:
        return function(array, *indices)
    copy = jax.custom_jvp(functools.partial(function))

    @copy.defjvp
    def _(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
        return copy(*primals), function(tangents[0].astype(np.float32), *primals[1:]).astype(array.dtype)

    return copy(array, *indices)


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
