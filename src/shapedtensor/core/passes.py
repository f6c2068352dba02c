"""Passes over an array that only look for something."""

from typing import Any

import jax
import numpy as np
from jax import lax


def is_large(array: Any) -> bool:
    """Whether a pass over `array` costs more than a branch. Inside a mesh, a branch has to mind its types."""
    aval = jax.typeof(array) if isinstance(array, jax.Array) else array
    return isinstance(array.size, int) and array.size >= 16_384 and aval.sharding.mesh.empty


def anywhere(mask: jax.Array, axes: Any = None, keepdims: bool = False) -> jax.Array:
    """`mask.any()`. XLA's CPU kernel for a maximum of bytes is several times faster than that for booleans."""

    def plain(mask: jax.Array) -> jax.Array:
        return mask.any(axes, keepdims=keepdims)

    def as_bytes(mask: jax.Array) -> jax.Array:
        return mask.astype(np.uint8).max(axes, keepdims=keepdims) != 0

    return lax.platform_dependent(mask, cpu=as_bytes, default=plain) if is_large(mask) else plain(mask)
