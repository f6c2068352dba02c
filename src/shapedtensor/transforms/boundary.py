"""What happens to values as they enter and leave one of our transforms."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from ..core import devices, guards, host, meta, placement
from ..core.base import TensorBase, box, is_tensor, wrap
from ..core.errors import DeviceError
from .flat import map_arguments, rebuilt

T = TypeVar("T")


def map_plain(function: Callable[[Any], Any], tree: Any) -> Any:
    # Other nodes, such as an optax state or an Equinox layer, need their raw arrays.
    if type(tree) in (tuple, list):
        return type(tree)(map_plain(function, item) for item in tree)
    if type(tree) is dict:
        return {key: map_plain(function, item) for key, item in tree.items()}
    return function(tree)


def is_numeric_array(value: Any) -> bool:
    return isinstance(value, jax.Array) and not jax.numpy.issubdtype(value.dtype, jax.dtypes.extended)


def is_host_value(value: Any) -> bool:
    return isinstance(value, bool | int | float | complex | np.ndarray | np.number)


def entering(tree: T) -> T:
    """Raw arrays as tensors. What was a Python number keeps its weak type, and so promotes as one."""

    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            value = host.send(value)
        return box(value) if is_numeric_array(value) else value

    return map_plain(convert, tree)


def leaving(tree: T) -> T:
    """Arrays and numbers as tensors, none of them weakly typed."""

    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return box(host.send(host.from_numpy(value)))
        if isinstance(value, bool | int | float | complex):
            return box(host.send(host.from_numbers([value], None).reshape(())))
        if type(value) is TensorBase.ordinary and getattr(value._leaf, "weak_type", False):
            return wrap(value._leaf)
        return wrap(value) if is_numeric_array(value) else value

    return map_plain(convert, tree)


def without_strides(tree: T) -> T:
    """Strided tensors as ordinary ones. JAX would map over a flat buffer, or find its layout changed by a loop."""

    def convert(node: Any) -> Any:
        return box(node.array)._with_frozen(node._frozen) if isinstance(node, TensorBase.strided) else node

    if not any(isinstance(node, TensorBase.strided) for node in jax.tree.leaves(tree, is_tensor)):
        return tree
    return jax.tree.map(convert, tree, is_leaf=is_tensor)


@functools.lru_cache(maxsize=256)
def _any_is(kinds: frozenset[type]) -> tuple[bool, bool]:
    """Whether any of these classes of leaf is NumPy's, and whether any is meta."""
    return (
        any(issubclass(kind, np.ndarray | np.generic) for kind in kinds),
        any(issubclass(kind, jax.ShapeDtypeStruct) for kind in kinds),
    )


def _from_host(tree: T) -> T:
    """NumPy leaves checked and copied. JAX would wrap a wide integer, and might share the memory."""
    return jax.tree.map(lambda leaf: host.from_numpy(leaf) if isinstance(leaf, np.ndarray) else _number(leaf), tree)


def _number(leaf: Any) -> Any:
    return host.from_numpy(np.asarray(leaf))[()] if isinstance(leaf, np.number) else leaf


def carrying_faults(
    function: Callable[..., T], *, keep_strides: bool = False
) -> Callable[..., tuple[T, jax.Array | None]]:
    """`function` on tensors, which also returns the status of its guards, or `None` if it has none."""

    def carrier(*args: Any, **kwargs: Any) -> tuple[T, jax.Array | None]:
        __tracebackhide__ = True
        with guards.collecting() as collector:
            result = meta.as_arrays(function(*entering(args), **entering(kwargs)))
            result = leaving(result if keep_strides else without_strides(result))
        return result, collector.status

    return carrier


def run(
    function: Callable[..., tuple[T, jax.Array | None]],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    *,
    on_meta: Callable[..., T] | None = None,
    one_device: bool = True,
) -> T:
    """Call a transformed carrier on the device of its arguments, and pass its status on.

    If it is given a meta tensor, or closes over one, only shapes are computed: by `on_meta`, if there is one.
    """
    __tracebackhide__ = True
    leaves = jax.tree.leaves((args, kwargs))
    has_numpy, has_meta = _any_is(frozenset(map(type, leaves)))
    if has_numpy:
        args, kwargs = _from_host((args, kwargs))
    if not has_meta:
        try:
            if devices.several():
                return _run_placed(function, (args, kwargs), leaves, one_device)
            result, status = function(*args, **kwargs)
            return result if status is None else guards.deliver(result, status)
        except Exception as error:
            if (reason := devices.refused_allocation(error)) is not None:
                raise devices.OutOfMemoryError(reason) from None
            if not meta.caused(error):
                raise
    if on_meta is not None:
        return on_meta(*args, **kwargs)
    return meta.run(lambda args, kwargs: function(*args, **kwargs)[0], args, kwargs)


def _run_placed(function: Callable[..., Any], arguments: Any, leaves: list[Any], one_device: bool) -> Any:
    __tracebackhide__ = True
    home = None
    with contextlib.nullcontext() if one_device else contextlib.suppress(DeviceError):
        arguments, home = placement.gathered(arguments, leaves, lambda pair: map_arguments(rebuilt, *pair))
    args, kwargs = arguments

    def call() -> Any:
        __tracebackhide__ = True
        return guards.deliver(*function(*args, **kwargs))

    return placement.run_at(home, call)
