"""The parameters that the program declared, and changing them while it runs."""

from typing import Any

from tickscope.model.channel import SETTING_SLOTS
from tickscope.model.parameters import PLOT_PREFIX, declared
from tickscope.viewer.parameters import Parameters, RequestError
from tickscope.viewer.routes import route
from tickscope.viewer.shown import Shown


@route("parameters")
def listed(shown: Shown, asked: Parameters) -> dict[str, Any]:
    """`setting` is what the user has asked for, if anything."""
    parameters = declared(shown.explorer.reader.definitions["notes"].values())
    settings = shown.capture.settings(parameters) if shown.capture else {}
    rows = [
        {**each._asdict(), "setting": settings.get(name), "plot": PLOT_PREFIX + name}
        for name, each in parameters.items()
    ]
    return {"parameters": rows}


@route("parameters", "PUT")
def change(shown: Shown, asked: Parameters) -> dict[str, Any]:
    shown.refresh()
    name = asked.text("name", "")
    parameter = declared(shown.explorer.reader.definitions["notes"].values()).get(name)
    if parameter is None:
        raise RequestError(f"the program has declared no parameter {name[:40]!r}", 404)
    value = asked.integer("value", None, parameter.min, parameter.max)
    asked.check_all_used()
    if shown.capture is None:
        raise RequestError("this trace is not being recorded on this machine", 409)
    if not shown.capture.set_parameter(name, value):
        raise RequestError(f"{SETTING_SLOTS} parameters at most can be changed in a recording", 409)
    return listed(shown, asked)
