"""Every public name has a docstring with an example, and the examples give what they show."""

import doctest
import pkgutil
from importlib import import_module

import numpy as np
import pytest

import minigrad as mg
import minigrad_models

PUBLIC = [
    "minigrad",
    "minigrad_models",
    *map("minigrad.{}".format, "bench explain handwritten interop scipy.linalg testing testing.strategies".split()),
]


def modules_with_doctests():
    for package in mg, minigrad_models:
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if ">>> " in found.module_finder.find_spec(found.name).loader.get_source(found.name):
                yield found.name


@pytest.mark.parametrize("name", [*modules_with_doctests()])
def test_the_examples_give_what_they_show(name, tmp_path, monkeypatch):
    if name.startswith("minigrad.interop.with_"):
        pytest.importorskip(name.removeprefix("minigrad.interop.with_"))
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(import_module(name), extraglobs={"np": np, "mg": mg})
    assert result.attempted and not result.failed


def has_an_example_that_runs(f):
    """The test above runs each that is not marked to be skipped."""
    examples = doctest.DocTestParser().get_examples(f.__doc__ or "")
    return any(not example.options.get(doctest.SKIP) for example in examples)


@pytest.mark.parametrize("package", PUBLIC)
def test_every_public_function_and_class_has_an_example_that_runs(package):
    module = import_module(package)
    public = {name: f for name in module.__all__ if callable(f := getattr(module, name))}
    assert [name for name, f in public.items() if not has_an_example_that_runs(f)] == []
