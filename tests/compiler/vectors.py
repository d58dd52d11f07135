"""Compiles single elementwise ops, with nothing else of the compiler around them."""

import ctypes
import platform
from functools import cache

import llvmlite.binding as llvm
import numpy as np

from minigrad.compiler.source.builder import BOOL, Builder
from minigrad.compiler.source.conversions import convert
from minigrad.compiler.source.elementwise import compute
from minigrad.compiler.source.memory import POINTER, advanced, pointer_to, stored_as

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
BYTE = np.dtype(np.uint8)
HOST = llvm.get_host_cpu_features()

# A processor's name and features, and a number of lanes.
TARGETS = {"host-1": (llvm.get_host_cpu_name(), HOST.flatten(), 1), "generic-4": ("generic", "", 4)}
if platform.machine().lower() in ("x86_64", "amd64") and HOST.get("avx2"):
    TARGETS["avx2-8"] = ("haswell", "", 8)
TARGETS["host-16"] = (llvm.get_host_cpu_name(), HOST.flatten(), 16)


def source(name, dtypes, result, lanes):
    """A function that reads each argument from a pointer, and writes the result and the alarms to two more."""
    builder = Builder(lanes)

    def place(k, dtype):
        return pointer_to(builder, builder.type(stored_as(dtype)), advanced(builder, f"%p{k}", "%i", dtype))

    def load(k, dtype):
        stored = BYTE if dtype == BOOL else dtype
        return convert(builder.vector(f"load {builder.type(stored)}, {place(k, dtype)}, align 1", stored), dtype)

    y = compute(name, [load(k, dtype) for k, dtype in enumerate(dtypes)], result)
    assert y.dtype == result
    alarm = builder.constant(False, BOOL)
    for condition in builder.alarms:
        alarm = alarm | condition
    for k, x in enumerate([y, alarm], len(dtypes)):
        builder.do(f"store {convert(x, BYTE) if x.dtype == BOOL else x}, {place(k, x.dtype)}, align 1")
    return "\n".join(
        [
            *builder.declarations.values(),
            f"define void @run(i64 %n, {', '.join(f'{POINTER} %p{k}' for k in range(len(dtypes) + 2))}) {{",
            "start:\n  br label %loop\nloop:\n  %i = phi i64 [0, %start], [%next, %loop]",
            *builder.lines,
            f"  %next = add i64 %i, {lanes}\n  %more = icmp ult i64 %next, %n",
            "  br i1 %more, label %loop, label %end\nend:\n  ret void\n}",
        ]
    )


@cache
def compiled(name, dtypes, result, target):
    cpu, features, lanes = TARGETS[target]
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(cpu, features, opt=2, jit=True)
    module = llvm.parse_assembly(source(name, dtypes, result, lanes))
    module.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    kind = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (len(dtypes) + 2))
    return kind(engine.get_function_address("run")), engine


def run_with_alarms(name, args, result, target):
    """The op's results for some flat arrays of one length, and where it set off an alarm."""
    n = len(args[0])
    arrays = [np.pad(x, (0, 16)) for x in args] + [np.zeros(n + 16, result), np.zeros(n + 16, bool)]
    function, _ = compiled(name, tuple(x.dtype for x in args), np.dtype(result), target)
    function(n, *[x.ctypes.data for x in arrays])
    return arrays[-2][:n], arrays[-1][:n]


def run(name, args, result, target):
    y, alarms = run_with_alarms(name, args, result, target)
    assert not alarms.any()
    return y
