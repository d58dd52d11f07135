"""Making small graphs and scans, for the tests of single passes."""

import numpy as np

from minigrad.compiler.graphs.graph import Graph
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.graphs.tracing import retrace
from minigrad.compiler.passes.machine import Machine
from minigrad.compiler.passes.parallel_axes import every_value
from minigrad.engine.op import ArrayType
from minigrad.tree import leaves
from tests.transforms.agreement import assert_same, normal

MACHINE = Machine(vector_bytes=32, tile_rows=6, tile_vectors=2)
F64 = np.dtype(np.float64)


def graph_of(f, *shapes):
    return retrace(lambda trace, *xs: leaves(f(*xs)), [ArrayType(shape, F64) for shape in shapes])


def scan_of(body, carries, sequences, others=(), length=6, stacked=0, **options):
    """`body` takes and gives flat values: the carries, then one step of each sequence, then the others."""
    return Scan(graph_of(body, *carries, *sequences, *others), length, len(carries), len(sequences), stacked, **options)


def whole(scan, run=lambda scan, operands: scan(*operands)) -> Graph:
    return retrace(lambda trace, *xs: run(scan, xs), scan.operand_types)


def names(graph):
    return [value.op.name for value in graph.values if value.op.name not in ("constant", "result")]


def scans_in(graph):
    """The innermost first."""
    return [value.op for value in every_value(graph) if isinstance(value.op, Scan)]


def assert_same_function(new, old):
    new.check()
    arrays = [normal(*x.shape, seed=k) for k, x in enumerate(old.inputs)]
    assert_same(new(*arrays), old(*arrays))
