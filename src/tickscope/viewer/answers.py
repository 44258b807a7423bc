"""Turns what a route returns into a response."""

import json
from typing import Any

from starlette.responses import Response

from tickscope.model.json_values import json_value


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return json_value(value)


def encode_json(value: Any) -> bytes:
    try:
        return json.dumps(value, allow_nan=False, separators=(",", ":")).encode()
    except ValueError:
        return encode_json(_finite(value))


def answer(value: Any, status: int = 200) -> Response:
    if isinstance(value, bytes):
        return Response(value, status, media_type="application/octet-stream")
    return Response(encode_json(value), status, media_type="application/json")


def refusal(reason: str, status: int) -> Response:
    return answer({"error": reason}, status)
