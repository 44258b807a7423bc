"""`capture`, with real clients."""

import os
import signal

import pytest
from everything import check_everything, grouped, stored, tables
from peers import peer
from support import TICKSCOPE, wait_until

import tickscope as ts

pytestmark = pytest.mark.usefixtures("network")

# As root, a client would sample and trace the whole machine, which differs from one to the next.
QUIET = {"TRACY_NO_EXIT": "1", "TRACY_NO_SYS_TRACE": "1"}


def capture(work, command, *flags, env=QUIET, status=0):
    program = work.spawn(command, env)
    process = work.cli("capture", "-o", work.output, *flags)
    assert process.returncode == 0, process.stderr
    assert program.wait(30) == status
    return process


def serving(work, built, *flags):
    program = work.spawn([built("probe"), "serve"], QUIET)
    process = work.spawn([*TICKSCOPE, "capture", "-o", work.output, *flags])
    assert program.stdout.readline() == "up\n"
    return program, process


@pytest.mark.parametrize("release", ["0.11.1", "0.13.1"])
def test_everything_that_a_program_does_is_kept(work, built, release):
    said = capture(work, [built("everything", release)]).stdout
    assert "Zones: 835\n" in said
    assert f"Tracy {release[:4]}" in said
    found = check_everything(work.output, has_fibers=False)
    rows = work.cli("csvexport", "-u", "-f", "with value", work.output).stdout.splitlines()[1:]
    values = ["0 [0x0]", "42 [0x2a]", "18446744073709551615 [0xffffffffffffffff]"]
    assert {row.rpartition(",")[2] for row in rows} <= set(values)
    assert grouped(found["zones"], "name", "text")["with value"] == [None, None, values[2]]
    assert [(row["name"], row["cause"]) for row in found["processes"]] == [("everything", "exited")]
    assert found["problems"] == []
    assert "stack_inner()" in grouped(found["symbols"], "name", "size")
    assert sum(len(batch["code"].data) for batch in stored(work.output, "machine_code")) > 100
    source = ts.open(work.output)._reader.source(found["zones"][0]["file"])
    assert source.text.startswith("// Uses every major Tracy feature")


def test_the_output_can_be_a_tracy_file(work, built):
    work.output = work.folder / "out.tracy"
    capture(work, [built("everything")])
    assert [path.name for path in work.folder.iterdir()] == ["out.tracy"]
    assert work.output.read_bytes().startswith(b"tr\xfdP")
    check_everything(work.output, has_fibers=False)


def test_the_iree_runtime_is_captured(work):
    script = "import iree.runtime as r; r.get_device('local-task')"
    command = [peer("iree") / "bin/python", "-c", script]
    said = capture(work, command, env=QUIET | {"IREE_PY_RUNTIME": "tracy"}).stdout
    assert "Tracy 0.11.2" in said
    found = tables(work.output)
    assert any(row["name"].startswith("iree_hal_") for row in found["zones"])
    assert {row["name"] for row in found["zones"]}.isdisjoint({"<unknown>", "???"})
    assert found["allocations"]


def test_a_million_names_that_are_made_at_run_time(work, built):
    capture(work, [built("probe"), "names", "1000000"])
    trace = ts.open(work.output)
    sites = trace._reader.definitions["sites"].values()
    names = {site.name for site in sites if site[2:5] == ("app::run", "lib.rs", 7)}
    assert names == {f"span {number}" for number in range(1_000_000)}
    assert trace.info()["counts"]["zones"] == 1_000_000


def test_misuse_is_counted_and_the_capture_goes_on(work, built):
    capture(work, [built("probe"), "misuse"])
    found = work.read()
    assert found.problems == {
        "unmatched_ends": 1,
        "unmatched_frees": 1,
        "double_allocations": 1,
        "open_zones": 1,
    }
    first, second = found.zone("first"), found.zone("second")
    assert (first["text"], second["text"]) == ("of the first", None)
    assert second["start_ns"] + second["dur_ns"] > first["start_ns"] + first["dur_ns"] + 1_000_000
    assert found.zone("never ends")["open"]


def test_a_deadlocked_program_that_is_killed_shows_its_cycle(work, built):
    program = work.spawn([built("probe"), "deadlock"], QUIET)
    process = work.spawn([*TICKSCOPE, "capture", "-o", work.output])
    steps = (
        'payer waits for "audit", which Main thread took at probe.cpp:',
        'Main thread waits for "accounts", which payer took at probe.cpp:',
    )
    wait_until(lambda: work.output.exists() and work.output.stat().st_size)
    wait_until(lambda: all(step in str(work.read().rows("problems")) for step in steps))
    program.kill()
    said = process.communicate()[1]
    assert all(step in said for step in steps)
    found = work.read()
    assert found.problems["deadlock"] == 1
    assert [row["open"] for row in found.rows("waits") + found.rows("holds")] == [True] * 4


def test_a_crash_keeps_its_zones_its_cause_and_its_stack(work, built):
    capture(work, [built("probe"), "crash"], status=-signal.SIGABRT)
    found = work.read()
    assert found.zone("doomed")["open"]
    assert found.rows("processes")[0]["cause"].startswith("crashed: Invalid memory reference")
    (message,) = found.rows("messages")
    assert (message["level"], message["track"]) == ("fatal", "Main thread")
    assert message["stack_id"] in {row["stack_id"] for row in found.rows("stack_frames")}


def test_clients_on_several_ports_share_one_clock_as_they_come_and_go(work, built):
    def start(port, release):
        return work.spawn([built("probe", release), "clock"], QUIET | {"TRACY_PORT": str(port)})

    built("probe", "0.11.1")
    early = [start(8087, "0.13.1"), start(8088, "0.11.1")]
    process = work.spawn([*TICKSCOPE, "capture", "-o", work.output, "-p", "8087-8089"])
    assert [program.wait(30) for program in early] == [0, 0]
    late = [start(8087, "0.11.1"), start(8089, "0.13.1")]
    assert [program.wait(30) for program in late] == [0, 0]
    assert process.wait(30) == 0

    found = work.read()
    assert found.problems == {}
    origin_ns = dict(found.trace._reader.definitions["notes"].values())["monotonic_origin_ns"]
    readings = grouped(found.zones("reading"), "pid", lambda row: row)
    assert {pid: len(rows) for pid, rows in readings.items()} == {
        each.pid: 100 for each in early + late
    }
    for row in found.zones("reading"):
        before, after = map(int, row["text"].split())
        assert before - 1000 < origin_ns + row["start_ns"] < after + 1000


@pytest.mark.parametrize("how", ["seconds", "interrupt"])
def test_a_stop_leaves_the_program_running_and_free_to_exit(work, built, how):
    program, process = serving(work, built, *(["-s", "0.5"] if how == "seconds" else []))
    if how == "interrupt":
        process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0
    found = work.read()
    assert found.zone("serving")["open"]
    assert [row["text"] for row in found.rows("messages")] == ["up"]
    assert found.rows("processes")[0]["cause"] == "running when the recording stopped"

    again = work.cli("capture", "-fo", work.output)
    assert (again.returncode, "already given its events" in again.stderr) == (2, True)
    assert work.read().zones("serving")
    program.stdin.close()
    assert program.wait(30) == 0


@pytest.mark.parametrize("victim", ["program", "capture"])
def test_nothing_is_lost_when_one_side_is_killed(work, built, victim):
    program, process = serving(work, built)
    wait_until(
        lambda: work.output.exists() and work.output.stat().st_size and work.read().rows("messages")
    )
    (program if victim == "program" else process).kill()
    assert process.wait(30) == (0 if victim == "program" else -signal.SIGKILL)
    program.stdin.close()
    assert program.wait(30) == (0 if victim == "capture" else -signal.SIGKILL)
    found = work.read()
    assert found.zone("serving")["open"]
    assert set(found.problems) == {
        "open_zones",
        "connection_lost" if victim == "program" else "truncated",
    }


def test_exit_codes_are_those_of_tracy_capture(work):
    work.write("there.tick", "precious")
    for flags, status, words in [
        (["-o", "there.tick"], 4, "exists"),
        (["-o", "missing/out.tick"], 5, "cannot write"),
        (["-fo", "."], 5, "not a file"),
        ([], 1, "required"),
        (["-o", "x.tick", "-p", "8090-8087"], 1, "a port must be"),
        (["-o", "x.tick", "-a", "host:8086"], 1, "give the port by itself"),
        (["-o", "x.json"], 1, "convert"),
        (["-o", "x.tick", "-s", "nan"], 1, "seconds"),
    ]:
        process = work.cli("capture", *flags)
        assert (process.returncode, len(process.stderr.splitlines())) == (status, 1)
        assert words in process.stderr

    waiting = work.spawn([*TICKSCOPE, "capture", "-fo", "there.tick"])
    assert waiting.stdout.readline() == "Connecting to 127.0.0.1:8086...\n"
    waiting.send_signal(signal.SIGINT)
    assert waiting.wait(30) == 130
    assert (work.folder / "there.tick").read_text() == "precious"


def test_a_flight_recording_of_a_client_that_hangs(work, built):
    program, process = serving(work, built, "--keep", "300ms", "--budget", "serving=100ms")
    snapshot = work.folder / "out-snapshot-0001.tick"
    wait_until(snapshot.exists)
    with work.output.open() as held:
        wait_until(lambda: not os.fstat(held.fileno()).st_nlink)
    asked = work.cli("snapshot", work.output)
    program.communicate("\n")
    assert process.wait(30) == 0
    (trigger,) = ts.open(snapshot).info()["triggers"]
    assert trigger["text"].startswith("serving is still running after")
    later = ts.open(asked.stdout.strip())
    (zone,) = later.table("zones")
    assert (zone["name"], zone["dur_ns"], zone["open"]) == ("serving", 300_000_000, True)
    assert "ZoneScopedN" in later._reader.source(zone["file"]).text
