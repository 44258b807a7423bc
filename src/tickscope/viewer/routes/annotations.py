"""Reading and changing annotations. Each answer is the whole list."""

from typing import Any

from tickscope.viewer.annotations import LONGEST_TEXT, Annotation
from tickscope.viewer.parameters import Parameters, RequestError
from tickscope.viewer.routes import route
from tickscope.viewer.shown import Shown


@route("annotations")
def listed(shown: Shown, asked: Parameters) -> dict[str, Any]:
    annotations = sorted(shown.annotations.read().items(), key=lambda item: item[1])
    return {
        "path": shown.annotations.path,
        "annotations": [{"id": key, **annotation._asdict()} for key, annotation in annotations],
    }


@route("annotations", "PUT")
def put(shown: Shown, asked: Parameters) -> dict[str, Any]:
    key, text = asked.text("id", None), asked.text("text", "")
    if len(text) > LONGEST_TEXT:
        raise RequestError(f"an annotation may have {LONGEST_TEXT:,} characters at most")
    annotation = Annotation(*asked.time_range(is_required=True), text)
    asked.check_all_used()
    shown.annotations.put(key, annotation)
    return listed(shown, asked)


@route("annotations", "DELETE")
def delete(shown: Shown, asked: Parameters) -> dict[str, Any]:
    if (key := asked.text("id", None)) is None:
        raise RequestError("id is missing")
    asked.check_all_used()
    shown.annotations.remove(key)
    return listed(shown, asked)
