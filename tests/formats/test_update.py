"""`update`, on real captures and on traces."""

import os
import random
import re
import sys

import pytest
from builders import new_writer
from support import shared
from tracy_rules import Checked, payload_of

import tickscope as ts
from tickscope.cli.main import main
from tickscope.formats.sink import Sink
from tickscope.formats.tracy_file.container import Compression, Packer
from tickscope.formats.tracy_file.passing import figures
from tickscope.model.tables import Site, StackFrame
from tickscope.store.sources import Source

LETTERS = {
    "l": "locks",
    "m": "messages",
    "p": "plots",
    "M": "memory",
    "i": "images",
    "c": "switches",
    "s": "samples",
    "C": "code",
    "S": "sources",
}


def capture(name="0.13.1/everything"):
    return shared(f"tracy/captures/{name}.tracy")[0]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """In this process, which is far quicker."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["tickscope", *map(str, words)])
        result, said = main(), capsys.readouterr()
        assert result == status, said.err
        return said

    return run


@pytest.fixture
def full(tmp_path, cli):
    """A small trace with something for every letter, as full.tick and as full.tracy."""
    sink = Sink(new_writer(tmp_path / "full.tick"), 100)
    site = {kind: sink.site(Site(kind, "main")) for kind in ("frame", "lock", "plot", "pool")}
    sink.writer.define("stack_frames", 1, StackFrame(0, "main"))
    generator = random.Random(0)
    tiles = [generator.randbytes(64) for _ in range(20)]
    for step in range(40):
        sink.row("frames", site["frame"], 1, step, step, 1, 0)
        sink.row("images", 1, step, 64, 64, 0, b"".join(generator.choices(tiles, k=32)))
    sink.row("lock_events", site["lock"], 1, 0, 0, 0)
    sink.row("waits", site["lock"], 1, 2, 0, 1)
    sink.row("messages", 0, 1, 0, 0, "text")
    sink.row("plots", site["plot"], 1, 0, 1.0)
    sink.row("allocations", 0, site["pool"], 1, 64, 8, 0, 0, 0)
    sink.row("frees", 0, 1, 1, 0)
    sink.row("cpu_slices", 0, 1, 0, 1, 0, 0, 0, 0)
    sink.row("samples", 1, 0, 1, 0, 1)
    sink.row("machine_code", 1, 64, b"\xc3")
    sink.writer.add_source(Source("file.py", "pass"))
    sink.close()
    cli("update", "full.tick", "full.tracy")
    return Checked("full.tracy").counts


@pytest.mark.parametrize(
    ("flags", "header"),
    [
        ([], b"\1\4"),
        (["-4", "-j", "1"], b"\0\1"),
        (["-h", "-j300"], b"\0\xff"),
        (["-z", "5", "-ej3"], b"\0\3"),
        (["-z", "-3", "-j", "-1"], bytes([1, min(os.cpu_count(), 255)])),
        (["-vz22", "-j1"], b"\1\1"),
    ],
)
def test_every_compression_keeps_every_byte(cli, tmp_path, flags, header):
    source = capture("0.13.1/everything-sampled")
    said = cli("update", *flags, "--tracy-version=0.14", source, "out")
    assert ((tmp_path / "out").read_bytes()[4:6], said.err) == (header, "")
    assert payload_of("out") == payload_of(source)
    time = r"[0-9.]+ [nμm]?s"
    assert re.fullmatch(
        rf"{re.escape(str(source))} \(0\.13\.1\) {{51\.07 KB}} -> out \(0\.13\.1\) "
        rf"{{[0-9.]+ KB, \d+\.\d\d%}}  {time} load, {time} save, \d+\.\d\d% change\n",
        said.out,
    )


@pytest.mark.parametrize("size", [0, 65536, 3 * 65536 * 8, 3 * 65536 * 9 + 1])
def test_a_payload_of_any_size_is_packed(tmp_path, size):
    data = random.Random(size).randbytes(1000) * (size // 1000) + bytes(size % 1000)
    with (tmp_path / "out").open("wb") as file, Packer(file, Compression(False, 0, 3)) as packer:
        for start in range(0, size, 50_000):
            packer.write(data[start : start + 50_000])
    assert payload_of(tmp_path / "out") == data


@pytest.mark.parametrize("name", ["0.12.2/everything", "0.14.0/everything"])
def test_a_newer_capture_is_made_fit_for_the_oldest_release(cli, name):
    said = cli("update", capture(name), "out.tracy")
    assert ("levels of messages (1)" in said.err) == name.startswith("0.14")
    after = Checked("out.tracy")
    assert (after.version, after.counts) == ((0, 11, 1), Checked(capture(name)).counts)
    for flags in ("-up", "-m", "-g", "-e"):
        assert cli("csvexport", flags, "out.tracy") == cli("csvexport", flags, capture(name))


@pytest.mark.parametrize("letters", [*LETTERS, "".join(LETTERS)])
def test_a_letter_strips_its_kind_and_no_other(cli, full, letters):
    assert set(+full) == set(LETTERS.values())
    left = {kind: full[kind] for letter, kind in LETTERS.items() if letter not in letters}
    for source in ("full.tracy", "full.tick"):
        cli("update", "-s", letters, source, "out.tracy")
        cli("update", "-s", letters, source, "out.tick")
        cli("update", "out.tick", "back.tracy")
        assert +Checked("out.tracy").counts == +Checked("back.tracy").counts == left
    assert len(list(ts.open("out.tick").table("waits"))) == ("l" not in letters)


def test_a_dictionary_is_added_for_images(cli, full):
    assert not Checked("full.tracy").dictionary
    for source in ("full.tracy", "full.tick"):
        cli("update", "-d", source, "out.tracy")
        assert (len(Checked("out.tracy").dictionary) > 100, Checked("out.tracy").counts) == (
            True,
            full,
        )
    cli("update", "-d", "--tracy-version=0.14", capture(), "out.tracy")  # too few to learn from
    assert payload_of("out.tracy") == payload_of(capture())


def test_missing_sources_are_added_unless_they_changed_since(cli, tmp_path):
    sink = Sink(new_writer(tmp_path / "in.tick"), 100)
    sink.writer.note("started", "2020-01-01T00:00:00+00:00")
    for name, changed in (("old.c", 10**9), ("new.c", 2 * 10**9), ("gone.c", None)):
        sink.row("gpu_zones", 0, sink.site(Site(file=str(tmp_path / name))), 1, 0, 1, 0, 0, 0)
        if changed:
            (tmp_path / name).write_text("int main;")
            os.utime(tmp_path / name, (changed, changed))
    sink.close()
    cli("update", "in.tick", "in.tracy")
    assert Checked("in.tracy").sources == {}
    for source in ("in.tick", "in.tracy"):
        cli("update", "-c", source, "out.tracy")
        assert Checked("out.tracy").sources == {str(tmp_path / "old.c"): b"int main;"}


def test_a_cut_capture_becomes_a_whole_file(cli, tmp_path):
    with (tmp_path / "cut.tracy").open("wb") as file, Packer(file, Compression()) as packer:
        packer.write(payload_of(capture())[:20_000])
    assert "damaged_input" in cli("update", "-sm", "cut.tracy", "out.tracy").err
    assert Checked("out.tracy").counts["messages"] == 0
    figures = cli("csvexport", "cut.tracy")
    assert "damaged_input" in figures.err
    assert sorted(figures.out.splitlines()) == sorted(
        cli("csvexport", "out.tracy").out.splitlines()
    )


def test_csvexport_takes_the_long_way_with_too_many_lengths(cli, monkeypatch):
    direct = cli("csvexport", "-t", "-s", "%", capture()).out
    monkeypatch.setattr(figures, "MOST_LENGTHS", 5)
    assert cli("csvexport", "-t", "-s", "%", capture()).out == direct
    assert cli("csvexport", "-u", "-s", "%", capture()).out.splitlines()[1].count("%") == 6


def test_chrome_json_goes_in(cli, tmp_path):
    (tmp_path / "in.json").write_text('[{"ph":"X","name":"step","ts":1,"dur":2,"args":{"n":3}}]')
    assert " (json) {" in cli("update", "in.json", "out.tracy").out
    assert [(row["name"], row["text"]) for row in ts.open("out.tracy").table("zones")] == [
        ("step", "n: 3")
    ]
    assert " (tick) {" in cli("update", "in.json", "out.TICK").out


def test_a_failure_is_one_line_and_touches_nothing(cli, tmp_path):
    files = {"in.tracy": capture().read_bytes(), "old.tracy": b"old", "text": b"words"}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    for arguments, words in [
        ("in.tracy ./in.tracy", "is the input"),
        ("text old.tracy", "not a tickscope trace"),
        ("missing old.tracy", "there is no file"),
        ("in.tracy nowhere/new.tracy", "cannot write"),
        ("in.tracy", "required"),
        ("-s lx in.tracy old.tracy", "not 'x'"),
        ("-z 23 in.tracy old.tracy", "to 22"),
        ("-4 in.tracy new.tick", "for a .tracy output"),
        ("in.tracy new.json", "tickscope convert"),
        *((f"-{flag} in.tracy old.tracy", "resolving symbols") for flag in ("p a;b", "a x")),
    ]:
        said = cli("update", *arguments.split(), status=1)
        assert (said.out, said.err.count("\n"), words in said.err) == ("", 1, True), said.err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files
