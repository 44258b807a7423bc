"""Native stacks of real processes, and their later resolution."""

import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import peers
import pytest
from builders import new_writer
from support import Workspace, need, need_module, wait_until, without_perf_events
from tracy_rules import Checked

import tickscope as ts
from tickscope.cli.main import main
from tickscope.collector.stack_table import StackTable
from tickscope.formats.sink import Sink
from tickscope.model.tables import STORED
from tickscope.sampler import dwarf_helper, images, native_stacks, perf_events
from tickscope.sampler.native_stacks import NativeStacks
from tickscope.store.reader import TraceReader

LIBRARY = """\
#include <signal.h>
namespace shapes {
static inline __attribute__((always_inline)) void spin(volatile long *count) {
    for (;;) ++*count;
}
static __attribute__((noinline)) void grind(long size) {
    alignas(64) volatile long count[8] = {size};
    spin(count);
}
}
#define EXPORT extern "C" __attribute__((noinline))
EXPORT void enter(long size) {
    *(volatile char *)__builtin_alloca(size) = 0;
    shapes::grind(size);
}
EXPORT void in_handler(long) {
    signal(SIGUSR1, [](int) { enter(8); });
    raise(SIGUSR1);
}
"""
GRIND, SPIN = "shapes::grind(long)", "spin"
CALL = "import ctypes; ctypes.CDLL('./libshapes.so').{}({})"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The library, and as stripped.so and libshapes.debug its two halves."""
    need(shutil.which("g++") and shutil.which("objcopy"), "g++ and objcopy")
    need_module("elftools")
    folder = Workspace(tmp_path_factory.mktemp("library"))
    folder.write("shapes.cpp", LIBRARY)
    flags = "-O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -Wl,--build-id -shared -fPIC"
    for command in (
        f"g++ {flags} shapes.cpp -o libshapes.so",
        "objcopy --only-keep-debug libshapes.so libshapes.debug",
        "objcopy --strip-all libshapes.so stripped.so",
    ):
        subprocess.run(command.split(), cwd=folder.folder, check=True)
    return folder.folder


class Sampling:
    def __init__(self, work):
        self.work, self.writer = work, new_writer(work.output)
        self.stacks, self.samples = NativeStacks(self.writer, 10_000), []

    def start(self, source, before=""):
        """`before` has run when the watch begins."""
        parts = (textwrap.dedent(before), "print(flush=True); input()", textwrap.dedent(source))
        self.process = self.work.spawn([sys.executable, "-c", "\n".join(parts)])
        self.process.stdout.readline()
        self.stacks.watch(1, self.process.pid)
        need(not self.writer.definitions.rows["problems"], "the right to use perf_event_open")
        print(file=self.process.stdin, flush=True)

    def until(self, name):
        """The first sample with a function of that name."""

        def look():
            assert self.process.poll() is None, self.process.stderr.read()
            self.samples += self.stacks.take()
            return next((each for each in self.samples if name in names(each)), None)

        return wait_until(look, 60)

    def save(self, sample):
        """Ends the trace, with one sample that has these frames."""
        self.process.kill()
        self.stacks.finish(0)
        frames, sink = [frame for run in sample.runs for frame in run], Sink(self.writer)
        sink.row("samples", 1, 5, 1000, 0, StackTable(self.writer).extend(0, frames))
        sink.end_ns = 10
        sink.close()
        return ts.open(self.work.output)


@pytest.fixture
def sampling(work, monkeypatch):
    monkeypatch.setattr(native_stacks, "LINES_WAIT_NS", 60 * 10**9)
    sampling = Sampling(work)
    with sampling.writer:
        yield sampling
        sampling.stacks.finish(0)


@pytest.fixture
def library(built, work):
    return Path(shutil.copy(built / "libshapes.so", work.folder))


@pytest.fixture
def update(work, monkeypatch, capsys):
    monkeypatch.chdir(work.folder)

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["tickscope", "update", *map(str, words)])
        result, said = main(), capsys.readouterr().err
        assert result == status, said
        return said

    return run


def names(sample):
    return [frame.function for run in sample.runs for frame in run]


def stack_in(path):
    (sample,) = ts.open(path).table("samples")
    return sample["stack"]


def test_a_library_without_frame_pointers_has_names_lines_and_code(sampling, library):
    began_ns = time.monotonic_ns()
    sampling.start(CALL.format("enter", 1000))
    sample = sampling.until(SPIN)
    assert (sample.process_id, sample.tid, sample.is_whole) == (1, sampling.process.pid, True)
    assert began_ns < sample.time_ns < time.monotonic_ns()
    before_python, below_python = sample.runs
    assert before_python == ()
    enter, grind, spin = below_python[-3:]
    assert [(each.function, each.line) for each in (enter, grind, spin)] == [
        ("enter", 14),
        (GRIND, 8),
        (SPIN, 4),
    ]
    assert (Path(spin.file).name, spin.image) == ("shapes.cpp", str(library))
    assert grind.address == spin.address != enter.address

    trace = sampling.save(sample)
    (symbol,) = (row for row in trace.table("symbols") if row["name"] == GRIND)
    assert 0 <= spin.address - symbol["address"] < symbol["size"]
    assert symbol["line"] == 6
    reader, codes = TraceReader(str(sampling.work.output)), {}
    for chunk in reader.frames(STORED["machine_code"].tag):
        rows = reader.rows("machine_code", chunk)
        for row, address in enumerate(rows["address"].tolist()):
            codes[address] = rows["code"][row : row + 1].data
    reader.close()
    assert len(codes[symbol["address"]]) == symbol["size"]
    assert codes[symbol["address"]] in library.read_bytes()


def test_a_stack_is_followed_through_a_signal_handler(sampling, library, monkeypatch):
    monkeypatch.setattr(sampling.stacks._dwarf, "_is_usable", False)  # as without pyelftools
    sampling.start(CALL.format("in_handler", 0))
    sample = sampling.until(GRIND)
    assert sample.is_whole
    assert "in_handler" in names(sample)
    assert [(each.function, each.line) for each in sample.runs[1][-2:]] == [
        ("enter", None),
        (GRIND, None),
    ]


def test_a_stack_deeper_than_the_copy_keeps_its_inner_part_though_lines_never_come(
    sampling, library, monkeypatch
):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    monkeypatch.setattr(dwarf_helper, "_start", lambda: subprocess.Popen(["true"], **pipes))
    sampling.start(CALL.format("enter", 2 * perf_events.STACK_BYTES))
    sample = sampling.until(GRIND)
    assert (sample.is_whole, len(sample.runs), names(sample)) == (False, 1, ["enter", GRIND])


def test_threads_old_and_new_are_split_at_each_evaluator(sampling):
    before = """
        import os, threading
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        import numpy as np
        go, numbers = threading.Event(), np.arange(50_000.0)
        def multiply(_):
            while True:
                np.multiply(numbers, numbers)
        def old():
            go.wait()
            max([1], key=multiply)
        def new():
            while True:
                np.add(numbers, numbers)
        threading.Thread(target=old).start()
    """
    sampling.start("go.set(); threading.Thread(target=new).start()", before)

    def in_loop(prefix):
        sampling.samples += sampling.stacks.take()
        found = (s for s in sampling.samples if any(n.startswith(prefix) for n in names(s)))
        return next(found, None)

    old, new = (wait_until(lambda n=name: in_loop(n)) for name in ("DOUBLE_multiply", "DOUBLE_add"))
    assert len({old.tid, new.tid, sampling.process.pid}) == 3
    assert (old.is_whole, new.is_whole) == (True, True)
    assert len(old.runs) == len(new.runs) + 1
    assert old.runs[0] == ()
    assert "_multiarray_umath" in old.runs[-1][0].image
    assert not [name for name in names(old) if "Eval" in name or "vectorcall" in name.lower()]
    wait_until(lambda: in_loop("DOUBLE_") and len(sampling.samples) > 50)
    runs = [each.runs for each in sampling.samples]
    assert len(set(map(id, runs))) == len(set(runs)) < len(runs)


def test_generated_code_is_named_by_its_perf_map(sampling):
    before = """
        import ctypes, mmap, os
        page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, prot=7)
        page.write(bytes.fromhex("554889e5ebfe"))  # push rbp; mov rbp, rsp; loop
        start = ctypes.addressof(ctypes.c_char.from_buffer(page))
        with open(f"/tmp/perf-{os.getpid()}.map", "w") as file:
            file.write(f"not a line\\n{start:x} 6 hot loop (jit.js:3)\\n{start:x} 6 unfinis")
    """
    try:
        sampling.start("ctypes.CFUNCTYPE(None)(start)()", before)
        sample = sampling.until("hot loop (jit.js:3)")
    finally:
        os.remove(f"/tmp/perf-{sampling.process.pid}.map")
    assert (sample.is_whole, len(sample.runs)) == (True, 2)
    symbols = {row["name"]: row["size"] for row in sampling.save(sample).table("symbols")}
    assert symbols["hot loop (jit.js:3)"] == 6


def test_the_last_samples_of_a_process_come_out_and_its_sleep_is_never_cut_short(sampling):
    descriptors = set(os.listdir("/proc/self/fd"))
    source = """
        import ctypes, time
        libc, end = ctypes.CDLL(None), time.process_time() + 0.05
        while time.process_time() < end:
            sum(range(20_000))
            assert libc.usleep(100) == 0
    """
    sampling.start(source)
    assert sampling.process.wait() == 0
    sampling.stacks.forget(1)
    assert sampling.stacks.pending()
    samples = sampling.stacks.finish(5)
    assert not sampling.stacks.pending()
    assert any(each.is_whole for each in samples)
    assert [each.time_ns for each in samples] == sorted(each.time_ns for each in samples)
    added = [Path("/proc/self/fd", each) for each in set(os.listdir("/proc/self/fd")) - descriptors]
    assert not [each for each in added if each.exists() and "perf_event" in str(each.readlink())]


def test_a_refusal_is_reported_once_with_its_remedy(work):
    source = """
        from tickscope.sampler.native_stacks import NativeStacks
        from tickscope.store.writer import TraceWriter
        writer = TraceWriter.create("out.tick")
        stacks = NativeStacks(writer, 1000)
        for process_id in (1, 2):
            stacks.watch(process_id, os.getpid())
        assert stacks.take() + stacks.finish(1) == []
        writer.close(0)
    """
    assert work.call(without_perf_events([sys.executable, work.app(source)])).returncode == 0
    (problem,) = work.read().rows("problems")
    assert (problem["kind"], problem["count"]) == ("no_native_stacks", 1)
    assert "only Python frames" in problem["detail"]
    assert any(each in problem["detail"] for each in ("CAP_PERFMON", "paranoid", "x86-64"))


def test_a_stripped_library_is_resolved_later(sampling, built, work, update, monkeypatch):
    library = shutil.copy(built / "stripped.so", work.folder / "libshapes.so")
    sampling.start(CALL.format("enter", 8))
    sampling.until("enter")
    sample = wait_until(
        lambda: [s for s in sampling.stacks.take() if names(s)[-2:-1] == ["enter"]]
    )[0]
    own = tuple(frame for frame in sample.runs[-1] if frame.image == str(library))
    sampling.save(sample._replace(runs=[own]))
    unnamed = stack_in(work.output)
    assert [name[:15] for name in unnamed] == ["enter", "libshapes.so+0x"]

    os.remove(library)
    quick = [
        "-r",
        "-p",
        r".*/(lib-dynload/.*|(lib)?python[^/]*|lib[cm]\.so.*)$;/nowhere",
    ]  # those take seconds
    assert "libshapes.so is missing" in update(*quick, "out.tick", "same.tick")
    assert "another build" in update(*quick, "-p", f".+;{sys.executable}", "out.tick", "same.tick")
    assert stack_in("same.tick") == unnamed

    moved = ["-p", "nothing;else", "-p", rf"^.*/(lib\w+)\.so;{built}/$1.so"]
    assert "resolved 0" not in update(*quick, *moved, "same.tick", "named.tick")
    update(*quick, *moved, "named.tick", "again.tracy")
    assert stack_in("named.tick") == stack_in("again.tracy") == ["enter", GRIND, SPIN]
    assert GRIND in [row["name"] for row in ts.open("named.tick").table("symbols")]

    update("-R", "named.tick", "bare.tick")
    assert [name[:15] for name in stack_in("bare.tick")] == ["libshapes.so+0x"] * 2

    shutil.copy(built / "stripped.so", library)
    build_id = images.Image(str(library)).elf.build_id
    debug_file = work.write(f"debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug", "")
    shutil.copy(built / "libshapes.debug", debug_file)
    monkeypatch.setattr(images, "DEBUG_FOLDER", str(work.folder / "debug"))
    update(*quick, "bare.tick", "by_id.tick")
    assert stack_in("by_id.tick") == ["enter", GRIND, SPIN]


@pytest.mark.usefixtures("network")
def test_a_tracy_client_that_left_its_symbols_unresolved(work, update):
    need_module("elftools")
    source = """
        extern "C" void *___tracy_emit_message(const char *, unsigned long, int);
        inline __attribute__((always_inline)) void folded() { ___tracy_emit_message("here", 4, 8); asm("nop"); }
        __attribute__((noinline)) void outer(int) { folded(); }
        int main() { outer(1); return 0; }
    """
    program = peers.build(work.write("game.cpp", source), "0.11.1", work.folder / "game")
    env = {"TRACY_NO_EXIT": "1", "TRACY_SYMBOL_OFFLINE_RESOLVE": "1", "TRACY_NO_SYS_TRACE": "1"}
    recorded = work.cli("run", "-o", "out.tick", "--no-sample", "--", program, env=env)
    assert recorded.returncode == 0, recorded.stderr

    def functions(path):
        rows = [row for row in ts.open(path).table("stack_frames") if row["image"] == str(program)]
        return {row["function"]: row["line"] for row in rows}

    only_the_program = ["-r", "-p", r".*\.so.*;/nowhere"]
    update("out.tick", "out.tracy")
    assert functions("out.tracy") == {"[unresolved]": None}
    for source, output in [
        ("out.tick", "a.tick"),
        ("out.tracy", "b.tick"),
        ("out.tracy", "c.tracy"),
    ]:
        update(*only_the_program, source, output)
        assert {"main": 5, "outer(int)": 4, "folded()": 3}.items() <= functions(output).items()
    Checked(work.folder / "c.tracy")
    update("-R", "c.tracy", "bare.tracy")
    assert functions("bare.tracy") == {"[unresolved]": None}
    update(*only_the_program, "bare.tracy", "again.tracy")
    assert functions("again.tracy") == functions("c.tracy")


def test_flags_that_cannot_work_are_refused(work, update):
    new_writer(work.output).close(0)
    for flags, words in [
        ("-p a;b", "add -r"),
        ("-r -p nowhere", "REGEX;TEXT"),
        ("-r -p (;b", "cannot be used"),
        ("-r -p a;$2", "cannot be used"),
        ("-r -a addr2line", "needs no addr2line"),
    ]:
        assert words in update(*flags.split(), "out.tick", "new.tick", status=1)
