"""Tidies what inspection finds for the API reference."""

import inspect
import re
from typing import Any

import griffe

EXAMPLE = re.compile(r"^>>> .*?(?=\n\n|\Z)", re.MULTILINE | re.DOTALL)


class Reference(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)

    def on_attribute_instance(self, *, attr: griffe.Attribute, **_: Any) -> None:
        # What inspection finds is the docstring of the value's type.
        if "property" not in attr.labels:
            attr.docstring = None

    def on_class_members(self, *, node: Any, cls: griffe.Class, **_: Any) -> None:
        """Shows the constructor even if it is inherited, or made from the fields."""
        if not (cls.docstring and inspect.isfunction(constructor := node.obj.__init__)):
            return
        shown = [
            griffe.Parameter(
                item.name,
                kind=griffe.ParameterKind(item.kind.description),
                default=None if item.default is item.empty else repr(item.default),
            )
            for item in inspect.signature(constructor).parameters.values()
            if item.name not in ("training", "_undeclared")
        ]
        cls.set_member("__init__", griffe.Function("__init__", parameters=griffe.Parameters(*shown)))
