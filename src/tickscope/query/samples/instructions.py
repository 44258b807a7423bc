"""The machine code of a native function, with what each instruction cost."""

import importlib
import re
from bisect import bisect_right
from typing import Any

import numpy as np

from tickscope.model.tables import STORED, StackFrame
from tickscope.query.samples.views import SampleView
from tickscope.store.reader import TraceReader

_LONGEST_CODE = 1 << 20
_INSTRUCTIONS_AROUND = 2500
# Capstone's names, by what Tracy and `uname` call the processor.
_PROCESSORS = {
    "x64|x86_64|amd64": ("CS_ARCH_X86", "CS_MODE_64"),
    "x86|i[3-6]86": ("CS_ARCH_X86", "CS_MODE_32"),
    "arm64|aarch64": ("CS_ARCH_ARM64", "CS_MODE_ARM"),
    r"arm|armv7\w*": ("CS_ARCH_ARM", "CS_MODE_ARM"),
}


class _UnavailableError(Exception):
    """Says why there is nothing to show."""


def _code_around(reader: TraceReader, address: int) -> tuple[int, bytes]:
    for frame in reader.frames(STORED["machine_code"].tag):
        if not frame.low <= address <= frame.high + _LONGEST_CODE:
            continue
        stored = reader.rows("machine_code", frame)
        starts, code = stored["address"], stored["code"]
        holders = np.flatnonzero((starts <= address) & (address < starts + code.lengths))
        if len(holders):
            return int(starts[holders[0]]), code[holders[:1]].data[:_LONGEST_CODE]
    raise _UnavailableError("The trace has no machine code for this function.")


def _disassembler(reader: TraceReader) -> Any:
    try:
        capstone = importlib.import_module("capstone")
    except ImportError:
        raise _UnavailableError(
            "Disassembly needs Capstone. Install it with: pip install 'tickscope[disassembly]'"
        ) from None
    notes = reader.notes()
    system = f"{notes.get('system')} {notes.get('host_info')}"
    for pattern, names in _PROCESSORS.items():
        if re.search(rf"\b({pattern})\b", system, re.IGNORECASE):
            disassembler = capstone.Cs(*(getattr(capstone, name) for name in names))
            disassembler.skipdata = True
            return disassembler
    raise _UnavailableError("The trace does not name a processor whose code can be read.")


def instruction_costs(reader: TraceReader, view: SampleView, frame: StackFrame) -> dict[str, Any]:
    """The instructions of the function that holds the frame's address."""
    try:
        if frame.address is None:
            raise _UnavailableError("This frame has no machine code.")
        start, code = _code_around(reader, frame.address)
        decoded = list(_disassembler(reader).disasm_lite(code, start % 2**64))
    except _UnavailableError as error:
        return {**view.summary, "instructions": [], "reason": str(error)}
    offsets = [address - start % 2**64 for address, *_ in decoded]
    rows: list[dict[str, Any]] = [
        {"address": f"{address:#x}", "operation": operation, "operands": operands}
        | {"self": 0, "total": 0, "file": None, "line": None}
        for address, _, operation, operands in decoded
    ]
    tree = view.tree
    places, own, total = tree.costs(view.weights, tree.addresses, np.ones(len(tree.frames), bool))
    for place, (own_cost,), (total_cost,) in zip(places, own.tolist(), total.tolist(), strict=True):
        seen = tree.frames[place]
        if seen.address is None or seen.image != frame.image or not rows:
            continue
        # A caller's address is the one that it returns to, just after the call.
        for back, cost in ((0, own_cost), (1, total_cost - own_cost)):
            if cost and 0 <= (offset := seen.address - start - back) < len(code):
                row = rows[bisect_right(offsets, offset) - 1]
                row["self"] += 0 if back else cost
                row["total"] += cost
                row["file"], row["line"] = seen.file, seen.line
    here = bisect_right(offsets, (frame.address or 0) - start)
    shown = rows[max(here - _INSTRUCTIONS_AROUND, 0) : here + _INSTRUCTIONS_AROUND]
    return {**view.summary, "instructions": shown, "reason": ""}
