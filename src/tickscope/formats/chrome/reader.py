"""Reads Chrome's JSON into a trace. What has no table of its own is kept as a message or a note."""

import contextlib
import sqlite3
from collections.abc import Callable
from io import BufferedReader
from typing import Any

from tickscope.formats.chrome import stream, values
from tickscope.formats.chrome.marks import Marks
from tickscope.formats.chrome.samples import Samples
from tickscope.formats.chrome.spans import OWN_KEYS, Spans
from tickscope.formats.chrome.threads import Threads
from tickscope.formats.sink import ForeignDamageError, Sink
from tickscope.model.options import LEVELS
from tickscope.model.tables import Site
from tickscope.store.writer import TraceWriter

Event = dict[str, Any]

FRAME_CATEGORY, SECTION_CATEGORY = OWN_KEYS + "frame", OWN_KEYS + "section"
_INSTANTS = ("i", "I", "R", "n", "T", "p")
_OWN_NUMBERS = (OWN_KEYS + "stack_id", OWN_KEYS + "color")
_MOST_NOTES, _LONGEST_NOTE = 1000, 16_000
_SHOWN_ONLY = ("displayTimeUnit", "thread_sort_index", "process_sort_index")


class _Importer:
    def __init__(self, writer: TraceWriter) -> None:
        self._sink, self._report = Sink(writer), writer.report
        self._threads = Threads(writer)
        self._spans, self._samples, self._marks = (
            Spans(self._sink, self._threads),
            Samples(self._sink),
            Marks(self._sink),
        )
        self._first_ns, self._last_ns = 2**63, -(2**63)
        self._note_count = 0
        self.has_array = False
        self.event_count = 0
        self._handlers: dict[str, Callable[[Event, int], None]] = {
            **dict.fromkeys("BEbeSF", self._edge),
            **dict.fromkeys("stf", self._flow),
            "X": self._whole,
            "C": self._counter,
            "P": self._sample,
        }

    def close(self) -> None:
        for part in (self._spans, self._samples, self._marks):
            part.close()

    def take(self, key: str, value: Any) -> None:
        if key in (stream.EVENTS, "samples") and value is None:
            self.has_array = True
        elif key == stream.EVENTS:
            self._event(values.mapping(value))
        elif key == "samples":
            sample = values.mapping(value)
            if (time_ns := self._time_of(sample)) is not None:
                self._samples.add(
                    self._threads.track_of_sample(sample), time_ns, self._samples.stack_of(sample)
                )
        elif key == "stackFrames":
            self._samples.define_frames(values.mapping(value))
        elif key == "systemTraceEvents" and value:
            self._report(
                "not_imported", 1, "the system's own trace, in systemTraceEvents, is not read"
            )
        else:
            self._note(key, value)

    def finish(self) -> None:
        first_ns, last_ns = (
            (self._first_ns, self._last_ns) if self._first_ns <= self._last_ns else (0, 0)
        )
        self._sink.writer.note("imported_from", "Chrome JSON")
        self._sink.writer.note("origin_ns", first_ns)
        self._samples.define_stacks()
        self._spans.write(first_ns, last_ns)
        self._marks.write(first_ns)
        self._samples.write(first_ns)
        self._sink.end_ns = last_ns - first_ns
        self._sink.close()

    def _note(self, key: str, value: Any) -> None:
        if key in _SHOWN_ONLY:
            return
        self._note_count += 1
        if self._note_count > _MOST_NOTES:
            self._report(
                "not_imported", 1, f"metadata past the first {_MOST_NOTES:,} entries is not kept"
            )
        else:
            self._sink.writer.note(
                "app_info", self._cut(f"{values.text(key)}: {values.text(value)}", _LONGEST_NOTE)
            )

    def _cut(self, text: str, longest: int = values.LONGEST_TEXT) -> str:
        if len(text) > longest:
            self._report("cut_texts", 1, f"texts were cut to {longest:,} characters")
        return text[:longest]

    def _reach(self, time_ns: int) -> None:
        self._first_ns, self._last_ns = min(self._first_ns, time_ns), max(self._last_ns, time_ns)

    def _time_of(self, event: Event) -> int | None:
        if (time_ns := values.nanoseconds(event.get("ts"))) is None:
            self._report("bad_events")
        else:
            self.event_count += 1
            self._reach(time_ns)
        return time_ns

    def _event(self, event: Event) -> None:
        if not event:
            return  # writers end an array with {} to spare a comma
        if not isinstance(phase := event.get("ph"), str):
            self._report("bad_events")
        elif phase == "M":
            self._metadata(event)
        elif (time_ns := self._time_of(event)) is not None:
            self._handlers.get(phase, self._instant)(event, time_ns)

    def _metadata(self, event: Event) -> None:
        self.event_count += 1
        key, arguments = _name(event), values.mapping(event.get("args"))
        if key in ("process_name", "thread_name") and "name" in arguments:
            rename = (
                self._threads.name_process if key == "process_name" else self._threads.name_thread
            )
            rename(event, values.text(arguments["name"]))
        else:
            self._note(key, arguments)

    def _zone(self, event: Event) -> tuple[int, list[values.Attribute]]:
        """Its site and its attributes."""
        arguments = dict(values.mapping(event.get("args")))
        file, _, line = values.text(arguments.get("loc", "")).rpartition(":")
        site = Site("zone", _name(event), values.text(event.get("cat") or "") or None)
        if file and line.isascii() and line.isdigit() and len(line) < 10:
            site = site._replace(file=file, line=int(line))
            del arguments["loc"]
        if "tdur" in event:
            arguments["thread_time_ns"] = values.nanoseconds(event["tdur"])
        for key in _OWN_NUMBERS:  # other code trusts their types
            if type(arguments.get(key, 0)) is not int:
                arguments[key.removeprefix(OWN_KEYS)] = arguments.pop(key)
        said = [
            values.attribute(
                values.text(key),
                self._cut(values.text(value)) if isinstance(value, str | list | dict) else value,
            )
            for key, value in arguments.items()
        ]
        if stack_id := self._samples.stack_of(event):
            said.append(values.attribute(OWN_KEYS + "stack_id", stack_id))
        return self._sink.site(site), said

    def _edge(self, event: Event, time_ns: int) -> None:
        is_end, is_async = event["ph"] in "EeF", event["ph"] not in "BE"
        site_id, said = self._zone(event)
        owner = self._threads.process(event) if is_async else self._threads.track(event)
        # The older kind of async event does not nest, and goes by its name too.
        family = _family(event) + (_name(event) if event["ph"] in "SF" else "") if is_async else ""
        self._spans.add_edge(
            owner, family, time_ns, is_end, site_id if event.get("name") or not is_end else 0, said
        )
        self._bound_flow(event, time_ns)

    def _whole(self, event: Event, time_ns: int) -> None:
        dur_ns = values.nanoseconds(event.get("dur"))
        if dur_ns is None or dur_ns < 0 or time_ns + dur_ns >= 2**62:
            site_id, said = self._zone(event)
            self._spans.add_unended(self._threads.track(event), time_ns, site_id, said)
            return
        self._reach(time_ns + dur_ns)
        if event.get("cat") == FRAME_CATEGORY:
            self._marks.frames.add(
                time_ns,
                self._threads.process(event),
                self._sink.site(Site("frame", _name(event))),
                dur_ns,
            )
        elif event.get("cat") == SECTION_CATEGORY:
            self._marks.sections.add(time_ns, self._threads.process(event), _name(event), dur_ns)
        else:
            self._spans.add_whole(
                self._threads.track(event), time_ns, time_ns + dur_ns, *self._zone(event)
            )
            self._bound_flow(event, time_ns)

    def _bound_flow(self, event: Event, time_ns: int) -> None:
        comes_in, goes_out = bool(event.get("flow_in")), bool(event.get("flow_out"))
        if "bind_id" in event and (comes_in or goes_out):
            step = comes_in + (not goes_out)
            self._marks.flow_steps.add(
                values.identity(event["bind_id"]),
                time_ns,
                step,
                self._threads.track(event),
                _name(event),
            )

    def _flow(self, event: Event, time_ns: int) -> None:
        self._marks.flow_steps.add(
            _family(event),
            time_ns,
            "stf".index(event["ph"]),
            self._threads.track(event),
            _name(event),
        )

    def _instant(self, event: Event, time_ns: int) -> None:
        name, arguments = _name(event), dict(values.mapping(event.get("args")))
        if event["ph"] in "iI" and name.lower() == "frame" and not arguments:
            self._marks.frames.add(
                time_ns, self._threads.process(event), self._sink.site(Site("frame", "main")), None
            )
            return
        level = arguments.pop(OWN_KEYS + "level", "info" if event["ph"] in _INSTANTS else "trace")
        site_id = self._sink.site(
            Site("message", "", level=level if level in LEVELS[:-1] else "info")
        )
        text = name if event["ph"] in _INSTANTS else f"[{values.text(event['ph'])}] {name}"
        text = self._cut(f"{text} {values.text(arguments)}" if arguments else text)
        self._marks.messages.add(
            time_ns, self._threads.track(event), site_id, self._samples.stack_of(event), text
        )

    def _counter(self, event: Event, time_ns: int) -> None:
        arguments = values.mapping(event.get("args"))
        counter = _name(event) + (f"[{values.identity(event['id'])}]" if "id" in event else "")
        if not arguments:
            self._report("bad_values")
        for key, given in arguments.items():
            if (value := values.number(given)) is None or (
                type(value) is int and abs(value) > 1e308
            ):
                self._report("bad_values")
                continue
            is_plain = len(arguments) == 1 and key in ("value", counter)
            name = counter if is_plain else f"{counter} {values.text(key)}".strip()
            site = Site(
                "plot", name, format="bytes" if name.endswith("_bytes") else "number", step=True
            )
            self._marks.points.add(
                time_ns, self._threads.track(event), self._sink.site(site), float(value)
            )

    def _sample(self, event: Event, time_ns: int) -> None:
        data = values.mapping(values.mapping(event.get("args")).get("data"))
        if _name(event) in ("Profile", "ProfileChunk"):
            profile = f"{self._threads.process(event)} {values.identity(event.get('id'))}"
            for sampled_ns in self._samples.add_profile(
                profile, self._threads.track(event), time_ns, data
            ):
                self._reach(sampled_ns)
        elif stack_id := self._samples.stack_of(event):
            self._samples.add(self._threads.track(event), time_ns, stack_id)
        else:
            self._instant(event, time_ns)


def _name(event: Event) -> str:
    return "" if event.get("name") is None else values.text(event["name"])


def _family(event: Event) -> str:
    scoped = values.mapping(event.get("id2"))
    identity = scoped.get(
        "global", [event.get("pid"), scoped["local"]] if "local" in scoped else event.get("id")
    )
    return "".join(
        f"{values.identity(part)}\n" for part in (event.get("cat"), event.get("scope"), identity)
    )


def read(file: BufferedReader, writer: TraceWriter) -> None:
    """Raises ForeignDamageError if no event can be had. Later damage is named in the trace."""
    try:
        with contextlib.closing(_Importer(writer)) as importer:
            try:
                for key, value in stream.entries(file):
                    importer.take(key, value)
            except ForeignDamageError as error:
                if not importer.event_count:
                    raise
                writer.report("damaged_input", 1, f"the file was read only up to where {error}")
            problems = writer.definitions.rows["problems"].values()
            if not importer.event_count and (problems or not importer.has_array):
                raise ForeignDamageError("it is JSON, but holds no events of Chrome's trace format")
            importer.finish()
    except sqlite3.OperationalError as error:
        raise OSError(0, f"its events cannot be sorted ({error})") from None
