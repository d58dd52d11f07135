"""What this processor offers, and the shapes of work that suit it."""

import os
import platform
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from minigrad.compiler.passes.machine import Machine


class Cpu(NamedTuple):
    name: str
    features: str
    machine: Machine


X86 = platform.machine().lower() in ("x86_64", "amd64")


@cache
def cpu() -> Cpu:
    """The host, unless NUMBA_CPU_NAME or NUMBA_CPU_FEATURES say otherwise."""
    import llvmlite.binding as llvm

    named = os.environ.get("NUMBA_CPU_NAME")
    features = ""
    if named != "generic":
        with suppress(RuntimeError):  # LLVM cannot list them on every system; the CPU's name then implies them
            features = llvm.get_host_cpu_features().flatten()
    features = os.environ.get("NUMBA_CPU_FEATURES", features)
    has = features.split(",")
    vector_bytes = 64 if "+avx512f" in has else 32 if "+avx" in has else 16
    registers = 32 if vector_bytes == 64 or not X86 else 16
    name = named or llvm.get_host_cpu_name()
    if name.startswith("oryon"):  # Snapdragon X. LLVM's model of its timing is incomplete, and aborts the process.
        name = "generic"
    return Cpu(name, features, Machine(vector_bytes, 6 if X86 else 5, registers // 8))
