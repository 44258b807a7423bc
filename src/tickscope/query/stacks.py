"""Single call stacks, and what their frames are."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from tickscope.model.tables import StackFrame
from tickscope.query.lookups import Lookups

_LIBRARY_FILE = re.compile(
    r"^<frozen |/(site|dist)-packages/|/lib(64)?/python\d|^/usr/include/"
    r"|/tickscope/(recorder|integrations)/"
)
_LIBRARY_IMAGE = re.compile(
    r"^[<\[]|^(/usr)?/lib(64)?/|/(site|dist)-packages/|/lib-dynload/|(^|/)(lib)?python[\d.]*t?($|\.so)"
)
_COMMAND = re.compile(r"/bin/[^/.]+$")  # the few lines that a package installs to start it
_INTERPRETER = re.compile(r"(^|/)(lib)?python[\d.]*t?($|\.so)")


def is_native(frame: StackFrame) -> bool:
    return frame.image is not None or frame.address is not None


def is_interpreter(frame: StackFrame) -> bool:
    return bool(_INTERPRETER.search(frame.image or ""))


def is_library(frame: StackFrame) -> bool:
    """Whether it belongs to the system, the interpreter or an installed package."""
    if frame.file == "<string>" and (frame.line or 0) <= 1:  # as multiprocessing starts a worker
        return True
    if frame.function == "<module>" and _COMMAND.search(frame.file or ""):
        return True
    return bool(_LIBRARY_FILE.search(frame.file or "") or _LIBRARY_IMAGE.search(frame.image or ""))


def walk(frames: Mapping[int, StackFrame], stack_id: int) -> Iterator[tuple[int, StackFrame]]:
    """Innermost first. Parents have lower ids, which also ends a loop in a damaged file."""
    while (frame := frames.get(stack_id)) is not None:
        yield stack_id, frame
        stack_id = frame.parent_id if frame.parent_id < stack_id else 0


def describe_frame(stack_id: int, frame: StackFrame) -> dict[str, Any]:
    """It has the fields of a site too, so the page can show it wherever it shows those."""
    return {
        "id": stack_id,
        "name": frame.function,
        "file": frame.file,
        "line": frame.line,
        "image": frame.image,
        # As text, since JavaScript would round it.
        "address": None if frame.address is None else f"{frame.address % 2**64:#x}",
        "is_library": is_library(frame),
    }


def describe_stack(lookups: Lookups, stack_id: int) -> list[dict[str, Any]]:
    """Innermost first."""
    frames = lookups.reader.definitions["stack_frames"]
    return [describe_frame(*each) for each in walk(frames, stack_id)]
