"""A sorting network, whose steps are element-wise. XLA's CPU sort calls a function for each comparison."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..core.passes import is_large
from .orders import Reordered, as_array, in_order

# The steps are vectorised across the lines, and their number grows with the square of the length's logarithm.
_FEWEST_LINES = 4
_LONGEST_LINE = 2**16


def is_slow(*avals: Any, dimension: int, num_keys: int, **_: Any) -> bool:
    keys, length = avals[0], avals[0].shape[dimension]
    usual = num_keys == 1 and len(avals) == 2 and jnp.issubdtype(keys.dtype, jnp.integer) and is_large(keys)
    return usual and 1 < length <= min(_LONGEST_LINE, keys.size // _FEWEST_LINES)


def _bitonic_order(keys: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The sorted columns of `keys`, and where each element was. Ties keep their order."""
    rows = lax.iota(np.int32, len(keys))
    # Each merge begins by comparing mirror images, so all comparisons ascend, and missing partners can be skipped.
    merges = range((len(keys) - 1).bit_length())
    flips = [flip for top in merges for flip in (2 ** (top + 1) - 1, *(2**bit for bit in reversed(range(top))))]

    def exchange(own: tuple[jax.Array, jax.Array], flip: jax.Array) -> tuple[Any, None]:
        partners = jnp.where(rows ^ flip < len(keys), rows ^ flip, rows)
        other = [part.at[partners].get(mode="promise_in_bounds", wrap_negative_indices=False) for part in own]
        goes_first = (own[0] < other[0]) | ((own[0] == other[0]) & (own[1] < other[1]))
        stays = goes_first == (rows < partners)[:, None]
        return tuple(jnp.where(stays, *pair) for pair in zip(own, other, strict=True)), None

    return lax.scan(exchange, (keys, lax.broadcasted_iota(np.int32, keys.shape, 0)), jnp.array(flips, np.int32))[0]


def sort(keys: jax.Array, values: jax.Array, *, dimension: int, **_: Any) -> list[jax.Array]:
    order = (dimension, *(axis for axis in range(keys.ndim) if axis != dimension))
    lines = in_order(keys, order)
    parts = _bitonic_order(lines.reshape(len(lines), -1))
    sorted_keys, places = (as_array(Reordered(part.reshape(lines.shape), order)) for part in parts)
    return [sorted_keys, jnp.take_along_axis(values, places, dimension, mode="promise_in_bounds")]
