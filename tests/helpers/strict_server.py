"""A Tracy server for every version, which fails on whatever a stock one would not survive."""

import contextlib
import socket
import struct
import threading
from collections import Counter, defaultdict, deque
from types import SimpleNamespace

import lz4.block

from tickscope.formats.tracy_serving.connection import Connection, greet
from tickscope.formats.tracy_serving.recording import Recording
from tickscope.formats.tracy_wire import protocols
from tickscope.formats.tracy_wire.protocols import LARGEST_FRAME, MAGIC, QUERY, Welcome

_WINDOW = 2000  # of unanswered queries
_TEXT_ANSWERS = ("string", "thread_name", "plot_name", "frame_name", "fiber_name")


class Server:
    def __init__(self, peer, version):
        self.peer, self.protocol = peer, protocols.protocol(version)
        peer.settimeout(30)
        peer.sendall(MAGIC + version.to_bytes(4, "little"))
        assert self._take(1) == b"\1"
        layout = self.protocol.welcome
        self.welcome = Welcome(*layout.unpack(self._take(layout.size)))
        self._events = list(self.protocol.events.values())
        self._slots, self._clocks, self._thread = {}, Counter(), 0
        self._asked, self._unsent, self.unanswered = set(), deque(), 0
        self._location_order, self._frame_address = deque(), None
        self.has_ended, self.counts = False, Counter()
        self.texts, self.locations, self.stack_frames, self.sources = {}, {}, {}, {}
        self.stacks, self.latest = defaultdict(list), Counter()
        self.zones, self.messages, self.app_info, self.samples = [], [], [], []
        self.inline_locations = set()
        self.plots, self.styles, self.frames = defaultdict(list), {}, defaultdict(list)
        self.images, self.sections, self.locks = {}, {}, {}
        self.allocations, self._live = [], {}

    def _take(self, count):
        data = b""
        while len(data) < count:
            data += (part := self.peer.recv(count - len(data)))
            assert part, "the client closed the connection"
        return data

    def ask(self, query, key=0, extra=0):
        self._unsent.append(QUERY.pack(self.protocol.queries.index(query), key, extra))

    def ask_for_source(self, request, path):
        data = path.encode() + b"\0"
        self.ask("upload", len(data))
        for start in range(0, len(data), 12):
            self.ask(
                "upload_part", *struct.unpack("<QI", data[start : start + 12].ljust(12, b"\0"))
            )
        self.ask("source", request)

    def want(self, query, key):
        if (query, key) not in self._asked:
            self._asked.add((query, key))
            self._location_order += [key] * (query == "location")
            self.ask(query, key)
        return key

    def read_until(self, condition):
        while not condition():
            batch = [
                self._unsent.popleft()
                for _ in range(min(len(self._unsent), _WINDOW - self.unanswered))
            ]
            self.unanswered += len(batch)
            self.peer.sendall(b"".join(batch))
            block = self._take(int.from_bytes(self._take(4), "little"))
            self._decode(lz4.block.decompress(block, uncompressed_size=LARGEST_FRAME))
        return self

    def read_all(self):
        return self.read_until(lambda: self.has_ended and not self.unanswered and not self._unsent)

    def finish(self):
        self.read_all()
        assert not self._slots
        assert not any(self.stacks.values())
        assert len(self.locations) <= 32_765
        assert len(self.inline_locations) <= 32_767
        self.peer.sendall(QUERY.pack(0, 0, 0))
        self.peer.close()
        return self

    def _decode(self, data):
        at = 0
        while at < len(data):
            event, values = self._events[data[at]], {}
            for field in event.fields:
                raw = data[at + field.offset : at + field.offset + field.size]
                number = int.from_bytes(raw, "little", signed=field.type[0] == "i")
                values[field.name] = struct.unpack("<d", raw)[0] if field.type == "f64" else number
            at += event.size
            if event.tail_bytes:
                length = (
                    int.from_bytes(data[at : at + event.tail_bytes], "little") + event.tail_bias
                )
                at += event.tail_bytes + length
                values["tail"] = data[at - length : at]
            assert at <= len(data), "an event is split"
            if event.clock not in ("", "A"):
                delta = values["time"] + event.time_bias * (values["time"] >= 0)
                values["time"] = self._clocks[event.clock] = self._clocks[event.clock] + delta
            assert 0 <= values.get("time", 0) < 2**47
            values |= {slot: self._slots.pop(slot) for slot in event.takes}
            self.counts[event.name] += 1
            self._apply(event.kind, SimpleNamespace(**values), values.get)

    def _stage(self, slot, item):
        assert slot not in self._slots
        self._slots[slot] = item

    def _in_order(self, owner, time):
        assert time >= self.latest[owner], f"time goes back in {owner}"
        self.latest[owner] = time

    def _apply(self, kind, event, get):
        if kind.startswith("zone_"):
            self._apply_to_zone(kind, event, get, self.want("thread_name", self._thread))
        elif kind in ("stage_str", "stage_str2"):
            assert b"\0" not in event.tail
            self._stage(kind[6:], event.tail.decode())
        elif kind == "stage_stack":
            addresses = struct.unpack(f"<{len(event.tail) // 8}Q", event.tail)
            assert 0 < len(addresses) < 8192
            self._stage("stack", [self.want("stack_frame", each) for each in addresses])
        elif kind.startswith("stage_"):
            self._stage(kind[6:], get("tail") or get("stack") or self.want("string", event.key))
        elif kind == "thread":
            assert event.thread
            self._thread, self._clocks["T"] = event.thread, 0
        elif not self._apply_answer(kind, event, get):
            self._apply_mark(kind, event, get)

    def _apply_to_zone(self, kind, event, get, thread):
        stack = self.stacks[thread]
        if kind == "zone_begin":
            self._in_order(thread, event.time)
            location = get("loc") or self.want("location", event.location)
            self.inline_locations |= {location} if get("loc") else set()
            zone = {
                "location": location,
                "thread": thread,
                "start": event.time,
                "depth": len(stack),
            }
            stack.append(zone | {"stack": get("tstack")})
        elif kind == "zone_end":
            self._in_order(thread, event.time)
            self.zones.append(stack.pop() | {"end": event.time})
        else:
            stack[-1][kind[5:]] = get("str", get("rgb", get("value")))

    def _apply_answer(self, kind, event, get):
        if kind in _TEXT_ANSWERS:
            assert (kind, event.key) in self._asked
            self.texts[kind, event.key] = event.tail.decode()
        elif kind == "location":
            keys = [self.want("string", key) for key in (event.name, event.function, event.file)]
            self.locations[self._location_order.popleft()] = (*keys, event.line, event.rgb)
        elif kind == "frames_follow":
            self._frame_address = event.key
            return True
        elif kind == "stack_frame":
            self.stack_frames[self._frame_address] = (event.str, event.str2, event.line)
            if event.key:
                self.want("symbol", event.key)
        elif kind == "source":
            self.sources[event.key] = event.tail.decode()
        elif kind == "no_answer" and get("id") is not None:
            self.sources[event.id] = None
        elif kind not in ("symbol", "no_answer", "external_process"):
            return kind == "external_thread"
        self.unanswered -= 1
        assert self.unanswered >= 0
        return True

    def _apply_mark(self, kind, event, get):
        match kind:
            case "terminate":
                self.has_ended = True
            case "app_info":
                self.app_info.append(event.str)
            case "message":
                thread = self.want("thread_name", self._thread)
                self.messages.append(
                    (event.str, event.time, thread, get("rgb"), get("meta"), get("tstack"))
                )
            case "plot":
                assert abs(event.real) < float("inf")
                self.plots[self.want("plot_name", event.key)].append((event.time, event.real))
            case "plot_style":
                self.styles[event.key] = (event.type, event.step, event.fill, event.rgb)
            case "frame" | "frame_start" | "frame_end":
                marks = self.frames[event.key and self.want("frame_name", event.key)]
                assert kind == (
                    ("frame_start", "frame_end")[len(marks) % 2] if event.key else "frame"
                )
                self._in_order(("frames", event.key), event.time)
                marks.append(event.time)
            case "image":
                assert event.frame not in self.images
                self.images[event.frame] = (event.width, event.height, event.flip, event.image)
            case "section_enter":
                self.sections[event.id] = (event.str, event.time)
            case "section_leave":
                self.sections[event.id] += (event.time,)
            case "sample" | "wait_sample":
                self._in_order(("samples", event.thread), event.time)
                self.samples.append((kind, event.time, event.stack))
            case "alloc" | "free":
                place = (get("pool"), event.address)
                self._in_order(("pool", place[0]), event.time)
                assert event.address
                assert (place in self._live) == (kind == "free")
                if kind == "alloc":
                    self._live[place] = [*place, event.size, get("sstack"), event.time, None]
                    self.allocations.append(self._live[place])
                else:
                    self._live.pop(place)[-1] = event.time
            case "lock":
                assert event.id not in self.locks
                self.want("location", event.location)
                self.locks[event.id] = SimpleNamespace(name=None, events=[], threads=set())
            case "lock_name":
                self.locks[event.id].name = event.str
            case "lock_mark":
                assert event.thread in self.locks[event.id].threads
                self.want("location", event.location)
            case "ignored":
                pass
            case _:
                lock = self.locks[event.id]
                self._in_order(("lock", event.id), event.time)
                lock.events.append((kind, event.time))
                lock.threads |= {get("thread")} - {None}
                assert len(lock.threads) <= 64

    def place_of(self, zone):
        """Its name, function, file, line and colour."""
        if isinstance(location := zone["location"], bytes):
            color, line = struct.unpack_from("<II", location)
            function, file, name = location[8:].decode().split("\0")
            return name, function, file, line, color
        *keys, line, color = self.locations[location]
        return *(self.texts["string", key] for key in keys), line, color

    def named(self, name):
        return [zone for zone in self.zones if self.place_of(zone)[0] == name]

    def thread_of(self, zone):
        return self.texts["thread_name", zone["thread"]]

    def by_name(self, query, table):
        named = {self.texts.get((query, key)): rows for key, rows in table.items()}
        assert len(named) == len(table), "a server would merge two that have one name"
        return named

    def functions(self, stack):
        return [self.stack_frames[address][0] for address in reversed(stack)]


def connect(port, version):
    return Server(socket.create_connection(("127.0.0.1", port)), version)


@contextlib.contextmanager
def serving(path, owner_pid=0):
    """A socket on which a thread plays a trace, and a list that gets the outcome."""
    ours, theirs = socket.socketpair()
    outcomes = []

    def serve():
        with theirs:
            try:
                recording = Recording(str(path), owner_pid=owner_pid)
                offered = greet(theirs, recording)
                outcomes.append(offered and Connection(theirs, recording, offered).serve())
            except OSError as error:
                outcomes.append(type(error))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        with ours:
            yield ours, outcomes
    finally:
        thread.join()


def played(path, version):
    with serving(path) as (peer, outcomes):
        server = Server(peer, version).finish()
    assert outcomes == [True]
    return server
