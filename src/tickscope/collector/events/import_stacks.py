"""Tells the memory that loaded modules take from the memory that a program leaks."""

from tickscope.model.tables import StackFrame

_LIBRARIES = ("<", "/lib/python3", "/lib64/python3", "/site-packages/", "/dist-packages/")


class ImportStacks:
    def __init__(self, frames: dict[int, StackFrame]) -> None:
        self._frames = frames
        self._known = {0: False}

    def is_loading(self, stack_id: int) -> bool:
        """Whether the stack is in an import, short of running one of the program's own modules.

        With no stack at all, it is the interpreter that starts up or compiles the script.
        """
        unknown, outer = [], stack_id
        while outer not in self._known:
            unknown.append(outer)
            outer = self._frames.get(outer, StackFrame()).parent_id
        loading = self._known[outer]
        for inner in reversed(unknown):
            frame = self._frames.get(inner, StackFrame())
            file = frame.file or ""
            if file.startswith("<frozen importlib"):
                loading = True
            elif frame.function == "<module>" and not any(part in file for part in _LIBRARIES):
                loading = False
            self._known[inner] = loading
        return loading or not stack_id
