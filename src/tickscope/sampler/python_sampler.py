"""Samples the Python stacks of other processes."""

import errno
import struct
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from tickscope.model.tables import StackFrame
from tickscope.sampler import _python_sampling
from tickscope.sampler.python_code import Code
from tickscope.sampler.python_layout import Layout
from tickscope.store.columns import Array

# These mirror `native/sampler/python_stack.h`.
_NODE, _CODE_HEAD = struct.Struct("=4I"), struct.Struct("=5I")
SAMPLE = np.dtype(
    [(name, np.int64) for name in ("time_ns", "weight_ns", "instruction")]
    + [(name, np.uint32) for name in ("process_id", "tid", "node", "is_waiting")]
)

# This mirrors `native/sampler/gil_waiters.h`.
GIL_WAIT = np.dtype(
    [(name, np.int64) for name in ("start_ns", "dur_ns", "held_ns")]
    + [(name, np.uint32) for name in ("process_id", "tid", "node", "holder", "holder_node", "open")]
)

# The share of a core that it may use is one over this.
_REST_FACTOR, _FAST_REST_FACTOR, _FAST_HZ = 6, 2, 2000

_FEW_NODES, _TREE_BIT = 1 << 14, 31  # that bit of a node's number tells which tree it is of

_OBSTACLES = {
    errno.EPERM: "it changed its user or made itself undumpable, which takes CAP_SYS_PTRACE",
    errno.EMFILE: "each thread takes two open files, and `ulimit -n` allows too few",
    errno.ENOSPC: "the recording has too many distinct functions or stacks",
}


class Node(NamedTuple):
    parent: int
    frame: StackFrame | None  # None for one that means nothing to a user
    is_entry: bool  # C called it


class _Tree:
    def __init__(self) -> None:
        self.codes: list[Code] = []
        self.nodes = bytearray(_NODE.size)  # there is no node 0


class PythonSampler:
    def __init__(self, hz: int) -> None:
        rest_factor = _FAST_REST_FACTOR if hz > _FAST_HZ else _REST_FACTOR
        self._sampler = _python_sampling.Sampler(1_000_000_000 // hz, rest_factor)
        self._layouts: dict[int, Layout] = {}
        self._trees, self._side, self._starts_afresh = [_Tree(), _Tree()], 0, False

    def watch(self, process_id: int, pid: int, layout: Layout) -> None:
        self._layouts[process_id] = layout
        self._sampler.add(process_id, pid, layout.packed())

    def forget(self, process_id: int) -> str | None:
        """Returns why some of its samples are missing, if they are."""
        return _OBSTACLES.get(self._sampler.remove(process_id))

    def keep_only(self, process_ids: Container[int]) -> None:
        """All that the others gave must have been taken."""
        self._layouts = {key: each for key, each in self._layouts.items() if key in process_ids}

    def forget_stacks(self, needed: Array) -> None:
        """Once the tree of stacks is large, the next `take` begins another. These nodes stay."""
        is_large = len(self._trees[self._side].nodes) > _FEW_NODES * _NODE.size
        self._starts_afresh = is_large and bool((needed >> _TREE_BIT == self._side).all())

    def take(self) -> tuple[Array, Array, int]:
        """New samples and waits for the GIL, timed by CLOCK_MONOTONIC, and how many were torn."""
        codes, nodes, samples, gil_waits, torn = self._sampler.take(self._starts_afresh)
        tree, place = self._trees[self._side], 0
        tree.nodes += nodes
        while place < len(codes):
            process_id, first_line, *lengths = _CODE_HEAD.unpack_from(codes, place)
            place += _CODE_HEAD.size
            objects = [codes[place : (place := place + length)] for length in lengths]
            tree.codes.append(Code(self._layouts[process_id], first_line, *objects))
        rows = np.frombuffer(bytearray(samples), SAMPLE)
        waits = np.frombuffer(bytearray(gil_waits), GIL_WAIT)
        for column in (rows["node"], waits["node"], waits["holder_node"]) if self._side else ():
            column[column != 0] |= np.uint32(1 << _TREE_BIT)
        if self._starts_afresh:
            self._side, self._starts_afresh = 1 - self._side, False
            self._trees[self._side] = _Tree()
        return rows, waits, torn

    def node(self, number: int) -> Node:
        side, place = divmod(number, 1 << _TREE_BIT)
        tree = self._trees[side]
        parent, code_number, instruction, is_entry = _NODE.unpack_from(
            tree.nodes, place * _NODE.size
        )
        code, parent = tree.codes[code_number], parent and parent | side << _TREE_BIT
        frame = StackFrame(0, code.function, code.file, code.line_at(instruction))
        return Node(parent, None if code.is_trampoline else frame, bool(is_entry))
