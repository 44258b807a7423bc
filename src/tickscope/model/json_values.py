"""JSON has no NaN or infinity, so those become strings that `float()` and `Number()` read."""

import json
import math
from typing import Any


def json_value(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
