"""A very long loop as a repeat of shorter ones, since Ctrl-C is heard only between two rounds of a repeat."""

from dataclasses import replace

from minigrad.compiler.lowering.steps import Loop, Repeat, Step
from minigrad.compiler.lowering.views import Counter, View

LONGEST = 1 << 29  # instructions in one call of a loop's kernel,
LONGEST_SEQUENTIAL = 1 << 25  # and if they have no vectors and must wait for each other


def in_stretches(loop: Loop, can_resume: bool = False) -> list[Step]:
    """The loop, cut along its outermost axes. Its carries' axis is cut only if it `can_resume` them from memory."""
    axes = range(len(loop.sizes) - (loop.is_sequential and not can_resume))
    axis = next((axis for axis in axes if loop.sizes[axis] > 1), None)
    most = LONGEST_SEQUENTIAL if loop.is_sequential else LONGEST
    if axis is None or (instructions := loop.instructions) <= most:
        return [loop]
    size = max(1, loop.sizes[axis] * most // instructions)
    count, left_over = divmod(loop.sizes[axis], size)
    counter = Counter(count)

    def stretch(start: int, length: int, moves: bool = False) -> list[Step]:
        def view_of(view: View) -> View:
            view = view.strided(view.strides, start * view.strides[axis])
            return view._replace(moves=(*view.moves, (counter, size * view.strides[axis]))) if moves else view

        part = loop.with_views(view_of, [*loop.sizes[:axis], length, *loop.sizes[axis + 1 :]])
        statements = [  # a reduction along the axis goes on from what the stretches before have left
            s._replace(is_first=False)
            if start and s.view and s.combine not in ("", "last") and not s.view.strides[axis]
            else s
            for s in part.statements
        ]
        return in_stretches(replace(part, statements=statements), can_resume) if length else []

    middle = [Repeat(counter, range(count - 1), stretch(size, size, moves=True))] if count > 1 else []
    return [*stretch(0, size), *middle, *stretch(count * size, left_over)]
