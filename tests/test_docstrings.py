"""Every public name has a docstring with an example, and the examples give what they show."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module

import numpy as np
import pytest

import minigrad as mg
import minigrad_models

PUBLIC = [
    "minigrad",
    "minigrad_models",
    *map("minigrad.{}".format, "bench explain handwritten interop testing".split()),
]
EXAMPLE = re.compile(r">>> |\n\n {4,}\S|`[^`]*[(=][^`]*`")  # a doctest, an indented block, or a call in the text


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


@pytest.mark.parametrize("package", PUBLIC)
def test_every_public_function_has_an_example(package):
    module = import_module(package)
    functions = {name: f for name in module.__all__ if callable(f := getattr(module, name)) and not inspect.isclass(f)}
    assert [name for name, f in functions.items() if not EXAMPLE.search(inspect.getdoc(f) or "")] == []
