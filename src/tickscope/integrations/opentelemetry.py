"""OpenTelemetry's spans as zones, and their links as flows."""

from __future__ import annotations

import contextlib
import sys
import time
import weakref
from typing import TYPE_CHECKING, NamedTuple

from tickscope.model.libraries import require
from tickscope.recorder import _native
from tickscope.recorder.places import Place, place

require("opentelemetry.sdk.trace", "opentelemetry-sdk")

from opentelemetry.sdk import trace as sdk  # noqa: E402
from opentelemetry.trace import SpanKind, StatusCode  # noqa: E402

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping
    from types import FrameType

    from opentelemetry.context import Context
    from opentelemetry.trace import Link

__all__ = ["SpanProcessor"]

_PLUMBING = (
    "contextlib",
    "opentelemetry.sdk.",
    "opentelemetry.trace",
    "opentelemetry.util.",
    __name__,
)
_CLOSE_ENOUGH_NS = 1_000_000


class _OpenSpan(NamedTuple):
    zone: _native.OpenZone
    name: str
    attributes: Mapping[str, object]
    link_count: int
    began_ns: int
    watch: object  # a weak reference, which ends the zone if the span is dropped unended


def _caller(span: sdk.Span) -> Place:
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).startswith(_PLUMBING):
        frame = frame.f_back
    tracer = span.instrumentation_scope.name if span.instrumentation_scope else "opentelemetry"
    if frame is None:
        return place(tracer)
    return place(tracer, frame.f_code.co_qualname, frame.f_code.co_filename, frame.f_lineno)


def _arrive(links: Iterable[Link]) -> None:
    for link in links:
        _native.end_flow(link.context.span_id, True)  # its start may be in no recording


def _outcome(span: sdk.ReadableSpan, opened: _OpenSpan) -> Iterator[tuple[str, object]]:
    """The attributes that were not known at the start."""
    for key, value in (span.attributes or {}).items():
        if key not in opened.attributes or opened.attributes[key] != value:
            yield key, value
    if span.status.status_code is not StatusCode.UNSET:
        parts = span.status.status_code.name.lower(), span.status.description
        yield "otel.status", ": ".join(filter(None, parts))
    start_ns = span.start_time or 0
    for number, event in enumerate(span.events):
        fields = (event.attributes or {}).items()
        told = (f"{key}={value!s}" for key, value in fields if key != "exception.stacktrace")
        after_ms = (event.timestamp - start_ns) / 1e6
        yield f"otel.event.{number}", ", ".join([f"{event.name} after {after_ms:.3f} ms", *told])
    # A span may be given its times afterwards, and a zone cannot.
    claimed_ns = (span.end_time or 0) - start_ns
    if abs(claimed_ns - (time.time_ns() - opened.began_ns)) > _CLOSE_ENOUGH_NS:
        yield "otel.duration_ns", claimed_ns


class SpanProcessor(sdk.SpanProcessor):
    """Add it to a `TracerProvider`. With no recording it does nothing."""

    def __init__(self) -> None:
        self._open: dict[tuple[int, int], _OpenSpan] = {}

    def on_start(self, span: sdk.Span, parent_context: Context | None = None) -> None:
        if _native.is_live():
            with _counting_failures():
                self._begin(span)

    def on_end(self, span: sdk.ReadableSpan) -> None:
        if self._open:
            with _counting_failures():
                self._end(span)

    def _begin(self, span: sdk.Span) -> None:
        began_ns, ids = time.time_ns(), span.get_span_context()
        zone = _native.begin_zone(_caller(span), span.name)
        key, attributes, links = (ids.trace_id, ids.span_id), {**span.attributes}, span.links
        watch = weakref.ref(span, lambda _: self._open.pop(key, None))
        self._open[key] = _OpenSpan(zone, span.name, attributes, len(links), began_ns, watch)
        _arrive(links)
        if span.parent is not None and span.parent.is_remote:
            _native.end_flow(span.parent.span_id, True)
        _native.start_flow("span", ids.span_id, False)
        zone.set("otel.trace_id", f"{ids.trace_id:032x}")
        zone.set("otel.span_id", f"{ids.span_id:016x}")
        if span.kind is not SpanKind.INTERNAL:
            zone.set("otel.kind", span.kind.name.lower())
        for name, value in attributes.items():  # now, so that a crash does not lose them
            zone.set(name, value)

    def _end(self, span: sdk.ReadableSpan) -> None:
        ids = span.context
        if (opened := self._open.pop((ids.trace_id, ids.span_id), None)) is None:
            return
        _arrive(span.links[opened.link_count :])
        if span.name != opened.name:
            opened.zone.label(span.name)
        for key, value in _outcome(span, opened):
            opened.zone.set(key, value)
        opened.zone.end()


@contextlib.contextmanager
def _counting_failures() -> Iterator[None]:
    """The SDK checks little, and would pass our exceptions on to the program."""
    try:
        yield
    except Exception:
        _native.write_fact("problem", "bad_values", "a span could not be read")
