"""A made-up Tracy client, for what no packaged one sends. It follows the project's own tables."""

import contextlib
import socket
import struct
import threading
import time

import lz4.block

from tickscope.formats.tracy_wire.protocols import (
    ON_DEMAND,
    ON_DEMAND_RECORD,
    PACKED_WIDTHS,
    QUERY,
    Welcome,
    protocol,
)

_ANSWERS = {
    "string": "StringData",
    "plot_name": "PlotName",
    "frame_name": "FrameName",
    "fiber_name": "FiberName",
}


class Script:
    """Events with absolute times. A text that stands for a key is given one."""

    def __init__(self, version):
        self.protocol, self.data, self.clocks, self.keys = protocol(version), b"", {}, [None]

    def key(self, value):
        self.keys += [value] * (value not in self.keys)
        return self.keys.index(value)

    def encode(self, name, /, tail=b"", **values):
        events = self.protocol.events
        if events[name].clock not in ("", "A"):
            clock = events[name].clock
            step, self.clocks[clock] = values["time"] - self.clocks.get(clock, 0), values["time"]
            if name + "16" in events and step >= 0:
                name += next(suffix for suffix, (_, bias) in PACKED_WIDTHS.items() if step >= bias)
            values["time"] = step - events[name].time_bias * (step >= 0)
        self.clocks["T"] = 0 if name == "ThreadContext" else self.clocks.get("T", 0)
        event = events[name + "8" if len(tail) < events[name].tail_bias else name]
        data = bytes([event.id])
        for field in event.fields:
            value = values.get(field.name, 0)
            value = self.key(value) if isinstance(value, str | tuple) else value
            is_float = field.type[0] == "f"
            data += (
                struct.pack("<" + "fd"[field.size // 8], value)
                if is_float
                else (value % 256**field.size).to_bytes(field.size, "little")
            )
        return data + (len(tail) - event.tail_bias).to_bytes(event.tail_bytes, "little") + tail

    def __call__(self, name, text=None, **values):
        if text is not None:
            self.data += self.encode("SingleStringData", text.encode())
        self.data += self.encode(name, **values)

    def zone(self, name, start, end=None):
        self("ZoneBegin", time=start, location=(name, "function", "file.c", 3))
        if end is not None:
            self("ZoneEnd", time=end)

    def stack(self, *addresses):
        self("CallstackPayload", tail=struct.pack(f"<{len(addresses)}Q", *addresses))

    def answer(self, query, key):
        if query in _ANSWERS:
            return self.encode(_ANSWERS[query], self.keys[key].encode(), key=key)
        if query == "thread_name":
            return self.encode("ThreadName", b"T%d" % key, key=key)
        if query == "location":
            return self.encode(
                "SourceLocation",
                **dict(zip(("name", "function", "file", "line"), self.keys[key], strict=True)),
            )
        if query == "external_name":
            owner = self.encode("TidToPid", thread=key, pid=key // 100)
            return (
                owner
                + self.encode("ExternalThreadName", b"other", key=key)
                + self.encode("ExternalName", b"daemon", key=key)
            )
        if query == "stack_frame":
            data = self.encode("SingleStringData", b"image") + self.encode(
                "CallstackFrameSize", key=key, count=2
            )
            for function in (b"inlined %x" % key, b"real %x" % key):
                data += self.encode("SingleStringData", function) + self.encode(
                    "SecondStringData", b"file.c"
                )
                data += self.encode("CallstackFrame", line=1)
            return data
        return self.encode("AckServerQueryNoop")


def framed(data):
    block = lz4.block.compress(data, store_size=False)
    return len(block).to_bytes(4, "little") + block


class Pretend(threading.Thread):
    """Serves each script to one server. All but the last are cut off once their names are asked."""

    def __init__(self, *scripts, ending="terminate", answers=True, ticks_now=(), **welcome):
        super().__init__(daemon=True)
        self.scripts, self.ending, self.answers, self.ticks_now = (
            scripts,
            ending,
            answers,
            list(ticks_now),
        )
        flags = ON_DEMAND * bool(ticks_now)
        self.welcome = Welcome(
            **{"pid": 7, "program": b"pretend", "flags": flags, "started": int(time.time())}
            | welcome
        )
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.asked = self.listener.getsockname()[1], []
        self.start()

    def run(self):
        with self.listener:
            for script in self.scripts:
                with self._accept(script.protocol) as connection, contextlib.suppress(OSError):
                    self._serve(
                        connection, script, self.ending if script is self.scripts[-1] else "cut"
                    )

    def _accept(self, spoken):
        while True:
            connection, _ = self.listener.accept()
            if connection.recv(12, socket.MSG_WAITALL) == b"TracyPrf" + spoken.version.to_bytes(
                4, "little"
            ):
                record = ON_DEMAND_RECORD.pack(0, self.ticks_now.pop(0)) if self.ticks_now else b""
                connection.sendall(b"\1" + spoken.welcome.pack(*self.welcome) + record)
                return connection
            with connection:
                connection.sendall(b"\2")

    def _serve(self, connection, script, ending):
        if isinstance(ending, bytes):
            return connection.sendall(framed(script.data) + ending)
        connection.sendall(
            framed(script.data + script.encode("Terminate") * (ending == "terminate"))
        )
        while query := connection.recv(QUERY.size, socket.MSG_WAITALL):
            number, key, _ = QUERY.unpack(query)
            self.asked.append(name := script.protocol.queries[number])
            if self.answers and name != "end":
                connection.sendall(framed(script.answer(name, key)))
            if ending == "cut" and self.asked.count("string") % 3 == 0 and name == "string":
                break
        return None
