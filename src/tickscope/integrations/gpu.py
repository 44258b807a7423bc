"""GPU zones for any back end: it says what it submitted, and later the timestamps.

The collector keeps the clocks together and pairs the rest, in `collector/events/gpus.py`.
"""

from __future__ import annotations

import itertools
import math
import os
import sys
import time
from _thread import get_native_id
from operator import index

from tickscope.model.errors import OptionError
from tickscope.recorder import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

__all__ = ["Context", "Run", "Zone", "now"]

_LONGEST_NAME = 4096
_CALIBRATION_SECONDS = 0.1
_ANNOUNCEMENT_SECONDS = 0.25  # for a collector that takes over from one that died
_numbers = itertools.count(1)


def now() -> int:
    """This moment on the recording's clock, in a unit of its own."""
    return _native.flow_moment()


def _signed(ticks: int) -> int:
    return (index(ticks) + 2**63) % 2**64 - 2**63


def current_recording() -> object:
    """Something that differs from one recording to the next."""
    return getattr(sys.modules.get("tickscope.recorder.session"), "current", None)


class Zone:
    """A stretch of commands, from now until `end`. `stacklevel` is as for `warnings.warn`."""

    __slots__ = ("_began", "_depth", "_ended", "_site", "_thread")

    def __init__(
        self, name: str, *, depth: int = 0, color: int | None = None, stacklevel: int = 1
    ) -> None:
        check(name, color)
        frame = sys._getframe()
        for _ in range(stacklevel):
            frame = frame.f_back or frame
        place = frame.f_code.co_qualname, frame.f_code.co_filename, frame.f_lineno or 0
        self._site = (str.__str__(name)[:_LONGEST_NAME], *place, color and index(color))
        self._depth, self._thread = index(depth), get_native_id()
        self._began, self._ended = now(), 0

    def end(self) -> None:
        self._ended = now()


def check(name: object, color: int | None = None) -> None:
    """Mistakes raise whether or not a recording runs."""
    if not isinstance(name, str):
        raise TypeError(f"a name must be a str, not {type(name).__name__}")
    if color is not None and not 0 <= index(color) <= 0xFFFFFF:
        raise ValueError("color must be from 0 to 0xFFFFFF")


class Run:
    """A zone that was submitted, and waits for its timestamps."""

    __slots__ = ("_is_first", "_key", "_zone")

    def __init__(self, zone: Zone) -> None:
        self._key, self._zone, self._is_first = next(_numbers), zone, bool(zone._began)

    def resolve(self, start: int, end: int, *, queued: int | None = None) -> None:
        """In the GPU's ticks. `queued` is for APIs that stamp the submission too."""
        ticks = _signed(start), _signed(end), None if queued is None else _signed(queued)
        _native.write_fact("gpu", "times", self._key, self._zone._ended * self._is_first, *ticks)

    def lose(self, reason: str = "") -> None:
        """Its timestamps will never come. The reason goes into the table of problems."""
        _native.write_fact("gpu", "lost", self._key, str(reason))


class Context:
    """A queue of a GPU, whose clock ticks every `period_ns` and wraps at `bits`."""

    def __init__(self, name: str, *, period_ns: float = 1.0, bits: int = 64) -> None:
        check(name)
        if not (1e-6 <= period_ns < math.inf and 0 < index(bits) <= 64):
            raise OptionError("a GPU's clock needs a period above 0, and from 1 to 64 bits")
        self.name, self._clock = str.__str__(name)[:_LONGEST_NAME], (float(period_ns), index(bits))
        self._number, self._pid = next(_numbers), os.getpid()
        self._announced: tuple[object, float] = (None, 0)  # to which recording, and until when
        self._calibrated: tuple[object, float] = (None, 0)

    @property
    def is_active(self) -> bool:
        """Whether zones are wanted. The child of a fork must not touch its parent's GPU."""
        return _native.is_live() and os.getpid() == self._pid

    def wants_calibration(self) -> bool:
        """True ten times a second, and at the start of each recording."""
        recording, due = self._calibrated
        if not self.is_active or (recording is current_recording() and time.monotonic() < due):
            return False
        self._calibrated = (current_recording(), time.monotonic() + _CALIBRATION_SECONDS)
        return True

    def calibrate(self, read_ticks: Callable[[], int]) -> None:
        """For a GPU whose clock the CPU can read."""
        for _ in range(3 if self.is_active else 0):  # the first is slow, and any may be preempted
            before = now()
            ticks = read_ticks()
            self.observe(ticks, before, now())

    def observe(self, ticks: int, earliest: int, latest: int, *, is_prompt: bool = True) -> None:
        """The GPU's clock showed `ticks` between two moments from `now`.

        It is not prompt if other work may have held it up for long after the first.
        """
        if self._announce():
            moments = index(earliest), index(latest)
            _native.write_fact(
                "gpu", "clock", self._number, _signed(ticks), *moments, bool(is_prompt)
            )

    def submit(self, zones: Iterable[Zone], moment: int | None = None) -> list[Run]:
        """`zones` are in the order of their begins. `moment` is from just before the real call."""
        moment, is_wanted, runs = now() if moment is None else index(moment), self._announce(), []
        for zone in zones:
            runs.append(run := Run(zone))
            # Commands that are submitted again were not recorded again.
            began, zone._began = zone._began, 0
            if is_wanted:
                fields = (run._key, zone._depth, began, zone._thread, moment, len(runs) == 1)
                _native.write_fact("gpu", "zone", self._number, *fields, *zone._site)
        return runs

    def out_of_queries(self, remedy: str = "") -> None:
        """Count a zone that was left out."""
        detail = f"zones of {self.name} were left out because its queries ran out"
        if self.is_active:
            _native.write_fact(
                "problem", "no_gpu_queries", f"{detail}; {remedy}" if remedy else detail
            )

    def _announce(self) -> bool:
        if not self.is_active:
            return False
        recording, due = self._announced
        if (recording is not current_recording() or time.monotonic() >= due) and _native.write_fact(
            "gpu", "context", self._number, self.name, *self._clock
        ):
            self._announced = (current_recording(), time.monotonic() + _ANNOUNCEMENT_SECONDS)
        return True
