"""What a kernel is given for each kind of argument whose value it must not be compiled for."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import jax
import numpy as np

from . import dtypes, host
from .base import TensorBase, is_placeholder, is_symbolic
from .context import show

if TYPE_CHECKING:
    from ..shaped_tensor import ShapedTensor

Scalar: TypeAlias = Union[bool, int, float, complex, "ShapedTensor"]
"""A number, or a 0-d tensor."""
Operand: TypeAlias = Union["ShapedTensor", bool, int, float, complex, jax.Array, np.ndarray, np.number]
"""A tensor, an array or a number."""
Exponent: TypeAlias = Operand
"""An operand that is compiled in when it is a small integer or 0.5, which have faster kernels."""
Key: TypeAlias = Union[jax.Array, "ShapedTensor"]
"""A random key from `st.key`, or any other JAX key."""


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class Constant:
    """Hands a kernel a Python number as it is."""

    value: Any


# One object for each number, since JAX compares by identity faster than through `__eq__`.
constant = functools.lru_cache(maxsize=1024, typed=True)(Constant)


def tensor(value: Any) -> Any:
    if isinstance(value, TensorBase):
        if not is_placeholder(value):
            return value.array
    elif isinstance(value, jax.Array):
        dtypes.category(value.dtype)
        return value
    elif isinstance(value, np.ndarray):
        return host.from_numpy(value)
    raise TypeError(f"must be a tensor, but it is {show(value)}. Make one with st.tensor(data).")


def operand(value: Any) -> Any:
    kind = type(value)
    if kind is float or kind is bool or kind is complex:
        return value
    if kind is int:
        # JAX would refuse a wide integer even where it is about to become a float.
        return value if -(2**31) <= value < 2**31 else constant(value)
    if isinstance(value, TensorBase | jax.Array | np.ndarray):
        return tensor(value)
    if isinstance(value, np.generic) and jax.numpy.issubdtype(value.dtype, np.number) | (kind is np.bool_):
        return operand(value.item())
    for number in (int, float):
        if isinstance(value, number):
            return operand(number(value))
    if kind is Constant or is_symbolic(value):
        return value
    raise TypeError(f"must be a tensor or a number, but it is {show(value)}. Make one with st.tensor(data).")


def scalar(value: Any) -> Any:
    if type(value) is float:
        return value
    result = operand(value)
    if getattr(result, "shape", ()) != ():
        raise TypeError(f"must be a number or a 0-d tensor, but it is {show(value)}.")
    return result


_SMALL_EXPONENTS = {*range(-4, 9), 0.5, -0.5}


def exponent(value: Any) -> Any:
    kind = type(value)
    return constant(value) if (kind is int or kind is float) and value in _SMALL_EXPONENTS else operand(value)


def _each(convert: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    def convert_each(values: Any) -> list[Any]:
        if type(values) is not list and not isinstance(values, (list, tuple)):
            raise TypeError(f"must be a list or tuple of tensors, but it is {show(values)}.")
        ordinary = TensorBase.ordinary
        converted = []
        for value in values:
            try:
                converted.append(value._leaf if type(value) is ordinary else convert(value))
            except TypeError as error:
                raise TypeError(f"at position {len(converted)} {error}") from None
        return converted

    return convert_each


def key(value: Any) -> Any:
    if isinstance(value, TensorBase):
        return value._leaf
    if hasattr(type(value), "sharding") or isinstance(value, jax.Array | np.ndarray):
        return value
    raise TypeError(f"must be a random key, but it is {show(value)}. Make one with st.key(seed).")


# By the words of a parameter's annotation, first match first. A parameter that matches none is static.
CONVERTERS: tuple[tuple[set[str], Callable[[Any], Any]], ...] = (
    ({"Sequence", "ShapedTensor"}, _each(tensor)),
    ({"Sequence", "Operand"}, _each(operand)),
    ({"Operand"}, operand),
    ({"Exponent"}, exponent),
    ({"Scalar"}, scalar),
    ({"ShapedTensor"}, tensor),
    ({"Key"}, key),
)
