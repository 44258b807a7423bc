"""Reads Chrome's JSON into a trace. What has no table of its own is kept as a message or a note."""

import contextlib
from collections.abc import Callable
from functools import cache
from io import BufferedReader
from typing import Any

from tickscope.formats.chrome import flows, stream, values
from tickscope.formats.chrome.marks import Marks
from tickscope.formats.chrome.samples import Samples
from tickscope.formats.chrome.spans import NEVER, Spans
from tickscope.formats.chrome.threads import Threads
from tickscope.formats.chrome.zones import OWN_KEYS, Describer
from tickscope.formats.sink import ForeignDamageError, LimitError, Sink
from tickscope.model.options import LEVELS
from tickscope.model.tables import Site
from tickscope.store.writer import TraceWriter

Event = dict[str, Any]

FRAME_CATEGORY, SECTION_CATEGORY = OWN_KEYS + "frame", OWN_KEYS + "section"
COPY_CATEGORY = OWN_KEYS + "copy"  # of what an export has in a second form, for Perfetto
WEIGHT_KEY = OWN_KEYS + "weight_ns"  # of a sample, whose name is then its state
_INSTANTS = ("i", "I", "R", "n", "T", "p")
_FLOW_STEPS = {"s": flows.START, "t": flows.BETWEEN, "f": flows.END}
_MOST_NOTES, _LONGEST_NOTE = 1000, 16_000
_SHOWN_ONLY = ("displayTimeUnit", "thread_sort_index", "process_sort_index")


class _Importer:
    def __init__(self, writer: TraceWriter) -> None:
        self._sink, self._report = Sink(writer), writer.report
        self._threads = Threads(writer)
        self._spans, self._samples, self._marks = (
            Spans(self._sink, self._threads),
            Samples(self._sink, self._threads),
            Marks(self._sink),
        )
        self._flows = flows.Flows(self._sink)
        self._describe = Describer(self._sink, self._samples).describe
        self._site = cache(self._new_site)
        self._first_ns, self._last_ns = 2**63, -(2**63)
        self._note_count = 0
        self.has_array = False
        self.event_count = 0
        self._handlers: dict[str, Callable[[Event, int], None]] = {
            **dict.fromkeys("BE", self._edge),
            **dict.fromkeys("beSF", self._async_edge),
            **dict.fromkeys(_FLOW_STEPS, self._flow),
            "X": self._whole,
            "C": self._counter,
            "P": self._sample,
        }

    def close(self) -> None:
        for part in (self._spans, self._samples, self._marks, self._flows):
            part.close()

    def take(self, key: str, value: Any) -> None:
        if key in stream.STREAMED and not value:
            self.has_array = True
        elif key == stream.EVENTS:
            self._events(value)
        elif key == "samples":
            self._listed_samples(value)
        elif key == "stackFrames":
            self._samples.define_frames(values.mapping(value))
        elif key == "systemTraceEvents" and values.truth(value):
            self._report(
                "not_imported", 1, "the system's own trace, in systemTraceEvents, is not read"
            )
        else:
            self._note(key, value)

    def finish(self) -> None:
        for times in self._samples.settle():
            self._reach(times)
        first_ns, last_ns = (
            (self._first_ns, self._last_ns) if self._first_ns <= self._last_ns else (0, 0)
        )
        self._sink.writer.note("imported_from", "Chrome JSON")
        self._sink.writer.note("origin_ns", first_ns)
        self._samples.define_stacks()
        self._flows.link(first_ns)
        self._spans.write(first_ns, last_ns, self._flows)
        self._flows.finish()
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
            text, writer = f"{values.text(key)}: {values.text(value)}", self._sink.writer
            writer.note("app_info", values.cut(text, writer, _LONGEST_NOTE))

    def _new_site(self, kind: str, name: str, level: str | None = None) -> int:
        site = Site(kind, name, level=level)
        if kind == "plot":
            site = site._replace(format="bytes" if name.endswith("_bytes") else "number", step=True)
        return self._sink.site(site)

    def _reach(self, times: list[int]) -> None:
        if times:
            self._first_ns = min(self._first_ns, min(times))
            self._last_ns = max(self._last_ns, max(times))

    def _listed_samples(self, samples: list[Any]) -> None:
        for sample in (values.mapping(each) for each in samples if each is not None):
            if (time_ns := values.nanoseconds(sample.get("ts"))) is None:
                self._report("bad_events")
                continue
            self.event_count += 1
            self._reach([time_ns])
            self._samples.add_listed(sample, time_ns)

    def _events(self, events: list[Any]) -> None:
        handlers, instant, times = self._handlers, self._instant, []
        for event in events:
            if not event:
                continue  # writers end an array with {} to spare a comma
            if type(event) is not dict:
                self._report("bad_events")
            elif (phase := event.get("ph")) == "M":
                self._metadata(event)
            elif phase in ("P", "X") and event.get("cat") == COPY_CATEGORY:
                continue
            elif type(phase) is not str or (time_ns := values.nanoseconds(event.get("ts"))) is None:
                self._report("bad_events")
            else:
                times.append(time_ns)
                handlers.get(phase, instant)(event, time_ns)
        self.event_count += len(times)
        self._reach(times)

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

    def _edge(self, event: Event, time_ns: int, family: str = "") -> None:
        is_end, (site_id, records, texts) = event["ph"] in "EeF", self._describe(event)
        owner = self._threads.process(event) if family else self._threads.track(event)
        if is_end and not (
            (name := event.get("name")) and (type(name) is str or values.truth(name))
        ):
            site_id = 0
        thread_ns = values.nanoseconds(event["tts"]) if "tts" in event and not family else None
        self._spans.add_edge(owner, family, time_ns, is_end, (site_id, records, texts), thread_ns)
        if "bind_id" in event:
            self._bound_flow(event, time_ns)

    def _async_edge(self, event: Event, time_ns: int) -> None:
        # The older kind does not nest, and goes by its name in place of its category.
        group = f"\n{_name(event)}" if event["ph"] in "SF" else values.identity(event.get("cat"))
        self._edge(event, time_ns, _family(event, group))

    def _whole(self, event: Event, time_ns: int) -> None:
        dur_ns, category = values.nanoseconds(event.get("dur")), event.get("cat")
        if dur_ns is None or dur_ns < 0 or (end_ns := time_ns + dur_ns) >= 2**62:
            dur_ns, end_ns, category = 0, NEVER, None
        elif end_ns > self._last_ns:
            self._last_ns = end_ns
        if category == FRAME_CATEGORY:
            site_id = self._site("frame", _name(event))
            self._marks.frame(time_ns, self._threads.process(event), site_id, dur_ns)
        elif category == SECTION_CATEGORY:
            self._marks.section(time_ns, self._threads.process(event), _name(event), dur_ns)
        else:
            self._spans.add_whole(
                self._threads.track(event), time_ns, end_ns, self._describe(event)
            )
            if "bind_id" in event:
                self._bound_flow(event, time_ns)

    def _bound_flow(self, event: Event, time_ns: int) -> None:
        comes_in, goes_out = (bool(values.truth(event.get(key))) for key in ("flow_in", "flow_out"))
        if comes_in or goes_out:
            step = flows.START if not comes_in else flows.BETWEEN if goes_out else flows.END
            family = values.identity(event["bind_id"])
            self._flows.add(family, time_ns, step, self._threads.track(event), _name(event))

    def _flow(self, event: Event, time_ns: int) -> None:
        step, name = _FLOW_STEPS[event["ph"]], _name(event)
        if step == flows.END and event.get("bp") != "e":
            step = flows.END_AT_NEXT_SPAN
        family = _family(event, f"{values.identity(event.get('cat'))}\n{name}")
        self._flows.add(family, time_ns, step, self._threads.track(event), name)

    def _instant(self, event: Event, time_ns: int) -> None:
        name, arguments = _name(event), values.mapping(event.get("args"))
        if event["ph"] in ("i", "I") and name.lower() == "frame" and not arguments:
            site_id = self._site("frame", "main")
            self._marks.frame(time_ns, self._threads.process(event), site_id, None)
            return
        level = arguments.pop(OWN_KEYS + "level", "info" if event["ph"] in _INSTANTS else "trace")
        site_id = self._site("message", "", level if level in LEVELS[:-1] else "info")
        text = name if event["ph"] in _INSTANTS else f"[{values.text(event['ph'])}] {name}"
        text = f"{text} {values.text(arguments)}" if arguments else text
        track_id, stack_id = self._threads.track(event), self._samples.stack_of(event)
        self._marks.message(
            time_ns, track_id, site_id, stack_id, values.cut(text, self._sink.writer)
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
            track_id = self._threads.track(event)
            self._marks.point(time_ns, track_id, self._site("plot", name), float(value))

    def _sample(self, event: Event, time_ns: int) -> None:
        name, track_id, samples = _name(event), self._threads.track(event), self._samples
        if name in ("Profile", "ProfileChunk"):
            profile = f"{self._threads.process(event)} {values.identity(event.get('id'))}"
            data = values.mapping(values.mapping(event.get("args")).get("data"))
            samples.add_profile(profile, name != "Profile", track_id, time_ns, data)
        elif type(weight_ns := event.get(WEIGHT_KEY)) is int and 0 <= weight_ns < 2**60:
            samples.add(track_id, time_ns, samples.stack_of(event), name == "waiting", weight_ns)
        elif name == "V8Sample":  # an old kind, with addresses that only other events explain
            self._instant(event, time_ns)
        else:
            samples.add(track_id, time_ns, samples.stack_of(event) or samples.stack_named([name]))


def _name(event: Event) -> str:
    return values.name(event.get("name"))


def _family(event: Event, group: str) -> str:
    key = event.get("id")
    if scoped := values.mapping(event.get("id2")):
        key = scoped.get(
            "global", [event.get("pid"), scoped["local"]] if "local" in scoped else key
        )
    return f"{group}\n{values.identity(event.get('scope'))}\n{values.identity(key)}\n"


def read(file: BufferedReader, writer: TraceWriter) -> None:
    """Raises ForeignDamageError if no event can be had. Later damage is named in the trace."""
    with contextlib.closing(_Importer(writer)) as importer:
        try:
            for key, value in stream.entries(file):
                importer.take(key, value)
        except ForeignDamageError as error:
            if isinstance(error, LimitError) or not importer.event_count:
                raise
            writer.report("damaged_input", 1, f"the file was read only up to where {error}")
        problems = writer.definitions.rows["problems"].values()
        if not importer.event_count and (problems or not importer.has_array):
            raise ForeignDamageError("it is JSON, but holds no events of Chrome's trace format")
        importer.finish()
