"""OpenTelemetry's spans become zones, and their links arrows.

tickscope run examples/spans.py
"""

import threading
import time

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import Link

from tickscope.integrations.opentelemetry import SpanProcessor

provider = TracerProvider()
provider.add_span_processor(SpanProcessor())
tracer = provider.get_tracer("shop")


def take_order(number: int) -> Link:
    with tracer.start_as_current_span("take order", attributes={"order": number}) as span:
        with tracer.start_as_current_span("check stock"):
            time.sleep(0.002)
        return Link(span.get_span_context())


def ship(orders: list[Link]) -> None:
    with tracer.start_as_current_span("ship", links=orders) as span:
        time.sleep(0.005)
        span.set_attribute("parcels", len(orders))


orders = [take_order(number) for number in range(3)]
threading.Thread(target=ship, args=[orders], name="warehouse").start()
