"""A module's leaves, remembered for as long as nothing inside it changes."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import equinox as eqx
import jax

from ..core.base import TensorBase
from .attributes import Held

_UNCHANGING = (TensorBase, jax.Array, eqx.Module, Held, tuple, type(None))


class Flattening:
    """With no `containers`, it is that of a module which `jit` returned and nobody has looked into."""

    __slots__ = ("_containers", "_contents", "leaves", "structure")

    def __init__(self, leaves: Sequence[Any], structure: Any, containers: Sequence[Any] | None = ()) -> None:
        self.leaves, self.structure = leaves, structure
        self._containers = containers
        self._contents = [*self._current_contents()]

    @classmethod
    def of(cls, module: Any) -> "Flattening":
        private, others = set(), []

        def note(node: Any) -> bool:
            if isinstance(node, eqx.Module):
                private.add(id(vars(node).get("_undeclared")))
            elif not isinstance(node, _UNCHANGING) and id(node) not in private:
                others.append(node)
            return False

        leaves, structure = jax.tree.flatten(module, note)
        # Of the nodes that can change, only lists and dicts can be watched.
        return cls(leaves, structure, others if all(isinstance(node, list | dict) for node in others) else None)

    def _current_contents(self) -> Iterator[Any]:
        for container in self._containers or ():
            yield from container
            yield from container.values() if isinstance(container, dict) else ()
            yield container  # which marks its end

    def is_current(self) -> bool:
        if not self._containers:
            return self._containers is not None
        return all(itertools.starmap(operator.is_, itertools.zip_longest(self._current_contents(), self._contents)))
