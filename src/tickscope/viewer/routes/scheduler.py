"""What a thread was doing at a moment, as the scheduler saw it."""

from typing import Any

from tickscope.query.scheduler.moments import ThreadMoment
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.routes import route
from tickscope.viewer.shown import Shown


@route("thread-state")
def thread_state(shown: Shown, asked: Parameters) -> dict[str, Any]:
    track_id, time_ns = asked.identifier("track"), asked.integer("time", None)
    asked.check_all_used()
    explorer = shown.explorer
    moment = ThreadMoment(explorer.lookups, explorer.timeline.pyramids, track_id, time_ns)
    return {**moment.describe(), "track_id": track_id, "time_ns": time_ns}
