"""Parameters, as a program sees them."""

import pytest
from everything import grouped
from support import wait_until

import tickscope as ts
from tickscope.model.channel import SETTING_SLOTS
from tickscope.model.parameters import Parameter, declared
from tickscope.store.reader import TraceReader
from tickscope.viewer.capture import Capture

NAME = "größe <b>"


def declarations(path):
    return list(declared(TraceReader(str(path)).definitions["notes"].values()).values())


def capture_of(path):
    return wait_until(lambda: Capture.of(TraceReader(str(path))))


@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "words"),
    [
        (("a", 0.5), {}, TypeError, "an int or a bool, not float"),
        (("a", 1), {"max": "9"}, TypeError, "max must be an int"),
        (("a", True), {"min": 0}, TypeError, "a switch has no min"),
        (("a", 1), {"min": 2}, ValueError, "between min and max"),
        (("a", 2**53), {}, ValueError, "must lie between"),
        (("a" * 201, 1), {}, ValueError, "200 characters"),
        ((3, 1), {}, TypeError, "str"),
        (("a",), {}, TypeError, "default"),
    ],
)
def test_mistakes_raise_with_no_recording_too(arguments, keywords, error, words):
    with pytest.raises(error, match=words):
        ts.parameter(*arguments, **keywords)


def test_a_setting_holds_within_its_limits_and_its_recording(tmp_path):
    def read():
        return ts.parameter(NAME, 5, min=-3, max=9), ts.parameter("on\ud800", False)

    assert read() == (5, False)
    for path in (tmp_path / "first.tick", tmp_path / "second.tick"):
        with ts.record(path, disable="samples,scheduler,usage"):
            seen, capture = [read(), read()], capture_of(path)
            for value in (7, 100, -100):
                assert capture.set_parameter(NAME, value)
                seen += [read(), read()]
            assert capture.set_parameter("on\\ud800", 1)
            assert read()[1] is True
            capture.close()
        assert [number for number, _ in seen] == [5, 5, 7, 7, 9, 9, -3, -3]
        assert read() == (5, False)
        assert declarations(path) == [
            Parameter(NAME, "integer", 5, -3, 9),
            Parameter("on\\ud800", "boolean", 0, 0, 1),
        ]
        with ts.open(path) as trace:
            assert grouped(trace.table("plots"), "name", "value") == {
                f"parameter {NAME}": [5, 7, 9, -3],
                "parameter on\\ud800": [0, 1],
            }


def test_children_get_the_setting_and_plot_it_for_themselves(work):
    source = """
        import subprocess
        print(ts.parameter("size", 1), flush=True)
        input()
        assert ts.parameter("size", 1) == 8
        if not os.fork():
            os._exit(ts.parameter("size", 1))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 8
        script = "import tickscope as ts; exit(ts.parameter('size', 1, max=4))"
        assert subprocess.call([sys.executable, "-c", script]) == 4
        """
    program = work.spawn_run(source)
    assert program.stdout.readline() == "1\n"
    capture = capture_of(work.output)
    capture.set_parameter("size", 8)
    capture.close()
    said = program.communicate("\n")[1]
    assert program.returncode == 0, said
    values = grouped(work.read().rows("plots"), "pid", "value")
    assert sorted(values.values()) == [[1, 8], [4], [8]]
    assert len(declarations(work.output)) == 1


def test_too_many_names_keep_their_defaults_and_are_reported(work):
    source = """
        def read(): return [ts.parameter(f"p{number}", -1) for number in range(300)]
        print(read() == [-1] * 300, flush=True)
        input()
        assert read() == [*range(256), *[-1] * 44]
        """
    program = work.spawn_run(source)
    assert program.stdout.readline() == "True\n"
    capture = capture_of(work.output)
    taken = [capture.set_parameter(f"p{number}", number) for number in range(300)]
    capture.close()
    assert taken == [number < SETTING_SLOTS for number in range(300)]
    said = program.communicate("\n")[1]
    assert program.returncode == 0, said
    assert work.read().problems == {"too_many_parameters": 1}


def test_a_crop_starts_with_the_value_that_was_in_force(work):
    source = """
        for value in (1, 2, 3):
            ts.parameter("size", value)
            spend(100)
        """
    work.run(source, exact=True)
    assert work.cli("convert", work.output, "crop.tick", "--start", "150ns").returncode == 0
    points = [(row["time_ns"], row["value"]) for row in work.read("crop.tick").rows("plots")]
    assert points == [(0, 2), (50, 3)]
    assert declarations(work.folder / "crop.tick") == declarations(work.output)
