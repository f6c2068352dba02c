"""Modules that hold others."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

from ..attributes import release
from ..module import Module


class ModuleList(Module):
    """A sequence of modules, named `"0"`, `"1"` and so on.

    >>> len(st.nn.ModuleList(st.nn.ReLU() for _ in range(3))[1:])
    2
    """

    def __init__(self, modules: Iterable[Any] = ()) -> None:
        self._fill({str(position): module for position, module in enumerate(modules)})

    def _fill(self, modules: Mapping[str, Any]) -> None:
        for name, module in modules.items():
            if not callable(module):
                raise TypeError(f"item {name} must be a module or a function, not a {type(module).__name__}.")
        self._store(modules)

    def __len__(self) -> int:
        return len(self._undeclared)

    def __iter__(self) -> Iterator[Any]:
        return map(release, self._undeclared.values())

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return release([*self._undeclared.values()][index])
        part = self._with({})
        vars(part)["_undeclared"] = OrderedDict(list(self._undeclared.items())[index])
        return part

    def append(self, module: Any) -> NoReturn:
        raise TypeError("modules are immutable. Collect the layers in a Python list, then build this from it.")


class Sequential(ModuleList):
    """Runs modules in order. One mapping gives them names.

    >>> st.nn.Sequential(st.nn.ReLU(), st.nn.Flatten(0))(st.ones(2, 3)).shape
    (6,)
    """

    def __init__(self, *modules: Any) -> None:
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            self._fill(modules[0])
        else:
            super().__init__(modules)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleDict(Module):
    """Modules by name, which are its attributes too.

    >>> list(st.nn.ModuleDict({"act": st.nn.ReLU()}))
    ['act']
    """

    def __init__(self, modules: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()) -> None:
        self._store(dict(modules))

    def __len__(self) -> int:
        return len(self._undeclared)

    def __iter__(self) -> Iterator[str]:
        return iter(self._undeclared)

    def __getitem__(self, name: str) -> Any:
        return release(self._undeclared[name])

    def items(self) -> Iterator[tuple[str, Any]]:
        """The names and the modules."""
        return ((name, self[name]) for name in self)
