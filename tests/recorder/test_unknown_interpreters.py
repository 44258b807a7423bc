"""An interpreter whose internals are not known is refused in words, and runs on unharmed."""

import shlex
import sys
import types
from pathlib import Path

import pytest

import tickscope
from tickscope.recorder.targets import Targets
from tickscope.sampler.python_layout import UnknownInterpreterError, find_layout

# Real ones are seldom at hand, so this one is dressed up, in Python or in its own memory.
PATCH = """
import ctypes, mmap, sys, types
def patch(name, offset, change):
    word = ctypes.c_long.from_address(ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name)) + offset)
    page = ctypes.c_void_p(ctypes.addressof(word) // mmap.PAGESIZE * mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(page, 1, 7) == 0
    word.value = change(word.value)
"""
BETA = "patch('Py_Version', 0, lambda code: code & ~0xFF | 0xB1)"
LARGER = "patch('{}', object.__basicsize__ + 16, lambda size: size + 8)"


@pytest.mark.parametrize(
    ("disguise", "words"),
    [
        ("sys.version_info = (3, 15, 0)", "needs CPython 3.11 to 3.14, or free-threaded 3.14"),
        ("sys.version_info, sys.abiflags = (3, 10, 4), ''", "this is cpython 3.10"),
        ("sys.version_info, sys.abiflags = (3, 13, 0), 't'", "this is cpython 3.13t"),
        ("sys.implementation.name = 'pypy'", "this is pypy"),
        (BETA, "build it for this one"),
        (LARGER.format("PyFrame_Type"), "build it for this one"),
    ],
)
def test_the_import_says_what_it_needs(work, disguise, words):
    process = work.call([sys.executable, "-c", f"{PATCH}{disguise}\nimport tickscope"])
    last_line = process.stderr.splitlines()[-1]
    assert (process.returncode, last_line[:22]) == (1, "ImportError: tickscope")
    assert words in last_line


@pytest.mark.parametrize(
    ("disguise", "words"),
    [
        ("patch('Py_Version', 0, lambda _: 0x030F00F0)", "Python 3.15.0, and 3.11 to 3.14 can"),
        (BETA, "alpha or beta"),
        (LARGER.format("PyCode_Type"), "unusual layout"),
    ],
)
def test_it_is_not_sampled(work, disguise, words):
    source = f"{PATCH}{disguise}\nprint(flush=True); sys.stdin.read(); ctypes.CDLL(None)._exit(0)"
    process = work.spawn([sys.executable, "-Sc", source])
    process.stdout.readline()
    with pytest.raises(UnknownInterpreterError, match=words):
        find_layout(process.pid)


@pytest.mark.once
def test_such_a_child_runs_unharmed_and_is_named(work):
    # Its own `.pth` file does what tickscope's does, but in disguise.
    pth = (Path(__file__).parents[2] / "src/tickscope_follow.pth").read_text()
    work.write("packages/follow.pth", "import sys; sys.implementation.name = 'pypy'\n" + pth)
    child = """
import os, site, sys, time
sys.path += sys.argv[1:]; site.addsitedir("packages")
assert "tickscope" not in sys.modules
time.sleep(1); print("fine")
"""
    package = Path(tickscope.__file__).parents[1]
    process = work.cli("run", "-o", work.output, "--", sys.executable, "-Sc", child, package)
    assert (process.returncode, process.stdout, "Error" in process.stderr) == (0, "fine\n", False)
    details = {row["kind"]: row["detail"] for row in work.read().rows("problems")}
    assert "cannot load it" in details["unfollowed_child"]


def test_a_debug_build_of_3_11_keeps_its_functions_as_they_are(monkeypatch):
    monkeypatch.setattr(sys, "abiflags", "d")
    function, targets = shlex.quote, Targets(["shlex.quote"])
    targets.mark_loaded()
    try:
        assert (type(function), shlex.quote("a b")) == (types.FunctionType, "'a b'")
        assert (shlex.quote is function) == (sys.version_info >= (3, 12))
    finally:
        targets.unmark()
    assert shlex.quote is function
