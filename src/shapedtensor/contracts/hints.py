"""Type hints as checks. beartype decides whatever holds no array annotation."""

import abc
import collections.abc
import re
import types
import typing
from collections.abc import Hashable, Iterator, Sequence
from typing import Annotated, Any

import jax
import jaxtyping
from beartype.door import is_bearable

from ..core.base import TensorBase, is_placeholder, is_symbolic, is_tensor
from ..core.context import show
from ..core.errors import DTypeError, ShapeError
from ..core.statics import NUMERIC_TOWER
from .axes import Axis, parse_axes
from .bindings import Bindings

_CONVERSIONS = {"Float": ".float()", "Inexact": ".float()", "Int": ".long()", "Bool": ".bool()"}
UNIONS = (typing.Union, types.UnionType)


class Hint(abc.ABC):
    """Two values with equal fingerprints get the same verdict from `match`, which makes caching sound."""

    parts: Sequence["Hint"] = ()

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation

    @abc.abstractmethod
    def fingerprint(self, value: Any) -> Hashable: ...

    @abc.abstractmethod
    def match(self, value: Any, bindings: Bindings, path: str) -> None: ...

    def axes(self) -> Iterator[Axis]:
        for part in self.parts:
            yield from part.axes()

    def wrong_type(self, value: Any, path: str) -> TypeError:
        wanted = (
            self.annotation.__name__
            if isinstance(self.annotation, type)
            else re.sub(r"\b(\w+\.)+", "", str(self.annotation))
        )
        fix = ""
        if self.annotation in (int, float, bool) and getattr(value, "shape", None) == ():
            fix = " A transform turns numbers into tensors: annotate it as one, or make it a static argument."
        elif next(self.axes(), None) and hasattr(value, "shape") and not is_tensor(value):
            fix = " Convert it with st.tensor."
        return TypeError(f"{path} must be {wanted}, but it is {show(value)} ({type(value).__name__}).{fix}")


class PlainHint(Hint):
    def __init__(self, annotation: Any) -> None:
        super().__init__(annotation)
        options = typing.get_args(annotation) if typing.get_origin(annotation) in UNIONS else (annotation,)
        # A protocol, or a metaclass with its own `isinstance`, may look at more than the class.
        self.by_class = annotation is Any or all(
            isinstance(option, type)
            and type(option).__instancecheck__ in (type.__instancecheck__, abc.ABCMeta.__instancecheck__)
            and not hasattr(option, "__orig_bases__")
            for option in options
        )

    def accepts(self, value: Any) -> bool:
        stand_in = 1 if is_symbolic(value) else value
        return is_bearable(stand_in, self.annotation, conf=NUMERIC_TOWER)

    def fingerprint(self, value: Any) -> Hashable:
        return type(value) if self.by_class else self.accepts(value)

    def match(self, value: Any, bindings: Bindings, path: str) -> None:
        if not self.accepts(value):
            raise self.wrong_type(value, path)


class ArrayHint(Hint):
    def __init__(self, annotation: Any) -> None:
        super().__init__(annotation)
        self.specification: str = annotation.dim_str.strip()
        self._axes = parse_axes(self.specification)
        self._of_class: Any = jaxtyping.Shaped[annotation.array_type, "..."]  # pyright: ignore[reportInvalidTypeForm]
        # A nested annotation allows fewer dtypes than its outer name says.
        narrowed = annotation.dtypes != annotation.dtype.dtypes
        kind = type("Kind", (jaxtyping.AbstractDtype,), {"dtypes": annotation.dtypes}) if narrowed else annotation.dtype
        self._of_dtype: Any = kind[Any, "..."]  # pyright: ignore[reportIndexIssue, reportInvalidTypeArguments]

    def axes(self) -> Iterator[Axis]:
        return iter(self._axes)

    def fingerprint(self, value: Any) -> Hashable:
        return type(value), getattr(value, "shape", None), getattr(value, "dtype", None)

    def match(self, value: Any, bindings: Bindings, path: str) -> None:
        if is_placeholder(value) or not isinstance(value, self._of_class):  # pyright: ignore[reportArgumentType]
            raise self.wrong_type(value, path)
        if not isinstance(value, self._of_dtype):
            raise DTypeError(
                f"{path} is {show(value)}, but it is annotated {self.annotation.dtype.__name__}. "
                f"Convert it with {_CONVERSIONS.get(self.annotation.dtype.__name__, '.to(dtype)')}."
            )
        subject = f'{path} is {show(value)}, which does not fit "{self.specification}"'
        bindings.match(self._axes, tuple(value.shape), path, subject)


class UnionHint(Hint):
    def __init__(self, annotation: Any, parts: Sequence[Hint]) -> None:
        super().__init__(annotation)
        self.parts = parts

    def fingerprint(self, value: Any) -> Hashable:
        return tuple([part.fingerprint(value) for part in self.parts])

    def match(self, value: Any, bindings: Bindings, path: str) -> None:
        near_misses = []
        for part in self.parts:
            trial = bindings.copy()
            try:
                part.match(value, trial, path)
            except (ShapeError, DTypeError) as error:
                near_misses.append(error)
            except TypeError as error:
                if type(error) is not TypeError:
                    raise
            else:
                return vars(bindings).update(vars(trial))
        raise near_misses[0] if near_misses else self.wrong_type(value, path)


class AnnotatedHint(UnionHint):
    """`Annotated[array annotation, validators]`: every part must match."""

    def match(self, value: Any, bindings: Bindings, path: str) -> None:
        for part in self.parts:
            part.match(value, bindings, path)


class ContainerHint(Hint):
    """A tuple, collection or mapping. Unlike beartype, it checks every item."""

    def __init__(self, annotation: Any, container: type, parts: Sequence[Hint], fixed: bool = False) -> None:
        super().__init__(annotation)
        self.container = container
        self.parts = parts
        self.fixed = fixed

    def _items(self, value: Any) -> Sequence[tuple[Any, Hint, Any]] | None:
        if not isinstance(value, self.container) or (self.fixed and len(value) != len(self.parts)):
            return None
        if issubclass(self.container, collections.abc.Mapping):
            return [(key, *pair) for key in value for pair in zip(self.parts, (key, value[key]), strict=True)]
        return [(index, self.parts[index * self.fixed], item) for index, item in enumerate(value)]

    def fingerprint(self, value: Any) -> Hashable:
        items = self._items(value)
        return None if items is None else tuple([part.fingerprint(item) for _, part, item in items])

    def match(self, value: Any, bindings: Bindings, path: str) -> None:
        if (items := self._items(value)) is None:
            raise self.wrong_type(value, path)
        for key, part, item in items:
            part.match(item, bindings, f"{path}[{key!r}]")


class TreeHint(Hint):
    """jaxtyping's `PyTree[leaf]` and `PyTree[leaf, "structure"]`."""

    def __init__(self, annotation: Any) -> None:
        super().__init__(annotation)
        self.parts = [hint_for(annotation.leaftype)]

    def _is_leaf(self, node: Any) -> bool:
        (leaf,) = self.parts
        if is_tensor(node) or node is None or leaf.annotation is Any:
            return is_tensor(node)
        try:
            leaf.match(node, Bindings(""), "")
        except (ShapeError, TypeError):
            return False
        return True

    def fingerprint(self, value: Any) -> Hashable:
        leaves, structure = jax.tree.flatten(value, self._is_leaf)
        return structure, *map(self.parts[0].fingerprint, leaves)

    def match(self, value: Any, bindings: Bindings, path: str) -> None:
        leaves, structure = jax.tree.flatten_with_path(value, self._is_leaf)
        if name := self.annotation.structure:
            bindings.trees.append((jaxtyping.PyTree[Any, name], structure.unflatten([0] * len(leaves))))  # pyright: ignore
            with jaxtyping.jaxtyped("context"):  # pyright: ignore
                if not all(isinstance(tree, hint) for hint, tree in bindings.trees):
                    raise TypeError(f"{path} does not have the tree structure {name!r}: it has {structure}.")
        for index, (keys, leaf) in enumerate(leaves):
            bindings.leaf = f" (leaf {index} of {name})"
            self.parts[0].match(leaf, bindings, path + jax.tree_util.keystr(keys))
        bindings.leaf = ""


def has_shapes(hint: Hint) -> bool:
    return not isinstance(hint, PlainHint)


def hint_for(annotation: Any) -> Hint:
    annotation = type(None) if annotation is None else annotation
    if type(annotation).__name__ == "TypeAliasType":
        return hint_for(annotation.__value__)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is None and isinstance(annotation, type):
        if issubclass(annotation, jaxtyping.AbstractArray) and hasattr(annotation, "dim_str"):
            return ArrayHint(annotation)
        if type(annotation) is type(jaxtyping.PyTree) and hasattr(annotation, "leaftype"):
            return TreeHint(annotation)
    is_collection = isinstance(origin, type) and issubclass(origin, collections.abc.Collection)
    if origin is Annotated:
        if has_shapes(inner := hint_for(arguments[0])):
            return AnnotatedHint(annotation, [inner, PlainHint(Annotated[(object, *arguments[1:])])])
    elif origin in UNIONS or is_collection:
        parts = [hint_for(argument) for argument in arguments if argument is not ...]
        if any(map(has_shapes, parts)):
            if origin in UNIONS:
                return UnionHint(annotation, parts)
            return ContainerHint(annotation, origin, parts, fixed=origin is tuple and ... not in arguments)  # pyright: ignore[reportArgumentType]
    return PlainHint(annotation)


def fingerprint_source(hint: Hint, value: str, function: str) -> str:
    """Source code for `hint.fingerprint(value)`, with the common cases inline. `function` names the method."""
    if isinstance(hint, PlainHint) and hint.by_class:
        return f"_st_type({value})"
    general = f"{function}({value})"
    options = hint.parts if type(hint) is UnionHint else [hint]
    if all(isinstance(part, ArrayHint) or (isinstance(part, PlainHint) and part.by_class) for part in options):
        # JAX interns abstract values, so they hash by identity.
        return f"({value}._leaf.aval if _st_type({value}) is _st_Tensor else {general})"
    return general


def fingerprint_globals() -> dict[str, Any]:
    return {"_st_type": type, "_st_Tensor": TensorBase.ordinary}
