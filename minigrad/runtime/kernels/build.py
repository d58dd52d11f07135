"""Compiling one kernel with Numba, to an LLVM module that stands alone."""

from functools import cache
from importlib import import_module
from unittest.mock import patch

import llvmlite.binding as llvm
import numpy as np
from numba import cfunc, config, from_dtype, types
from numba.core.registry import cpu_target

from minigrad.runtime.cpu import cpu


@cache
def _aim_numba_at_our_cpu() -> None:
    """Numba makes machine code of its own, which we never run. But on a processor that `cpu` avoids, it would abort."""
    if cpu().name != (config.CPU_NAME or llvm.get_host_cpu_name()):
        with patch.object(config, "CPU_NAME", cpu().name):
            cpu_target.target_context.init()  # anew, since another library's `@njit` may have aimed it at the host


def build(module_name: str, function_name: str, dtype: np.dtype, symbol: str) -> llvm.ModuleRef:
    _aim_numba_at_our_cpu()
    # The user may have set these for debugging other code, but our kernels cannot run as Python or call into Numba.
    with patch.multiple(config, DISABLE_JIT=0, BOUNDSCHECK=None, DEBUGINFO_DEFAULT=0):
        job = import_module("minigrad.runtime.kernels.jobs").Job(from_dtype(dtype))
        function = getattr(import_module(f"minigrad.runtime.kernels.{module_name}"), function_name)
        compiled = cfunc(types.void(job, types.int64), error_model="numpy", _nrt=False, forceinline=True)(function)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for defined in module.functions:
        if defined.name == compiled.native_name:
            defined.name = symbol
        elif not defined.is_declaration:
            defined.linkage = "internal"

    # With NUMBA_OPT=0, Numba's error handling is still there, and only optimising shows that it is never reached.
    if config.OPT < 2:
        machine = llvm.Target.from_default_triple().create_target_machine()
        builder = llvm.create_pass_builder(machine, llvm.PipelineTuningOptions(speed_level=2))
        builder.getModulePassManager().run(module, builder)
    needs = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if needs:
        raise RuntimeError(f"a kernel may not call into Numba or Python, but this one needs {needs}")
    return module
