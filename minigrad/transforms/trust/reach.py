"""The walk over all that a function can reach: its globals, what it closes over, and so on from there.

Python code is walked wherever it is installed. Of an object, a class or a module, only the attributes that some walked
code names are followed. The walk leaves a guard on each thing that it reads.
"""

import builtins
import sys
import weakref
from collections import defaultdict, deque
from collections.abc import Sequence
from enum import Enum
from functools import cached_property, partial
from importlib.util import resolve_name
from operator import getitem
from pathlib import PurePath
from types import (
    BuiltinMethodType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.graphs.graph import NotCompilable
from minigrad.compiler.graphs.lines import NO_LINE, Line
from minigrad.engine.levels import Box
from minigrad.engine.tensor import Tensor, outside, value_of
from minigrad.transforms.trust import guards, kinds
from minigrad.transforms.trust.guards import MISSING, Guard, Guards, Read, Test, Whereabouts, field, is_value
from minigrad.transforms.trust.mentions import Mentions
from minigrad.transforms.trust.names import CodePower, names_in
from minigrad.transforms.trust.trusted import DRAWS, is_ours, is_pure, is_trusted
from minigrad.transforms.wrapper import Wrapper

_CONTAINERS = (*guards.MAPPINGS, list, tuple, set, frozenset, deque)
_NUMBERS_OF_A_TENSOR = {"data", "item", "value"}  # by these, its numbers get past the trace
# What an object of each of these classes holds, and uses without any walked code naming it.
_WRAPPERS: dict[Any, tuple[str, ...]] = {
    partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    np.vectorize: ("pyfunc", "otypes", "signature"),
    deque: ("maxlen",),
    defaultdict: ("default_factory",),
    Wrapper: ("__wrapped__",),
    Enum: ("_value_",),
}


class _Opaque(Exception):
    """The walk has met something that is not known to be transparent."""


class _Owner(NamedTuple):
    """Of something with attributes: those that have been followed, and those of them that it lacks."""

    followed: set[str]
    absent: set[str]


class Reach:
    """The walk from some roots. `opaque` says what stopped it, or is None if everything is transparent."""

    def __init__(self, roots: Sequence[object], names: dict[int, str], arguments: Sequence[int] = ()) -> None:
        """Only the roots that have `names` are walked, and messages call them so. The first is the function.

        `arguments` are the positions of the arrays among the roots that the function will be given symbols for.
        """
        self.nodes: guards.Nodes = [roots]
        self.root_ids = [id(roots[k]) for k in names]
        self.places = [Whereabouts("", NO_LINE)]
        self.arrays: list[Any] = []
        self.boxes: list[int] = []
        self.generators: dict[int, Any] = {}  # those that the code can draw from, by node
        self.shared: set[int] = set()  # those arguments that are in the state too, if the code could tell
        self.rebinds = False  # whether any of the functions assigns to a global or nonlocal variable
        self.opaque: NotCompilable | None = None

        self._guards: list[Guard] = []
        self._distinct: list[int] = []
        self._fixed: dict[int, object] = {}
        self._by_id: dict[int, int] = {}
        self._by_path: dict[tuple[int, object], int] = {}
        self._waiting, self._promised = deque[int](), deque[int]()
        self._owners: dict[int, _Owner] = {}
        self._open: list[int] = []  # the owners on which code may look up anything that it mentions
        self._mentions = Mentions()
        self._entries: dict[int, int | None] = {}  # for what is reached through a library, the node that leads into it
        self._entry: int | None = None  # that of the node that is being walked
        promise = kinds.promise_in(roots[0])  # it covers the function's arguments too
        self._package = kinds.package_of(kinds.innermost(roots[0]))
        self._is_waived = promise is not None
        self._homes = {kinds.package_of(promise)}  # the packages of pure functions
        try:
            for k, name in names.items():
                self._value(self._follow(0, getitem, k, name))
            self._walk()
            self._is_waived, self._waiting = True, self._promised  # only a pure function leads to what is left
            self._walk()
        except _Opaque as stop:
            self.opaque = NotCompilable(*stop.args)
        for k, owner in self._owners.items():
            lists = (
                k in self._open and type(self.nodes[k]).__dictoffset__ and self._mentions.reads_all_of(self.nodes[k])
            )
            if lists or (owner.absent and self._mentions.may_miss_one_of(self.nodes[k])):
                asked = None if lists else frozenset(owner.absent)
                self._note(self._namespace(k), guards.present, asked, guards.same_value)
        if CodePower.TESTS_IDENTITY in self._mentions.powers and (self.arrays or self.boxes):
            self._tell_apart(arguments)
        self.guards = Guards(self._guards, self.places, self._distinct, self._fixed)

    def node_of(self, x: object) -> int | None:
        return self._by_id.get(id(x))

    def _walk(self) -> None:
        """Until nothing is left to visit, and no owner has an attribute that is mentioned and not yet followed."""
        while True:
            while self._waiting:
                self._visit(self._waiting.popleft())
            progress = len(self._open), len(self._mentions)
            for k in [*self._open]:
                for name in sorted(self._mentions.on(self.nodes[k]) - self._owners[k].followed):
                    self._attribute(k, name)
            if not self._waiting and progress == (len(self._open), len(self._mentions)):
                return

    def _tell_apart(self, arguments: Sequence[int]) -> None:
        """Guard which of the arguments are arrays of the state, as `if w is not self.bias` asks."""
        firsts: dict[int, int] = {}
        for position in arguments:
            x = self.nodes[0][position]
            if (known := self.node_of(x)) is not None:
                self._note(0, getitem, position, guards.is_node, [known])
                self.shared.add(position)
            elif firsts.setdefault(id(x), position) == position and not is_value(x):
                self._distinct.append(self._note(0, getitem, position, guards.always, None))

    # Leaving guards

    def _note(
        self, parent: int, read: Read, key: object, test: Test, expected: object = MISSING, name: str = ""
    ) -> int:
        """A new node and its guard. By default it is expected to be what it is now."""
        x, (spelling, line) = read(self.nodes[parent], key), self.places[parent]
        self._guards.append(Guard(parent, read, key, test, x if expected is MISSING else expected))
        self.nodes.append(x)
        self.places.append(Whereabouts(name or spelling, line))
        self._entries[len(self.nodes) - 1] = self._entry
        is_fixed = parent in self._fixed or key is _builtins or kinds.is_fixed_module(self.nodes[parent])
        if is_fixed and (self.nodes[parent] is not vars(builtins) or is_trusted(x)):  # a program may add built-ins
            self._fixed[len(self.nodes) - 1] = x
        return len(self.nodes) - 1

    def _follow(self, parent: int, read: Read, key: Any, name: str = "", line: Line | None = None) -> int:
        """Guard what is read so, and walk on from it. Gives its node: the first one, if it has been met before."""
        if (parent, key) in self._by_path:
            return self._by_path[parent, key]
        x = read(self.nodes[parent], key)
        known = self._by_id.get(id(x))
        test, expected = (guards.is_node, [known]) if known is not None else self._test_for(x)
        k = self._note(parent, read, key, test, expected, name)
        self.places[k] = self.places[k]._replace(line=line or self.places[k].line)
        if self.nodes[parent] is not vars(builtins):  # `names.py` knows what code does with those
            self._mentions.add_data(x)
        if known is None and test is not guards.same_value and x is not MISSING:
            self._by_id[id(x)] = k
            (self._promised if is_pure(x) else self._waiting).append(k)
            if test is not guards.never and not isinstance(x, (tuple, MethodType, BuiltinMethodType)):
                self._distinct.append(k)
        self._by_path[parent, key] = k if known is None else known
        return self._by_path[parent, key]

    def _test_for(self, x: Any) -> tuple[Test, object]:
        if is_value(x):
            return guards.same_value, x
        if isinstance(x, Box):
            return guards.has_box_type, guards.box_type(x)
        if (
            x is MISSING
            or isinstance(x, (type, ModuleType, Enum))
            or is_trusted(x)
            or kinds.is_fixed_function_of_ours(x)
        ):
            return guards.never, x
        if kinds.is_array(x):
            return guards.has_bytes, guards.snapshot_of(x)
        if isinstance(x, PurePath):
            return guards.is_equal, x
        if kinds.prints(x):
            return guards.always, None
        if self._is_sealed(x):
            if type(x).__weakrefoffset__:
                return guards.is_referent, weakref.ref(x)
            if self._is_waived or is_ours(type(x).__module__):
                return guards.never, x
        return guards.has_class, type(x)

    def _refuse(self, k: int, what: str) -> None:
        if not self._is_waived:
            name, line = self.places[entry := self._entries[k] or k]
            what = what if entry == k else f"from the library {kinds.package_of(self.nodes[entry])}"
            way_out = "If what it gives never changes, mark the function with @mg.pure"
            raise _Opaque(f"it uses {name}, {what}, which minigrad cannot see into. {way_out}", line)

    # Each kind of thing

    def _visit(self, k: int) -> None:
        x = self.nodes[k]
        if is_pure(x):
            self._homes.add(kinds.package_of(x))
        if isinstance(x, (FunctionType, type)) and kinds.is_installed(x) and kinds.package_of(x) != self._package:
            self._entries[k] = self._entries[k] or k
        self._entry = self._entries[k]
        if isinstance(x, Box):
            self._box(k)
        elif kinds.is_array(x):
            self.arrays.append(x)
            self._own(k)
        elif is_trusted(x):
            self._mentions.add_trusted(x)
        elif isinstance(x, FunctionType):
            self._function(k)
        elif isinstance(x, (MethodType, BuiltinMethodType, MethodWrapperType)):
            self._method(k)
        elif isinstance(x, type):
            self._class(k)
        elif kinds.is_generator(x) or isinstance(x, PurePath):
            self._own(k)
        elif not isinstance(x, ModuleType) and not kinds.prints(x):
            self._instance(k)

    def _value(self, k: int) -> int:
        """Node k is handed about as a value, so a module may be asked for any attribute, and a class may be called."""
        x = self.nodes[k]
        if isinstance(x, ModuleType):
            self._own(k)
        elif isinstance(x, type) and not is_trusted(x):
            self._mentions.handed_about.add(x)
        self._mentions.in_hand.add(type(x))
        return k

    def _box(self, k: int) -> None:
        self.boxes.append(k)
        if type(self.nodes[k]) is Tensor:
            self._own(k)
        if not isinstance(outside(self.nodes[k]), Box):  # a constant, whose numbers the trace takes as they are
            self._follow(k, guards.through, value_of)

    def _function(self, k: int) -> None:
        f: FunctionType = self.nodes[k]
        code, home, (name, _) = f.__code__, f.__globals__.get("__name__"), self.places[k]
        if kinds.is_fixed_function_of_ours(f) or (kinds.is_written_by_dataclass(f) and f.__name__ != "__init__"):
            return
        self._note(k, getattr, "__code__", guards.never)
        closure = self._note(k, getattr, "__closure__", guards.always, None) if f.__closure__ else 0
        cells = {v: self._note(closure, getitem, n, guards.always, None) for n, v in enumerate(code.co_freevars)}
        if is_ours(home) or self._is_behind_a_promise(f):
            for cell in cells.values():  # this is where a wrapper such as `grad` keeps what it wraps
                if is_ours(home) or callable(field(self.nodes[cell], "cell_contents")):
                    self._value(self._follow(cell, field, "cell_contents", name))
            return
        names = names_in(code, code.co_filename)
        self._mentions.add_code(names)
        if not self._is_waived and not self._entry and "type" not in f.__globals__:
            for other, number in names.type_tests.items():
                if not kinds.is_never_traced(f.__globals__.get(other, vars(builtins).get(other))):
                    reason = "it looks at type(x), which is not the same for a traced value (use isinstance)"
                    raise _Opaque(reason, (code.co_filename, number))
        self.rebinds |= names.rebinds
        for default in "__defaults__", "__kwdefaults__":
            if getattr(f, default):
                self._follow(k, getattr, default, f"a default of {f.__name__}", (code.co_filename, code.co_firstlineno))
        self._own(k)
        for (is_global, variable, attributes, is_only_tested, asked), number in names.chains.items():
            line = code.co_filename, number
            if isinstance(f.__globals__.get(asked), ModuleType):
                self._mentions.powers.add(CodePower.ASKS_MODULES)
                continue
            if is_global:
                found = self._global(k, variable, line)
            else:
                found = self._follow(cells[variable], field, "cell_contents", variable, line)
            if found is None:
                self._mentions.attributes.update(attributes)
            elif variable != "__class__" and (attributes or not is_only_tested):  # `super()` needs `__class__`
                self._chain(found, attributes, line)
        for module, number in names.imports.items():
            self._import(k, resolve_name(module, f.__globals__.get("__package__")), (code.co_filename, number))

    def _is_behind_a_promise(self, x: Any) -> bool:
        """Whether this function or class is an installed library's, and a pure function leads to it.

        It is not walked, since that would take long and the promise covers it.
        """
        return self._is_waived and kinds.is_installed(x) and kinds.package_of(x) not in self._homes

    def _is_sealed(self, x: Any) -> bool:
        """Whether the walk does not see all that there is to this object. It is then known by its identity."""
        code = [x] if type(x) is FunctionType else [base for base in type(x).__mro__ if not is_trusted(base)]
        is_walked = isinstance(x, (MethodType, BuiltinMethodType, Wrapper)) or kinds.is_generator(x)
        return kinds.is_sealed(x) or (not is_walked and any(map(self._is_behind_a_promise, code)))

    def _global(self, k: int, name: str, line: Line) -> int | None:
        space = self._shared(k, getattr, "__globals__")
        self.places[space] = self.places[space]._replace(name="")
        if name in self.nodes[space]:
            return self._follow(space, getitem, name, name, line)
        self._owners.setdefault(space, _Owner(set(), set())).absent.add(name)
        if name not in vars(builtins):
            return None
        return self._follow(self._shared(k, guards.through, _builtins), getitem, name, name, line)

    def _shared(self, k: int, read: Read, key: object) -> int:
        """The node of a namespace. Its entries get guards only when they are named."""
        if (k, key) not in self._by_path:
            known = self._by_path.get((-1, id(read(self.nodes[k], key))))
            test, expected = (guards.always, None) if known is None else (guards.is_node, [known])
            new = self._note(k, read, key, test, expected)
            self._by_path[k, key] = self._by_path.setdefault((-1, id(self.nodes[new])), new)
        return self._by_path[k, key]

    def _namespace(self, k: int) -> int:
        x = self.nodes[k]
        return k if type(x) is dict else self._shared(k, getattr if type(x) is FunctionType else field, "__dict__")

    def _import(self, k: int, module: str, line: Line) -> None:
        modules = self._shared(k, guards.through, _modules)
        for name in module.partition(".")[0], module:
            if name in sys.modules:
                self._value(self._follow(modules, getitem, name, name, line))
            elif not self._is_waived:
                absent = self._note(modules, guards.present, frozenset([name]), guards.same_value, name=name)
                self.places[absent] = Whereabouts(name, line)
                self._refuse(absent, "a module that has not been imported yet")

    def _chain(self, k: int, attributes: Sequence[str], line: Line) -> None:
        """Follow `np.linalg.norm` or `config.rate`. Only an owner's own attribute is known for certain."""
        for n, name in enumerate(attributes):
            if not isinstance(self.nodes[k], ModuleType):
                if isinstance(self.nodes[k], Box) or (found := self._own_data(k, name, line)) is None:
                    self._mentions.attributes.update(attributes[n:])
                    self._mentions.in_hand.add(type(self.nodes[k]))  # as a method's `self`
                    return
            elif (found := self._of_module(k, name, line)) is None:
                self._mentions.attributes.update(attributes[n + 1 :])
                return
            k = found
        self._value(k)

    def _own_data(self, k: int, name: str, line: Line) -> int | None:
        """The node of a plain attribute of an instance, or None if anything else may answer to that name."""
        x, kind = self.nodes[k], type(self.nodes[k])
        if isinstance(x, type) or not kind.__dictoffset__ or self._is_sealed(x) or is_trusted(x) or name not in vars(x):
            return None
        if not is_value(kinds.in_class(x, name)) or isinstance(kind.__getattribute__, FunctionType):
            return None
        return self._follow(self._namespace(k), getitem, name, f"{self.places[k].name}.{name}", line)

    def _of_module(self, k: int, name: str, line: Line | None) -> int | None:
        module, spelling = self.nodes[k], f"{self.places[k].name}.{name}"
        if name in vars(module):
            return self._follow(self._namespace(k), getitem, name, spelling, line)
        if kinds.package_of(module) in ("numpy", "minigrad"):  # these load some of their parts on first use
            is_asked_for = line is not None or name in getattr(module, "__all__", ())
            return self._follow(k, getattr, name, spelling, line) if is_asked_for and hasattr(module, name) else None
        self._owners.setdefault(k, _Owner(set(), set())).absent.add(name)
        if "__getattr__" in vars(module) and (line or not kinds.is_installed(module)):
            self._of_module(k, "__getattr__", line)
        return None

    def _method(self, k: int) -> None:
        method = self.nodes[k]
        receiver = method.__self__
        if receiver is None or isinstance(receiver, ModuleType):
            return self._refuse(k, "a native function")
        self._note(k, guards.through, _name_of, guards.same_value)
        is_native = kinds.is_generator(receiver) or kinds.is_array(receiver) or isinstance(receiver, PurePath)
        owner = self._value(self._follow(k, getattr, "__self__", "" if is_native else "self"))
        if is_native:
            self._own(owner, is_open=False)
            self._attribute(owner, method.__name__)
        elif isinstance(method, MethodType) and not kinds.prints(receiver):
            self._follow(k, getattr, "__func__")
        return None

    def _class(self, k: int) -> None:
        kind = self.nodes[k]
        if is_ours(kind.__module__) or self._is_behind_a_promise(kind):
            return
        if kinds.is_native(kind):
            return self._refuse(k, "a native class")
        self._own(k)
        bases = self._note(k, getattr, "__bases__", guards.always, None)
        for n in range(len(kind.__bases__)):
            self._follow(bases, getitem, n)
        if not is_trusted(type(kind)):
            self._follow(k, guards.through, type)
        return None

    def _instance(self, k: int) -> None:
        x, kind = self.nodes[k], type(self.nodes[k])
        if self._is_sealed(x):
            if not (is_known := is_ours(kind.__module__) or kinds.is_field(x)):
                self._refuse(k, kinds.described(x))
            if "__wrapped__" in getattr(x, "__dict__", ()):  # as each function of `minigrad.numpy` has
                self._follow(k, getattr, "__wrapped__")
            if is_known:
                return
        for name in [name for wrapper, names in _WRAPPERS.items() if isinstance(x, wrapper) for name in names]:
            self._value(self._follow(k, getattr, name))
        if isinstance(x, (*_CONTAINERS, np.ndarray)):
            self._contents(k, next(base for base in (*_CONTAINERS, np.ndarray) if isinstance(x, base)))
        self._mentions.add_instance(x)
        if not is_trusted(kind):
            self._follow(k, guards.through, type)
        if (kind.__dictoffset__ or not is_trusted(kind)) and not isinstance(x, (Wrapper, Enum)):
            self._own(k)

    def _contents(self, k: int, base: Any) -> None:
        items = guards.contents(self.nodes[k], base)
        if all(map(is_value, items)):
            self._note(k, guards.contents, base, guards.same_value)
            self._mentions.strings.update(item for item in items[:64] if type(item) is str)
        else:
            listed = self._note(k, guards.contents, base, guards.has_length, len(items))
            for n in range(len(items)):
                self._value(self._follow(listed, getitem, n))

    # Attributes

    def _own(self, k: int, is_open: bool = True) -> None:
        self._owners.setdefault(k, _Owner(set(), set()))
        if is_open and k not in self._open:
            self._open.append(k)

    def _attribute(self, k: int, name: str) -> None:
        x, owner = self.nodes[k], self._owners[k]
        owner.followed.add(name)
        self._entry = self._entries[k]
        spelling = f"{self.places[k].name}.{name}"
        if isinstance(x, Box):
            if name in _NUMBERS_OF_A_TENSOR and not isinstance(value_of(x), Box):
                self._follow(k, guards.through, value_of)
            elif name == "grad":
                self._follow(k, field, name, spelling)
        elif kinds.is_generator(x):
            if name in DRAWS and hasattr(x, name):
                self.generators[k] = x
            elif hasattr(x, name) and not name.startswith("__"):
                self._refuse(k, f"a random generator's .{name}")
        elif kinds.is_array(x):
            if name in ("tofile", "ctypes"):
                self._refuse(k, f"an array's .{name}")
        elif isinstance(x, PurePath):
            if hasattr(type(x), name) and not hasattr(PurePath, name):
                self._refuse(k, f"a path's .{name}")
        elif isinstance(x, ModuleType):
            if not name.startswith("__") and (found := self._of_module(k, name, None)) is not None:
                self._value(found)
        elif name == "__dict__":
            return
        elif isinstance(x, FunctionType) and hasattr(FunctionType, name) and type(getattr(x, name, None)) is str:
            self._follow(k, getattr, name, spelling)  # such as `__name__`
        elif type(kinds.in_class(x, name)) is MemberDescriptorType and not isinstance(x, (type, FunctionType)):
            self._value(self._follow(k, field, name, spelling))
        elif type(x).__dictoffset__ and name in vars(x):
            if isinstance(vars(x)[name], classmethod):  # it is handed the class, or a subclass
                self._mentions.handed_about.update([y for y in self.nodes if isinstance(y, type) and x in y.__mro__])
            self._value(self._follow(self._namespace(k), getitem, name, spelling))
        elif type(x).__dictoffset__:
            owner.absent.add(name)


def _builtins(_: object) -> dict[str, object]:
    return vars(builtins)


def _modules(_: object) -> dict[str, ModuleType]:
    return sys.modules


def _name_of(method: object) -> str:
    return getattr(method, "__name__", "")
