"""Where each version of CPython keeps what the sampler reads."""

import struct
from typing import NamedTuple

from tickscope.model.errors import TickscopeError
from tickscope.sampler import _python_sampling
from tickscope.sampler.python_symbols import WANTED, find_symbols

_MOST_INTERPRETERS = 1000
_CANDIDATE = 0xC0  # before the first release candidate, a version's layout still changes


class UnknownInterpreterError(TickscopeError):
    pass


class Layout(NamedTuple):
    """Mirrors `native/sampler/python_memory.h`, up to the fields that only Python needs."""

    thread_list: int
    code_type: int
    gil: int
    thread_next: int
    thread_id: int
    thread_frame: int
    cframe_frame: int
    frame_previous: int
    frame_code: int
    frame_instruction: int
    frame_owner: int
    frame_is_entry: int
    frame_copy: int
    code_file: int
    code_name: int
    code_lines: int
    code_first_line: int
    code_bytecode: int
    code_copies: int
    object_type: int
    object_size: int
    ascii_data: int
    bytes_data: int
    text_state: int
    text_kind_bit: int
    wide_data: int

    version: str

    def packed(self) -> bytes:
        numbers = self[: self._fields.index("version")]
        return struct.pack(f"={len(numbers)}q", *numbers)


# From 3.13 on, a process lists its own offsets, in groups that each begin with a size.
_PUBLISHED = {
    13: "runtime: finalizing head; interpreter: id next threads gc modules sysdict builtins gil "
    "state enabled locked holder; thread: prev next interp frame pthread id chunk status; "
    "frame: previous code instruction locals owner; code: file short_name name lines first_line "
    "count names kinds bytecode; object: type; type: name repr flags; tuple: item size; "
    "list: item size; dict: keys values; float: value; long: tag digit; bytes: size data; "
    "text: state length ascii",
    14: "runtime: finalizing head; interpreter: id next threads main gc modules sysdict builtins "
    "gil state enabled locked holder generation copies; thread: prev next interp frame pthread id "
    "chunk status; frame: previous code instruction locals owner stack copy; code: file "
    "short_name name lines first_line count names kinds bytecode copies; object: type; "
    "type: name repr flags; tuple: item size; list: item size; set: used table mask; "
    "dict: keys values; float: value; long: tag digit; bytes: size data; text: state length ascii",
}
_COOKIE = b"xdebugpy"

# Those of the earlier ones, as a compiler gives them for 64 bits.
_EARLIER = {
    "runtime_head": 40, "interpreter_next": 0, "thread_next": 8, "thread_frame": 56,
    "frame_instruction": 56, "code_file": 112, "code_name": 128, "code_lines": 136,
    "object_type": 8, "bytes_size": 16, "bytes_data": 32, "text_state": 32,
}  # fmt: skip
_FIXED = {
    11: _EARLIER | {
        "interpreter_threads": 16, "thread_id": 160, "cframe_frame": 8, "frame_previous": 48,
        "frame_code": 32, "frame_owner": 69, "frame_is_entry": 68, "code_first_line": 72,
        "code_bytecode": 184, "text_ascii": 48, "text_wide": 72, "runtime_gil": 360,
    },
    12: _EARLIER | {
        "interpreter_threads": 72, "thread_id": 144, "cframe_frame": 0, "frame_previous": 8,
        "frame_code": 0, "frame_owner": 70, "code_first_line": 68, "code_bytecode": 192,
        "text_ascii": 40, "interpreter_state": 1040,
    },
}  # fmt: skip


def _word(pid: int, address: int) -> int:
    return int.from_bytes(_python_sampling.read_memory(pid, address % 2**64, 8), "little")


def _published(pid: int, runtime: int, minor: int) -> dict[str, int]:
    names = ["version", "is_free_threaded"]
    for group, _, fields in (each.partition(":") for each in _PUBLISHED[minor].split("; ")):
        names += [f"{group}_{field}" for field in ("", *fields.split())]
    cookie, *numbers = struct.unpack(
        f"=8s{len(names)}q", _python_sampling.read_memory(pid, runtime, 8 + 8 * len(names))
    )
    if cookie != _COOKIE:
        raise UnknownInterpreterError("its interpreter does not describe itself")
    offsets = dict(zip(names, numbers, strict=True))
    return offsets if offsets["is_free_threaded"] else offsets | {"frame_copy": -1}


def _gil_of(runtime: int, interpreter: int, offsets: dict[str, int]) -> int:
    if "runtime_gil" in offsets:
        return runtime + offsets["runtime_gil"]
    return interpreter + offsets["interpreter_state"]


def find_layout(pid: int) -> Layout:
    """Raises OSError if the process cannot be read, or UnknownInterpreterError."""
    if len(symbols := find_symbols(pid)) < len(WANTED):
        raise UnknownInterpreterError("it is not CPython 3.11 or later")
    runtime, code = symbols["_PyRuntime"], _word(pid, symbols["Py_Version"])
    major, minor, micro, level = (code % 2**32).to_bytes(4)
    version = f"{major}.{minor}.{micro}"
    if major != 3 or minor not in _FIXED | _PUBLISHED:
        raise UnknownInterpreterError(f"it is Python {version}, and 3.11 to 3.14 can be sampled")
    if level < _CANDIDATE:
        raise UnknownInterpreterError(f"it is an alpha or beta of Python {version}")
    offsets = _FIXED.get(minor) or _published(pid, runtime, minor)
    # A type's size of instances lies two words after its own. That of code ends at the bytecode.
    if _word(pid, symbols["PyCode_Type"] + offsets["bytes_size"] + 16) != offsets["code_bytecode"]:
        raise UnknownInterpreterError(f"its Python {version} is built with an unusual layout")
    is_free = bool(offsets.get("is_free_threaded"))

    interpreter = _word(pid, runtime + offsets["runtime_head"])
    if not interpreter:
        raise UnknownInterpreterError("its interpreter is not running")
    for _ in range(_MOST_INTERPRETERS):  # the main one is the last
        if not (earlier := _word(pid, interpreter + offsets["interpreter_next"])):
            break
        interpreter = earlier
    fields = {name: offsets.get(name, -1) for name in Layout._fields[:-1]} | {
        "thread_list": (interpreter + offsets["interpreter_threads"]) % 2**63,
        "code_type": symbols["PyCode_Type"],
        "gil": 0 if is_free else _gil_of(runtime, interpreter, offsets) % 2**63,
        "object_size": offsets["bytes_size"],
        "text_kind_bit": 8 if is_free and minor > 13 else 2,
        "ascii_data": offsets["text_ascii"],
        "wide_data": offsets.get("text_wide", offsets["text_ascii"] + 16),
    }
    return Layout._make([*fields.values(), version + "t" * is_free])
