"""The frame image that a process showed at a moment.

The answer is a 4-byte length, that much JSON, and the image as DXT1.
"""

from typing import Any

from tickscope.query.images import ImageFinder
from tickscope.viewer.answers import encode_json
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.routes import route
from tickscope.viewer.shown import Shown


@route("image")
def image(shown: Shown, asked: Parameters) -> bytes:
    """It is on show from `from_ns` until `until_ns`. Before the first, `image` is null."""
    finder = ImageFinder(
        shown.explorer.lookups, shown.explorer.timeline, asked.identifier("process")
    )
    shot, coming = finder.around(asked.integer("time", None))
    about: dict[str, Any] = {
        "from_ns": shot and shot.from_ns,
        "until_ns": coming and coming.from_ns,
        "image": None,
    }
    data = b""
    if shot and (pixels := finder.pixels(shot.time_ns)):
        about["image"] = {"time_ns": shot.time_ns, "frame": shot.frame, **pixels._asdict()}
        data = about["image"].pop("dxt1")
    header = encode_json(about)
    return b"".join([len(header).to_bytes(4, "little"), header, data])
