"""Ways for a function to read a value from outside. Each gives one that returns 0.5, and one that makes that 0.7."""

import sys
from dataclasses import dataclass
from functools import cache, partial, wraps
from types import ModuleType, SimpleNamespace

import numpy as np

import minigrad as mg

GAIN = 0.5
CHANGES = []


def case(make):
    CHANGES.append(make)
    return make


def helper():
    return GAIN


@case
def by_global(patch):
    return lambda: GAIN, lambda: patch.setitem(globals(), "GAIN", 0.7)


@case
def by_helper(patch):
    return lambda: helper(), by_global(patch)[1]


@case
def by_comprehension(patch):
    return lambda: max([GAIN for _ in range(2)]), by_global(patch)[1]


@case
def by_decorator(patch):
    return wraps(helper)(lambda f=helper: f()), by_global(patch)[1]


@case
def by_grad(patch):
    return partial(mg.grad(lambda x: x * GAIN), 1.0), by_global(patch)[1]


@case
def by_jit(patch):
    return mg.jit(helper), by_global(patch)[1]


@case
def by_code(patch):
    return helper, lambda: patch.setattr(helper, "__code__", (lambda: 0.7).__code__)


@case
def by_shadowing(patch):
    return lambda: abs(0.5), lambda: patch.setitem(globals(), "abs", lambda x: 0.7)


@case
def by_closure(patch):
    gain = 0.5

    def change():
        nonlocal gain
        gain = 0.7

    return lambda: gain, change


@case
def by_default(patch):
    def read(gain=0.5):
        return gain

    return read, lambda: setattr(read, "__defaults__", (0.7,))


@case
def by_keyword_default(patch):
    def read(*, gain=0.5):
        return gain

    return read, lambda: read.__kwdefaults__.update(gain=0.7)


@case
def by_partial(patch):
    read = partial(lambda gain: gain, gain=0.5)
    return read, lambda: read.keywords.update(gain=0.7)


@case
def by_function_attribute(patch):
    def read():
        return read.gain

    read.gain = 0.5
    return read, lambda: setattr(read, "gain", 0.7)


@case
def by_nested_namespace(patch):
    config = ModuleType("config")
    config.layers = (SimpleNamespace(gain=0.5),)
    return lambda: config.layers[0].gain, lambda: setattr(config.layers[0], "gain", 0.7)


@case
def by_getattr(patch):
    config = SimpleNamespace(gain=0.5)
    return lambda: getattr(config, "gain", 0), lambda: setattr(config, "gain", 0.7)


@case
def by_an_attribute_that_appears(patch):
    config = SimpleNamespace()
    return lambda: getattr(config, "gain", 0.5), lambda: setattr(config, "gain", 0.7)


@case
def by_vars(patch):
    config = SimpleNamespace(gain=0.5)
    return lambda: sum(vars(config).values()), lambda: setattr(config, "gain", 0.7)


@case
def by_list(patch):
    gains = [0.5]
    return lambda: gains[0], lambda: gains.insert(0, 0.7)


@case
def by_dict(patch):
    config = {"layer": {"gain": 0.5}}
    return lambda: config["layer"]["gain"], lambda: config["layer"].update(gain=0.7)


@case
def by_array(patch):
    gains = np.array([0.5])
    return lambda: float(gains[0]), lambda: gains.fill(0.7)


@case
def by_the_last_element_of_a_large_view(patch):
    table = np.full((300, 300), np.log(0.5))
    view = table.T[::2]
    return lambda: np.exp(view)[-1, -1], lambda: table[-1].fill(np.log(0.7))


@case
def by_tensor(patch):
    gain = mg.tensor(0.5)
    return lambda: float(gain), lambda: gain.assign(0.7)


@case
def by_a_weights_numbers(patch):
    gain = mg.tensor(0.5, requires_grad=True)
    return lambda: gain.item(), lambda: gain.assign(0.7)


@case
def by_a_weights_gradient(patch):
    weight = mg.tensor(1.0, requires_grad=True)
    (weight * 0.5).backward()
    return lambda: weight.grad, lambda: (weight * 0.2).backward()


class Base:
    gain = 0.5

    @property
    def current(self):
        return self.gain

    def __call__(self):
        return self.current


class Derived(Base):
    pass


@case
def by_class(patch):
    return Derived(), lambda: patch.setattr(Base, "gain", 0.7)


@case
def by_instance(patch):
    model = Derived()
    return model.__call__, lambda: setattr(model, "gain", 0.7)


@case
def by_slot(patch):
    @dataclass(slots=True)
    class Config:
        gain: float

    config = Config(0.5)
    return lambda: config.gain, lambda: setattr(config, "gain", 0.7)


@case
def by_a_cached_function(patch):
    gains = np.array([0.5])
    table = mg.pure(cache(lambda: gains))
    return lambda: table()[0], lambda: gains.fill(0.7)


@case
def by_lazy_module(patch):
    config, values = ModuleType("config"), {"gain": 0.5}
    config.__getattr__ = values.get
    return lambda: config.gain, lambda: values.update(gain=0.7)


@case
def by_import(patch):
    def read():
        from a_config import gain

        return gain

    patch.setitem(sys.modules, "a_config", config := SimpleNamespace(gain=0.5))
    return read, lambda: setattr(config, "gain", 0.7)
