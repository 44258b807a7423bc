"""Names, mappings and damaged files."""

import random
import shutil
import struct
import subprocess

import pytest
from support import need, need_module

from tickscope.sampler import _unwind
from tickscope.sampler.address_space import AddressSpace, Mapping
from tickscope.sampler.demangling import demangle
from tickscope.sampler.dwarf import Dwarf
from tickscope.sampler.images import Image

SOURCE = """\
int puts(const char *);
static inline __attribute__((always_inline)) int greet(void) { return puts("hello") + 1; }
int twice(void) { return greet() * greet(); }
"""


def build(work, *flags):
    need(shutil.which("gcc"), "gcc")
    need_module("elftools")
    work.write("small.c", SOURCE)
    command = ["gcc", "-O2", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code", *flags]
    subprocess.run([*command, "small.c", "-o", "small.so"], cwd=work.folder, check=True)
    image = Image(str(work.folder / "small.so"))
    symbols = map(image.symbol_at, range(4096))
    return work.folder / "small.so", next(each for each in symbols if each.name == "twice")


@pytest.mark.parametrize(
    ("mangled", "plain"),
    [
        ("list_sort_impl.isra.0.cold", "list_sort_impl"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("_ZN6shapes5grindEl.part.0", "shapes::grind(long)"),
        ("_Znot", "_Znot"),
        ("_Run", "_Run"),
        (
            "_ZN42_$LT$$RF$T$u20$as$u20$core..fmt..Debug$GT$3fmt17h0123456789abcdefE.llvm.42",
            "<&T as core::fmt::Debug>::fmt",
        ),
        ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
    ],
)
def test_names_are_demangled(mangled, plain):
    if mangled.startswith("_RN"):
        need_module("pycxxfilt")
    assert demangle(mangled) == plain


def test_a_new_mapping_replaces_only_what_it_covers():
    space = AddressSpace(0, {})
    assert not space.add(Mapping(100, 400, 0, 1, "/a"))
    assert not space.add(Mapping(100, 400, 0, 1, "/a"))
    assert space.add(Mapping(200, 300, 0, 2, "/b"))
    assert [space.mapping_at(address) for address in (99, 199, 200, 300, 400)] == [
        None,
        Mapping(100, 200, 0, 1, "/a"),
        Mapping(200, 300, 0, 2, "/b"),
        Mapping(300, 400, 200, 1, "/a"),
        None,
    ]


@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5 -gz"])
def test_each_form_of_dwarf_gives_inlined_functions_through_a_debug_link(work, flags):
    path, twice = build(work, *flags.split())
    for command in (
        "objcopy --only-keep-debug small.so small.debug",
        "objcopy --strip-all --add-gnu-debuglink=small.debug small.so",
    ):
        subprocess.run(command.split(), cwd=work.folder, check=True)
    image, source = Image(str(path)), str(work.folder / "small.c")
    with open(image.dwarf_descriptor, "rb", closefd=False) as file:
        dwarf = Dwarf(file)
        found = [dwarf.places(twice.start + offset) for offset in range(twice.size)]
    assert [("twice", source, 3, 3), ("greet", source, 2, 2)] in found


def test_damaged_files_and_stacks_give_less_but_never_fail(work):
    path, twice = build(work, "-g")
    whole, generator, outcomes = path.read_bytes(), random.Random(0), set()
    frame_table = Image(str(path)).elf.frame_table.offset
    regions = [(0, 400), (frame_table, frame_table + 120), (0, len(whole))]
    for turn in range(300):
        data = bytearray(whole)
        for _ in range(generator.choice((1, 4, 30))):
            place = generator.randrange(*regions[turn % 3])
            data[place] = generator.choice((0, 255, generator.randrange(256)))
        path.write_bytes(data[: generator.randrange(len(data))] if turn % 10 == 0 else data)
        image, address = Image(str(path)), twice.start + generator.randrange(twice.size)
        symbol = image.symbol_at(address)
        assert symbol.start <= address
        assert len(image.elf.code(symbol.start, symbol.size)) in (0, symbol.size)
        if turn % 6 == 2:
            with path.open("rb") as file:
                assert image.frames(symbol, Dwarf(file).places(address), address)

        registers = struct.pack("17Q", *[1 << 20] * 8, address, *[0] * 8)
        words = [generator.choice((address + 1, (1 << 20) + 64, 2**64 - 1)) for _ in range(64)]
        stack = struct.pack("64Q", *words)[: generator.randrange(512)]
        found, *_ = _unwind.Unwinder().unwind(registers, stack, image.place_in_frame_table)
        assert found[:8] == struct.pack("Q", address)
        outcomes.add((symbol.name == "twice", len(found) > 8))
    assert len(outcomes) == 4
