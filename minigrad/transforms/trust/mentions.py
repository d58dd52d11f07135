"""Which attributes the walked code may look up, on objects that it does not name as it does so.

Of `layer.scale`, where `layer` is an argument, only the name is known. So it is followed on all that was reached.
"""

import dataclasses
import operator
from argparse import Namespace
from collections import Counter
from functools import partial
from pathlib import PurePath
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

from minigrad.engine.levels import Box
from minigrad.transforms.trust import kinds
from minigrad.transforms.trust.guards import field
from minigrad.transforms.trust.names import CodePower, Names, is_template
from minigrad.transforms.trust.trusted import is_ours

_CONSTRUCTORS = "__new__", "__init__", "__post_init__"
_NOT_CALLED_BY_SYNTAX = {
    *_CONSTRUCTORS,
    *"""__annotate__ __annotate_func__ __class_getitem__ __del__ __getnewargs__ __getstate__ __init_subclass__
    __reduce__ __reduce_ex__ __replace__ __repr__ __set_name__ __setstate__ __subclasshook__""".split(),
}
_POWERS = [
    *[(f, CodePower.COMPUTES_NAMES) for f in (getattr, hasattr, setattr, operator.attrgetter, operator.methodcaller)],
    *[(f, CodePower.LISTS_ATTRIBUTES) for f in (vars, dataclasses.asdict, dataclasses.astuple)],
    *[(f, CodePower.TRIES_ATTRIBUTES) for f in (getattr, hasattr, vars)],
    *[(f, CodePower.TESTS_IDENTITY) for f in (operator.is_, operator.is_not)],
    (type, CodePower.CALLS_CLASSES),
    (dataclasses.replace, CodePower.REPLACES_FIELDS),
]
_POWERS_OF_ATTRIBUTES = {"__dict__": CodePower.LISTS_ATTRIBUTES, "__class__": CodePower.CALLS_CLASSES}


class Mentions:
    def __init__(self) -> None:
        self.attributes: set[str] = set()
        self.strings: set[str] = set()  # among the data. Code that computes names may use them.
        self.handed_about: set[type] = set()  # the classes that are used as values, and so may be called
        self.in_hand: set[type] = set()  # the classes of the objects that code gets whole, and so may show
        self.powers: set[CodePower] = set()
        self._records = Counter[object]()  # how many have been met of each form
        self._of_new_objects: set[str] = set()  # these can be found only in a class

    def __len__(self) -> int:
        """It grows with each new mention."""
        names = len(self.attributes) + len(self.strings) + len(self._of_new_objects)
        return names + len(self.handed_about) + len(self.in_hand) + len(self.powers)

    def add_code(self, names: Names) -> None:
        self.attributes |= names.attributes
        self._of_new_objects |= names.of_new_object
        self.powers |= names.powers

    def add_instance(self, x: object) -> None:
        if fields := _fields_of(x):
            self._records[type(x), fields] += 1

    def add_data(self, x: object) -> None:
        if type(x) is str and x.isidentifier():
            self.strings.add(x)
        elif is_template(x) or x is str or x is repr or x is format or x is ascii:
            self.powers.add(CodePower.SHOWS_OBJECTS)

    def add_trusted(self, x: object) -> None:
        self.powers.update(power for f, power in _POWERS if x is f)

    def on(self, x: Any) -> set[str]:
        """The attributes to follow on x."""
        self.powers.update(power for name, power in _POWERS_OF_ATTRIBUTES.items() if name in self.attributes)
        if isinstance(x, type):
            return self.attributes | self._called_in(x)
        if self.reads_all_of(x):
            slots = [n for base in type(x).__mro__ for n, y in vars(base).items() if type(y) is MemberDescriptorType]
            return self.attributes | {
                n for n in (*slots, *(vars(x) if type(x).__dictoffset__ else ())) if n[:2] != "__"
            }
        asks = isinstance(x, ModuleType) and CodePower.ASKS_MODULES in self.powers
        computes = asks or CodePower.COMPUTES_NAMES in self.powers
        return self.attributes | self._compared_in(x) | self._shown_in(x) | (self.strings if computes else set())

    def reads_all_of(self, x: object) -> bool:
        """Whether the code may read any attribute that x has, or ask which it has."""
        powers = {CodePower.COMPUTES_NAMES, CodePower.LISTS_ATTRIBUTES}
        if isinstance(x, ModuleType):  # a library's has too many
            is_library = kinds.is_installed(x) or kinds.package_of(x) == "minigrad"
            return not is_library and bool(self.powers & {*powers, CodePower.ASKS_MODULES})
        is_closed = isinstance(x, (type, Box, FunctionType, PurePath)) or kinds.is_array(x) or kinds.is_generator(x)
        return not is_closed and bool(self.powers & powers)

    def may_miss_one_of(self, x: object) -> bool:
        """Whether the result may depend on x's lacking an attribute. Of a function, code must ask to find that out."""
        return not isinstance(x, (FunctionType, partial)) or CodePower.TRIES_ATTRIBUTES in self.powers

    def _called_in(self, kind: type) -> set[str]:
        """What may be used of a class without being named."""
        names = {"__call__", *([*_CONSTRUCTORS, *self._of_new_objects] if self._may_be_made(kind) else ())}
        uses_any = CodePower.COMPUTES_NAMES in self.powers or any(is_ours(base.__module__) for base in kind.__mro__)
        for name, x in vars(kind).items():
            if not name.startswith("__"):
                is_used = uses_any and name != "_abc_impl"
            else:
                is_special = name not in _NOT_CALLED_BY_SYNTAX or (name == "__repr__" and self._may_be_shown(kind))
                is_used = (
                    is_special and (callable(x) or isinstance(x, classmethod)) and not kinds.is_written_by_dataclass(x)
                )
            names |= {name} if is_used else set()
        return names

    def _may_be_made(self, kind: type) -> bool:
        is_replaced = CodePower.REPLACES_FIELDS in self.powers and dataclasses.is_dataclass(kind)
        return is_replaced or CodePower.CALLS_CLASSES in self.powers or _is_base_of_any(kind, self.handed_about)

    def _may_be_shown(self, kind: type) -> bool:
        return CodePower.SHOWS_OBJECTS in self.powers and (
            self._may_be_made(kind) or _is_base_of_any(kind, self.in_hand)
        )

    def _shown_in(self, x: object) -> set[str]:
        """The fields that a record's text may have. That of a file or an iterator says nothing of its state."""
        if not self._may_be_shown(type(x)):
            return set()
        values = {name: field(x, name) for name in _fields_of(x)}
        return {name for name, y in values.items() if kinds.is_data(y) or not kinds.is_sealed(y)}

    def _compared_in(self, x: object) -> set[str]:
        """The fields that a record's `==` may read. It takes two of one form to compare them."""
        fields = _fields_of(x)
        if not fields or not (self._records[type(x), fields] > 1 or self._may_be_made(type(x))):
            return set()
        return {name for name in fields if kinds.is_data(field(x, name))}


def _is_base_of_any(kind: type, others: set[type]) -> bool:
    return any(kind in other.__mro__ for other in others)


def _fields_of(x: object) -> frozenset[str]:
    """Those of a dataclass or a namespace, which are compared and shown by code that is not walked."""
    if dataclasses.is_dataclass(kind := type(x)):
        return frozenset(kind.__dataclass_fields__)
    return frozenset(vars(x) if isinstance(x, (SimpleNamespace, Namespace)) else ())
