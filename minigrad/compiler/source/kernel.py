"""All that the machine code of a loop depends on. The rest, the code reads from a table as it runs."""

from typing import NamedTuple


class Stream(NamedTuple):
    """An address that moves with the loop. The table has its start, and then each stride that is None here."""

    dtype: str
    strides: tuple[int | None, ...]
    is_written: bool
    is_range: bool  # whether it has no memory, and each element is its own index. Its addresses then count from 0.


class Instruction(NamedTuple):
    """A `Statement` without its numbers. For a look-up, the table has the size and the stride for each of its ids."""

    name: str
    args: tuple[int, ...]  # the positions of earlier instructions
    dtype: str
    stream: int = -1  # of a load or a store,
    offset: int = 0  # and how many elements further on it goes
    literal: int | None = None  # a number that is compiled in. Any other number has its bits in the table.
    combine: str = ""
    is_first: bool = True


class Kernel(NamedTuple):
    """The table has the alarm's address, the size of each axis, the streams' numbers, and then the instructions'."""

    axes: int
    row: int | None  # the size of the innermost axis, if it is compiled in
    lanes: int
    streams: tuple[Stream, ...]
    instructions: tuple[Instruction, ...]
    sums_wide: bool  # whether sums of float32 along a row are kept in float64
