"""From a kernel to the address of machine code, through a cache on disk.

An entry is a checksum and an object file. Loading one needs llvmlite alone, so later processes never import Numba.
"""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from minigrad.compiler.source.builder import F32
from minigrad.compiler.source.kernel import Kernel
from minigrad.compiler.source.loop import source
from minigrad.runtime.cpu import X86, cpu

if TYPE_CHECKING:
    from llvmlite.binding import ExecutionEngine, ModuleRef, TargetMachine

_addresses: dict[str, int] = {}
_lock = threading.RLock()  # LLVM is not thread-safe
if hasattr(os, "register_at_fork"):  # never fork halfway through a compilation
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("MINIGRAD_CACHE") or user_cache_path("minigrad"))


@cache
def library(module: str, function: str, dtype: np.dtype = F32) -> int:
    """The address of one of the functions in `kernels/`, compiled for `dtype`."""

    def build(symbol: str) -> "ModuleRef":
        from minigrad.runtime.kernels.build import build

        return build(module, function, dtype, symbol)

    return _load(f"{_numba_version()} {module} {function} {dtype}", build)


@cache
def loop_kernel(kernel: Kernel) -> int:
    """The address of a generated loop."""

    def build(symbol: str) -> "ModuleRef":
        import llvmlite.binding as llvm

        # The source has its vectors, and what can leave a loop has left. Variables have yet to become registers.
        module = llvm.parse_assembly(source(kernel, symbol))
        module.triple, module.data_layout = _machine().triple, str(_machine().target_data)
        options = llvm.PipelineTuningOptions(speed_level=1)
        options.loop_unrolling = options.loop_interleaving = options.loop_vectorization = False
        builder = llvm.create_pass_builder(_machine(), options)
        builder.getModulePassManager().run(module, builder)
        return module

    return _load(repr(kernel), build)


def _load(description: str, build: Callable[[str], "ModuleRef"]) -> int:
    """The address of the function that `build(symbol)` defines. The description tells it from all others."""
    import llvmlite.binding as llvm

    with _lock:
        key = hashlib.sha256(f"{_environment()}{description}".encode()).hexdigest()[:40]
        symbol, path = f"kernel_{key}", folder() / f"{key}.bin"
        if key not in _addresses:
            if (code := _read(path)) is None:
                _write(path, code := _machine().emit_object(build(symbol)))
            _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            _addresses[key] = _engine().get_function_address(symbol)
        return _addresses[key]


@cache
def _engine() -> "ExecutionEngine":
    """It owns the machine code, and the target machine that it is given."""
    import llvmlite.binding as llvm

    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine())


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        entry = path.read_bytes()
        if entry[:32] == _checksum(path, entry[32:]):
            return entry[32:]
    return None


def _write(path: Path, code: bytes) -> None:
    """Readers see a whole entry or none. If the folder cannot be written, the next process compiles again."""
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(".tmp", dir=path.parent) as scratch:  # which goes, with a half-written entry in it
            partial = Path(scratch, path.name)
            partial.touch(0o600)
            partial.write_bytes(_checksum(path, code) + code)
            partial.replace(path)


@cache
def _environment() -> str:
    """Everything but the description that decides what the machine code is."""
    import llvmlite
    import llvmlite.binding as llvm

    here = Path(__file__).parent
    writers = [
        Path(__file__),
        here / "job_layout.py",
        *here.glob("kernels/*.py"),
        *here.parent.glob("compiler/source/**/*.py"),
    ]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(writers))).hexdigest()
    return repr([llvmlite.__version__, llvm.get_process_triple(), cpu(), digest])


@cache
def _numba_version() -> str:
    from importlib.metadata import version

    return version("numba")


@cache
def _machine() -> "TargetMachine":
    return _new_machine()


def _new_machine() -> "TargetMachine":
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu().name, cpu().features, opt=2, reloc="static" if X86 else "default", codemodel="jitdefault", jit=True
    )
