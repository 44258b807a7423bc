"""The frames of a call stack."""

from typing import Any

from tickscope.query.stacks import describe_stack
from tickscope.viewer.parameters import Parameters
from tickscope.viewer.routes import route
from tickscope.viewer.shown import Shown


@route("stack")
def stack(shown: Shown, asked: Parameters) -> dict[str, Any]:
    stack_id = asked.identifier("id")
    return {"id": stack_id, "frames": describe_stack(shown.explorer.lookups, stack_id)}
