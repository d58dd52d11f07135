"""From Python source to the address of machine code, through a cache on disk.

An entry is a checksum and an object file. Loading one needs llvmlite alone, so later processes never import Numba.
"""

import hashlib
import os
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

from minigrad.runtime.cpu import X86, cpu

_lock = threading.RLock()  # LLVM is not thread-safe
if hasattr(os, "register_at_fork"):  # never fork halfway through a compilation
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("MINIGRAD_CACHE") or user_cache_path("minigrad"))


def library(module: str, function: str, dtype: Any = np.float32) -> int:
    """The address of one of the functions in `kernels/`."""
    return load(f"from minigrad.runtime.kernels.{module} import {function} as kernel\n", np.dtype(dtype))


@cache
def load(source: str, dtype: np.dtype[Any]) -> int:
    """The address of `kernel(job, task)`, which `source` defines, compiled for `dtype`."""
    import llvmlite.binding as llvm

    with _lock:
        key = hashlib.sha256(f"{_environment()}{dtype}{source}".encode()).hexdigest()[:40]
        symbol, path = f"kernel_{key}", folder() / f"{key}.bin"
        code = _read(path)
        if code is None:
            from minigrad.runtime.kernels.build import build

            code = _machine().emit_object(build(source, dtype, symbol))
            _write(path, code)
        _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
        _engine().finalize_object()
        return _engine().get_function_address(symbol)


@cache
def _engine() -> Any:
    """It owns the machine code."""
    import llvmlite.binding as llvm

    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())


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
        with NamedTemporaryFile(dir=path.parent, suffix=".tmp", delete=False) as file:
            file.write(_checksum(path, code) + code)
        os.replace(file.name, path)


@cache
def _environment() -> str:
    """Everything but the source and the dtype that decides what the machine code is."""
    from importlib.metadata import version

    import llvmlite.binding as llvm

    here = Path(__file__).parent
    files = [here / "fields.py", *sorted((here / "kernels").glob("*.py"))]
    versions = [version("numba"), version("llvmlite"), llvm.get_process_triple(), cpu()]
    return repr([*versions, *[hashlib.sha256(file.read_bytes()).hexdigest() for file in files]])


def _machine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu().name, cpu().features, opt=2, reloc="static" if X86 else "default", codemodel="jitdefault", jit=True
    )
