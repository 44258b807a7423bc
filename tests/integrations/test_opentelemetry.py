import sys

import pytest
from support import EXAMPLES, need_module

SETUP = """
import asyncio, gc, multiprocessing, time
from opentelemetry import propagate, trace
from opentelemetry.sdk.trace import TracerProvider
from tickscope.integrations.opentelemetry import SpanProcessor
provider = TracerProvider()
provider.add_span_processor(SpanProcessor())
tracer = provider.get_tracer("shop")
"""


@pytest.fixture(autouse=True)
def sdk():
    need_module("opentelemetry")


def test_the_example(work):
    recorded = work.example("spans.py")
    assert recorded.counts == {"take order": 3, "check stock": 3, "ship": 1}
    orders, ship = recorded.zones("take order"), recorded.zone("ship")
    assert {recorded.parent(zone) for zone in recorded.zones("check stock")} == {"take order"}
    assert [recorded.attributes(zone)["order"] for zone in orders] == [0, 1, 2]
    assert recorded.attributes(ship)["parcels"] == 3
    assert '"ship"' in (EXAMPLES / "spans.py").read_text().splitlines()[ship["line"] - 1]
    links = [row for row in recorded.rows("flows") if row["kind"] == "span"]
    for link, order in zip(sorted(links, key=lambda row: row["from_ns"]), orders, strict=True):
        assert (link["from_track"], link["to_track"]) == ("MainThread", "warehouse")
        assert 0 <= link["from_ns"] - order["start_ns"] <= order["dur_ns"]
        assert 0 <= link["to_ns"] - ship["start_ns"] <= ship["dur_ns"]


def test_spans_end_in_any_order_and_keep_what_was_said(work):
    source = """
first = tracer.start_span("first", kind=trace.SpanKind.SERVER, attributes={"n": 1, "tags": ["a"]})
spend(10)
second = tracer.start_span("second")
spend(20)
first.set_attribute("n", 2)
first.update_name("GET /")
first.end()
second.add_link(first.get_span_context())
second.add_link(trace.SpanContext(5, 6, is_remote=True))
spend(40)
second.end()
try:
    with tracer.start_as_current_span("failing"): raise KeyError("k")
except KeyError: pass
tracer.start_span("afterwards", start_time=1).end(end_time=5_000_000_001)
tracer.start_span("dropped")
gc.collect()
spend(80)
tracer.start_span(None).end()
async def job(name, ns):
    with tracer.start_as_current_span(name):
        spend(ns)
        await asyncio.sleep(0)
async def main(): await asyncio.gather(job("a", 100), job("b", 200))
asyncio.run(main())
left = tracer.start_span("crashed", attributes={"url": "/x"})
os._exit(0)
"""
    recorded = work.run(SETUP + source, exact=True, problems=["open_zones", "bad_values"])
    durations = [recorded.zone(name)["dur_ns"] for name in ("first", "second", "dropped")]
    assert durations == [30, 60, 0]
    assert [recorded.zone(name)["run_ns"] for name in "ab"] == [100, 200]
    first = recorded.zone("first")
    said = recorded.attributes(first)
    assert (first["label"], said["n"], said["otel.kind"]) == ("GET /", 2, "server")
    assert (len(said["otel.trace_id"]), len(said["otel.span_id"])) == (32, 16)
    assert "'a'" in said["tags"]
    failing = recorded.attributes(recorded.zone("failing"))
    assert failing["otel.status"] == "error: KeyError: 'k'"
    assert "exception.type=KeyError" in failing["otel.event.0"]
    assert recorded.attributes(recorded.zone("afterwards"))["otel.duration_ns"] == 5_000_000_000
    assert recorded.attributes(recorded.zone("crashed"))["url"] == "/x"
    assert [row["kind"] for row in recorded.rows("flows")].count("span") == 1


def test_a_parent_in_another_process_is_an_arrow(work):
    source = """
def serve(headers):
    with tracer.start_as_current_span("server", propagate.extract(headers)): pass
with tracer.start_as_current_span("client"):
    propagate.inject(headers := {})
    child = multiprocessing.get_context("fork").Process(target=serve, args=[headers])
    child.start(); child.join()
"""
    recorded = work.run(SETUP + source)
    (flow,) = [row for row in recorded.rows("flows") if row["kind"] == "span"]
    ends = [recorded.zone(name)["track_id"] for name in ("client", "server")]
    assert [flow["from_track_id"], flow["to_track_id"]] == ends


def test_a_missing_sdk_is_named(work):
    hide = "import sys; sys.modules['opentelemetry.sdk'] = None"
    command = [sys.executable, "-c", f"{hide}; import tickscope.integrations.opentelemetry"]
    assert work.call(command).stderr.rstrip().endswith("pip install opentelemetry-sdk")


def test_a_parent_in_another_recording_is_joined_by_a_merge(work):
    work.python(
        SETUP
        + """
headers = {}
with ts.record("client.tick"), tracer.start_as_current_span("ask"):
    propagate.inject(headers)
with ts.record("server.tick"), tracer.start_as_current_span("answer", propagate.extract(headers)):
    pass
"""
    )
    assert work.cli("convert", "client.tick", "server.tick", "both.tick").returncode == 0
    both = work.read("both.tick")
    (flow,) = both.rows("flows")
    assert (flow["kind"], both.problems) == ("span", {})
    ends = flow["from_track_id"], flow["to_track_id"]
    assert ends == (both.zone("ask")["track_id"], both.zone("answer")["track_id"])
