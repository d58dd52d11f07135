"""Compiling one kernel with Numba, to an LLVM module that stands alone."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba import cfunc, from_dtype, types

from minigrad.runtime.kernels.memory import Job


@contextmanager
def _without_collections() -> Iterator[None]:
    """Numba makes so many objects that the cycle collector would take a tenth of its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def build(source: str, dtype: np.dtype[Any], symbol: str) -> Any:
    namespace: dict[str, Any] = {"__name__": "minigrad.compiler.generated"}
    exec(compile(source, "<minigrad kernel>", "exec"), namespace)
    signature = types.void(Job(from_dtype(dtype)), types.int64)
    with _without_collections():
        compiled = cfunc(signature, error_model="numpy", _nrt=False, forceinline=True)(namespace["kernel"])
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for function in module.functions:
        if function.name == compiled.native_name:
            function.name = symbol
        elif not function.is_declaration:
            function.linkage = "internal"
    # Drop Numba's own copy of the function, so that code is generated only for the one that C can call.
    builder = llvm.create_pass_builder(
        llvm.Target.from_default_triple().create_target_machine(), llvm.PipelineTuningOptions()
    )
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, builder)
    needs = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if needs:
        raise RuntimeError(f"a kernel may not call into Numba or Python, but this one needs {needs}")
    return module
