"""Calling the C library, one lane at a time."""

from minigrad.compiler.source.builder import BOOL, F64, Vector, element_type, suffix


def call_library(name: str, *args: Vector, unless: tuple[Vector, Vector] | None = None) -> Vector:
    """The C function of this name, for each lane. It is called on doubles, since Windows lacks some float versions.

    `unless` is a condition and a result. Lanes where it holds get that result, and if all do, nothing is called.
    """
    builder, dtype = args[0].builder, args[0].dtype
    is_known, known = unless or (builder.constant(False, BOOL), args[0])
    function = f"each_{name}.{suffix(dtype, builder.lanes)}"
    vector, mask, element = builder.type(dtype), builder.type(BOOL), element_type(dtype)
    widen, narrow = ("bitcast", "bitcast") if dtype == F64 else ("fpext", "fptrunc")
    numbers = range(len(args))
    read_lane = "\n  ".join(
        f"%lane{k} = extractelement {vector} %x{k}, i32 %i\n  %wide{k} = {widen} {element} %lane{k} to double"
        for k in numbers
    )
    builder.declarations[name] = f"declare double @{name}({', '.join('double' for _ in numbers)})"
    builder.declarations[function] = f"""
define internal {vector} @{function}({mask} %is_known, {vector} %known, {", ".join(f"{vector} %x{k}" for k in numbers)})
    alwaysinline nounwind {{
start:
  %flags = bitcast {mask} %is_known to i{builder.lanes}
  %all_known = icmp eq i{builder.lanes} %flags, -1
  br i1 %all_known, label %end, label %loop
loop:
  %i = phi i32 [0, %start], [%next, %loop]
  %before = phi {vector} [%known, %start], [%after, %loop]
  {read_lane}
  %wide = call double @{name}({", ".join(f"double %wide{k}" for k in numbers)}) {"cold" if unless else ""}
  %lane = {narrow} double %wide to {element}
  %after = insertelement {vector} %before, {element} %lane, i32 %i
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, {builder.lanes}
  br i1 %more, label %loop, label %merge
merge:
  %merged = select {mask} %is_known, {vector} %known, {vector} %after
  br label %end
end:
  %result = phi {vector} [%known, %start], [%merged, %merge]
  ret {vector} %result
}}"""
    return builder.vector(f"call {vector} @{function}({', '.join(map(str, (is_known, known, *args)))})", dtype)
