"""Moving arrays into and out of flat buffers: by reshapes for a dense layout, and by indices for any other."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ...core import dtypes
from ...core.errors import X64_HINT, ShapeError
from ...core.indices import copy_elements
from ...layout.layout import Layout
from ...layout.leaves import coalesced, offset_at
from ...layout.plan import dense_plan, modes_for, require_inside


def to_buffer(array: jax.Array, layout: Layout, fill: Any = 0) -> jax.Array:
    """`layout.cosize` elements: those of `array` at their offsets, and `fill` in the padding and the gaps."""
    modes = modes_for(layout, array.shape)
    if not layout.is_one_to_one():
        raise ShapeError(
            f"the layout {layout} is not one-to-one, so some elements would overwrite others. "
            "Give each leaf a stride that steps over the smaller ones."
        )
    require_inside(layout, layout.cosize)
    fill = jnp.asarray(fill, array.dtype)
    if array.size == 0:
        return jnp.full((layout.cosize,), fill)
    if plan := dense_plan(modes):
        if plan.padded != array.shape:
            array = lax.pad(array, fill, [(0, to - size, 0) for size, to in zip(array.shape, plan.padded, strict=True)])
        return array.reshape(plan.split).transpose(plan.order).ravel()
    offsets = _offsets(modes, array.shape, 0, layout.cosize)
    return jnp.full((layout.cosize,), fill).at[offsets].set(array, unique_indices=True, mode="promise_in_bounds")


def from_buffer(buffer: jax.Array, layout: Layout, shape: tuple[int, ...], offset: int = 0) -> jax.Array:
    """The array of `shape` whose element at each coordinate is `buffer[offset + layout(coordinate)]`."""
    modes = modes_for(layout, shape)
    require_inside(layout, buffer.shape[0], offset)
    if 0 in shape:
        return buffer[:0].reshape(shape)
    if plan := dense_plan(modes):
        stored = lax.slice(buffer, (offset,), (offset + layout.size,)).reshape([plan.split[at] for at in plan.order])
        padded = stored.transpose([plan.order.index(axis) for axis in range(len(plan.order))]).reshape(plan.padded)
        return lax.slice(padded, (0,) * len(shape), shape)
    return copy_elements(_gather, buffer, _offsets(modes, shape, offset, buffer.shape[0]))


def _gather(buffer: jax.Array, offsets: jax.Array) -> jax.Array:
    return jnp.asarray(buffer).at[offsets].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _offsets(modes: tuple[Layout, ...], shape: tuple[int, ...], start: int, length: int) -> jax.Array:
    """The offset of each coordinate of `shape`, in a buffer of `length` elements."""
    dtype = dtypes.default_int()
    if isinstance(length, int) and length > np.iinfo(dtype).max:
        raise OverflowError(f"the offsets in a buffer of {length} elements do not fit in {dtype}. {X64_HINT}")
    offsets = jnp.full(shape, start, dtype)
    for axis, mode in enumerate(modes):
        indices: Any = jnp.arange(shape[axis], dtype=dtype)
        along = offset_at(coalesced(mode.leaves), indices)
        offsets += jnp.expand_dims(along, [other for other in range(len(shape)) if other != axis])
    return offsets
