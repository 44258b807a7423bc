"""Changing the parameters of Tracy's clients."""

import threading

import pytest
from everything import grouped
from pretend import Pretend, Script
from support import TICKSCOPE, wait_until

from tickscope.viewer import routes
from tickscope.viewer.parameters import Parameters, RequestError
from tickscope.viewer.shown import Shown

pytestmark = pytest.mark.usefixtures("network")

QUIET = {"TRACY_NO_EXIT": "1", "TRACY_NO_SYS_TRACE": "1"}


def ask(shown, method="GET", **given):
    shown.refresh()
    asked = Parameters({name: str(value) for name, value in given.items()})
    return routes.load()["parameters"][method](shown, asked)["parameters"]


@pytest.mark.parametrize(("command", "release"), [("run", "0.13.1"), ("capture", "0.11.1")])
def test_a_real_client_gets_each_change(work, built, command, release):
    probe = [built("probe", release), "steered"]
    if command == "run":
        program = recorder = work.spawn([*TICKSCOPE, "run", "-o", work.output, "--", *probe], QUIET)
    else:
        program = work.spawn(probe, QUIET)
        recorder = work.spawn([*TICKSCOPE, "capture", "-o", work.output])
    wait_until(lambda: work.output.exists() and work.output.stat().st_size)
    shown = Shown(str(work.output))
    wait_until(lambda: len(ask(shown)) == 2)
    assert [(row["name"], row["type"], row["value"]) for row in ask(shown)] == [
        ("speed", "integer", 3),
        ("shadows", "boolean", 1),
    ]
    for name, index, value in (("speed", 7, -(2**31)), ("shadows", 8, 0), ("speed", 7, 12)):
        ask(shown, "PUT", name=name, value=value)
        assert program.stdout.readline() == f"{index} {value}\n"
    for name, value in (("speed", 2**31), ("shadows", 2), ("unknown", 1)):
        with pytest.raises(RequestError):
            ask(shown, "PUT", name=name, value=value)
    assert (program.communicate("")[0], recorder.wait()) == ("", 0)
    found = work.read()
    assert (
        grouped(found.rows("plots"), "name", "value").items()
        >= {
            "parameter speed": [3, -(2**31), 12],
            "parameter shadows": [1, 0],
        }.items()
    )
    assert found.problems == {}
    with pytest.raises(RequestError, match="not being recorded"):
        ask(shown, "PUT", name="speed", value=1)


class Declaring(Script):
    """Tells the names of its parameters only when it may, and keeps what it is told."""

    def __init__(self):
        super().__init__(82)
        self.may_answer, self.told = threading.Event(), []
        self("ParamSetup", id=1, key="reload", type=2)
        self("ParamSetup", id=2, key="speed", type=0, value=3)
        self("ParamSetup", id=3, key="speed", type=0, value=4)

    def answer(self, query, key):
        self.may_answer.wait(60)
        self.told += [divmod(key, 2**32)] * (query == "parameter")
        return super().answer(query, key)


def test_a_late_client_gets_the_settings_but_no_earlier_trigger(work):
    early, late = Declaring(), Declaring()
    ports = ",".join(str(Pretend(each, ending="none").port) for each in (early, late))
    work.spawn([*TICKSCOPE, "capture", "-o", work.output, "-a", "127.0.0.1", "-p", ports])
    early.may_answer.set()
    wait_until(lambda: work.output.exists() and work.output.stat().st_size)
    shown = Shown(str(work.output))
    wait_until(lambda: [row["name"] for row in ask(shown)] == ["reload", "speed", "speed (3)"])
    for count, (name, value) in enumerate([("reload", 0), ("reload", 0), ("speed", 9)], 1):
        ask(shown, "PUT", name=name, value=value)
        wait_until(lambda count=count: len(early.told) == count)
    late.may_answer.set()
    assert (early.told, wait_until(lambda: late.told)) == ([(1, 0), (1, 0), (2, 9)], [(2, 9)])
