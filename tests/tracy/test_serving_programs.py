"""Real programs under `--tracy-port`, with our own strict server and with a stock one."""

import os
import signal
import socket
import struct
import sys

import pytest
from peers import peer
from strict_server import connect
from support import Recorded, holder_of, wait_until

from tickscope.model.errors import OptionError
from tickscope.model.options import make_options
from tickscope.store.reader import TraceReader

MANUAL = {"TICKSCOPE_CLOCK": "manual"}
WAITING = """
    with ts.zone("early"):
        pass
    with ts.zone("waiting"):
        input()
"""


def port_of(process):
    line = process.stderr.readline()
    assert "Tracy viewers can connect to 127.0.0.1:" in line
    return int(line.rpartition(":")[2])


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def test_our_own_capture_places_a_served_program_by_the_clock_that_they_share(work):
    program = work.spawn_run(WAITING, "--tracy-port", "0", "--tracy-no-exit")
    port = port_of(program)
    program.stdin.write("\n")
    program.stdin.flush()
    assert work.cli("capture", "-o", "again.tick", "-p", port).returncode == 0
    assert program.wait(30) == 0
    moments = []
    for recorded in (work.read(), work.read("again.tick")):
        notes = dict(TraceReader(str(recorded.path)).definitions["notes"].values())
        moments.append(notes["monotonic_origin_ns"] + recorded.zone("early")["start_ns"])
    assert moments[0] == pytest.approx(moments[1], abs=1000)


def test_a_stock_server_records_a_python_program(work, network):
    source = """
        import threading
        def steps():
            with ts.zone("paused"):
                spend(3)
                yield
                spend(4)
        def other():
            with ts.zone("on a thread"):
                spend(9)
                marks.wait(); spend(6); marks.give_up()
        marks = ts.LockMarks("own")
        ts.app_info("build 7")
        for number in range(100):
            with ts.zone("step") as zone:
                zone.label(f"step {number}")
                zone.text("é")
                spend(1000)
                with ts.zone("physics") as inner:
                    inner.value(number)
                    spend(number + 1)
            ts.plot("queue", number, format="bytes")
            ts.frame()
        for _ in steps():
            spend(50)
        with ts.frame_span("load"):
            ts.message("cold", level="warning")
            spend(70)
        thread = threading.Thread(target=other, name="helper")
        marks.obtain()
        thread.start()
        thread.join()
        marks.release()
        ts.zone("never ended").__enter__()
        spend(5)
    """
    env = MANUAL | {"TRACY_PORT": "8086", "TRACY_NO_EXIT": "1"}
    process = work.spawn_run(source, "--disable", "gc,imports", env=env)
    assert port_of(process) == 8086
    capture = work.call([peer("iree") / "bin/iree-tracy-capture", "-o", "out.tracy"])
    assert (capture.returncode, process.wait(30)) == (0, 0)
    assert "failure" not in capture.stdout

    ours, theirs = work.read(), Recorded(work.folder / "out.tracy")
    assert theirs.counts == {
        "step": 100,
        "physics": 100,
        "paused": 2,
        "on a thread": 1,
        "never ended": 1,
    }
    assert [zone["dur_ns"] for zone in theirs.zones("physics")] == list(range(1, 101))
    assert [zone["dur_ns"] for zone in theirs.zones("paused")] == [3, 4]

    def both(rows, *columns):
        return [[[row[name] for name in columns] for row in rows(each)] for each in (ours, theirs)]

    for got, expected in [
        both(
            lambda each: each.zones("step"),
            "label",
            "text",
            "start_ns",
            "dur_ns",
            "self_ns",
            "file",
            "line",
        ),
        both(
            lambda each: each.zones("on a thread") + each.zones("never ended"),
            "track",
            "dur_ns",
            "pid",
        ),
        both(lambda each: each.rows("waits"), "name", "track", "holder", "start_ns", "dur_ns"),
        both(lambda each: each.rows("plots"), "name", "time_ns", "value", "format"),
        both(lambda each: each.rows("messages"), "text", "time_ns", "track"),
        both(lambda each: each.rows("frames")[-100:], "set", "start_ns", "dur_ns"),
    ]:
        assert got == expected != []


def test_one_server_after_another_gets_the_whole_trace(work):
    process = work.spawn_run(WAITING, "--tracy-port", "0")
    port = port_of(process)
    with socket.create_connection(("127.0.0.1", port)) as stranger:
        stranger.sendall(b"GET / HTTP/1.1\r\n")
    first = connect(port, 63)
    first.read_until(lambda: any(text == "waiting" for text in first.texts.values()))
    assert first.welcome.program.rstrip(b"\0") == b"app.py"
    first.peer.close()

    second = connect(port, 82)
    second.ask_for_source(1, str(work.folder / "app.py"))
    second.read_until(lambda: second.sources)
    assert second.sources[1] == (work.folder / "app.py").read_text()
    # It reads nothing more until `run` has gone, and the port is free by then.
    assert process.communicate("\n", timeout=30)[1] == ""
    wait_until(lambda: is_closed(port))
    second.finish()
    for name in ("early", "waiting"):
        (zone,), truth = second.named(name), work.read().zone(name)
        assert (zone["start"], zone["end"] - zone["start"]) == (truth["start_ns"], truth["dur_ns"])
        assert second.thread_of(zone) == "MainThread"


def test_the_program_has_no_socket_and_only_loses_the_port_variable(work):
    source = """
        links = [os.path.realpath(f"/proc/self/fd/{each}") for each in os.listdir("/proc/self/fd")]
        print(os.getenv("TRACY_PORT"), os.getenv("TRACY_NO_EXIT"), "socket" in str(links))
    """
    port = free_port()
    served = work.run(source, env={"TRACY_PORT": str(port)}).process
    assert (served.stdout, served.stderr) == (
        "None None False\n",
        f"tickscope: Tracy viewers can connect to 127.0.0.1:{port}\n",
    )
    wait_until(lambda: is_closed(port) and not holder_of(work.output))
    left_alone = work.run(
        source, "--disable", "tracy", env={"TRACY_PORT": "x", "TRACY_NO_EXIT": "1"}
    )
    assert (left_alone.process.stdout, left_alone.process.stderr) == ("x 1 False\n", "")


def test_an_interrupt_ends_the_wait_with_the_programs_status(work):
    source = "print(os.getenv('TRACY_NO_EXIT')); sys.exit(3)"
    process = work.spawn_run(source, "--tracy-port", "0", env={"TRACY_NO_EXIT": "1"})
    port = port_of(process)
    assert "Ctrl-C ends the wait" in process.stderr.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert (*process.communicate(timeout=30), process.returncode) == ("1\n", "", 3)
    wait_until(lambda: is_closed(port))


def test_a_port_in_use_stops_all_before_anything_is_touched(work):
    work.app("print('ran')")
    work.output.write_text("an earlier trace")
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        process = work.cli("run", "-fo", work.output, "--tracy-port", port, "app.py")
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (1, "", 1)
    assert f"port {port} of 127.0.0.1: Address already in use; choose another" in process.stderr
    assert work.output.read_text() == "an earlier trace"


def test_record_serves_its_children_too_and_gives_the_variable_back(work):
    work.app("""
        with ts.record("out.tick", tracy_no_exit=True):
            print(os.getenv("TRACY_PORT"), flush=True)
            child = os.fork()
            ts.plot("same name", 1)
            child or os._exit(0)
            os.wait()
        print(os.getenv("TRACY_PORT"), child)
    """)
    process = work.spawn([sys.executable, "app.py"], env={"TRACY_PORT": str(free_port())})
    port = port_of(process)
    assert "waiting for a Tracy viewer" in process.stderr.readline()
    connect(port, 74).peer.close()  # which does not count
    server = connect(port, 76).finish()
    during, after, child = process.communicate(timeout=30)[0].split()
    assert (during, after, process.returncode) == ("None", str(port), 0)
    assert set(server.by_name("plot_name", server.plots)) == {
        "same name",
        f"app.py {child}: same name",
    }


def test_a_server_gets_an_end_when_the_program_and_its_collector_are_killed(work):
    work.app("""
        ts.start("out.tick", tracy_port=0)
        with ts.zone("waiting"):
            input()
    """)
    process = work.spawn([sys.executable, "app.py"])
    server = connect(port_of(process), 69)
    server.read_until(lambda: "waiting" in server.texts.values())
    notes = dict(TraceReader(str(work.output)).definitions["notes"].values())
    os.kill(notes["collector_pid"], signal.SIGKILL)
    process.kill()
    process.wait()
    assert len(server.finish().named("waiting")) == 1
    assert work.cli("recover", work.output).returncode == 0


def test_it_listens_elsewhere_and_announces_only_when_asked(work, network):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as viewer:
        viewer.bind(("", 8086))
        viewer.settimeout(30)
        quiet = work.spawn_run(WAITING, "--tracy-port", "9000")
        connect(port_of(quiet), 76).peer.close()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", 9000))
        quiet.communicate("\n", timeout=30)

        flags = [
            "--tracy-port",
            "9001",
            "--tracy-address",
            "127.0.0.2",
            "--tracy-announce",
            "0.13.1",
        ]
        loud = work.spawn_run(WAITING, *flags)
        datagram, (sender, _) = viewer.recvfrom(100)
        loud.communicate("\n", timeout=30)
        pid = work.read().rows("processes")[0]["pid"]
        assert (sender, *struct.unpack_from("<HHIQ", datagram)) == ("127.0.0.2", 3, 9001, 76, pid)
        assert datagram[20:] == b"app.py\0"
        wait_until(lambda: struct.unpack_from("<i", viewer.recv(100), 16) == (-1,))

    refused = work.cli("run", *flags[:-1], "1.0", "app.py")
    assert (refused.returncode, "cannot announce to Tracy 1.0; name one of" in refused.stderr) == (
        2,
        True,
    )


@pytest.mark.parametrize(
    ("env", "keywords", "expected"),
    [
        ({"TRACY_NO_EXIT": "1"}, {}, None),
        ({"TRACY_PORT": "0"}, {}, None),
        ({"TRACY_PORT": "9000"}, {"disable": "tracy", "tracy_port": 9001}, None),
        ({"TRACY_PORT": "9000", "TRACY_NO_EXIT": "0"}, {}, (9000, False, True)),
        ({"TRACY_PORT": "9000", "TRACY_NO_EXIT": "1"}, {"tracy_port": 9001}, (9001, True, False)),
        ({"TRACY_PORT": "high"}, {}, "TRACY_PORT must be from 1 to 65535"),
        ({}, {"tracy_port": 65536}, "must be from 0 to 65535"),
        ({}, {"tracy_announce": "0.13"}, "needs a port"),
    ],
)
def test_options(monkeypatch, env, keywords, expected):
    monkeypatch.setattr(os, "environ", env)
    if isinstance(expected, str):
        with pytest.raises(OptionError, match=expected):
            make_options(None, **keywords)
    else:
        serving = make_options(None, **keywords)["tracy"]
        assert (
            serving and (serving["port"], serving["no_exit"], serving["takes_variable"])
        ) == expected
