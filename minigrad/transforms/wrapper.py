"""What a decorator gives in place of a function."""

import sys
from functools import reduce, update_wrapper
from types import FunctionType, MethodType

from minigrad.engine.arraylike import Function


class Wrapper:
    """It has f's name and docstring, works as a method, and can be pickled if f can. A subclass adds `__call__`."""

    __wrapped__: Function
    __call__: Function

    def __init__(self, f: Function) -> None:
        update_wrapper(self, f, updated=())

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[type, tuple[Function]]:
        f = self.__wrapped__
        if isinstance(f, FunctionType) and _found_by_name(f) is self:
            f.__qualname__ += ".__wrapped__"  # pickle finds a function by its name, which the decorator has taken
        return type(self), (f,)


def _found_by_name(f: FunctionType) -> object:
    module = sys.modules.get(f.__module__)
    return reduce(lambda owner, name: getattr(owner, name, None), f.__qualname__.split("."), module)
