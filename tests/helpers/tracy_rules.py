"""Checks a `.tracy` file for all that stock's loader and viewer take on trust.

It follows the format's description, for 0.11.1 and later, and shares only the container with
the code under test.
"""

import struct
from collections import Counter
from itertools import accumulate

from tickscope.formats.tracy_file import container


def payload_of(path):
    with open(path, "rb") as file:
        return b"".join(container.blocks(file))


def _u24(field):
    return int.from_bytes(field, "little")


class Checked:
    """`counts` has the number of items of each kind that can be stripped."""

    def __init__(self, path):
        self._data, self._place, self.counts = payload_of(path), 0, Counter()
        self._stacks_used, self._keys_used, self._indexes_used = {0}, set(), {0}
        self._images_used = []
        for part in (
            self._header,
            self._frames,
            self._strings,
            self._locations,
            self._locks,
            self._messages,
            self._threads,
            self._gpus,
            self._plots,
            self._memory,
            self._stacks_and_images,
            self._scheduler,
            self._symbols,
        ):
            part()
        assert self._place == len(self._data)
        assert max(self._indexes_used) <= len(self.pool)
        assert self._keys_used <= self._keys

    def _read(self, fields):
        values = struct.unpack_from("<" + fields, self._data, self._place)
        self._place += struct.calcsize("<" + fields)
        return values

    def _each(self, field="Q"):
        return range(*self._read(field))

    def _list(self, fields, count="Q"):
        return [self._read(fields) for _ in self._each(count)]

    def _text(self, field="Q"):
        return self._read(f"{self._read(field)[0]}s")[0]

    def _timed(self, fields, at=0, start=0, rows=None):
        rows = self._list(fields) if rows is None else rows
        times = list(accumulate((row[at] for row in rows), initial=start))
        assert times == sorted(times)
        assert times[-1] <= self.last_ns
        return rows

    def _in_order(self, steps):
        """Starts and ends by turns. Only the last end may be open."""
        times = list(accumulate(steps, initial=0))
        times = times[:-1] if times[-1] == -1 else times
        assert times == sorted(times)
        assert times[-1] <= self.last_ns

    def _reference(self, value, flags):
        assert flags in (0, 2, 3)
        if flags:
            (self._indexes_used if flags == 3 else self._keys_used).add(value + (flags == 3))

    def _header(self):
        self.version = self._read("5xBBB")
        self._read("8x" * (self.version < (0, 12, 3)))
        (self.last_ns,) = self._read("16xq42x")
        assert 0 < self.last_ns < 2**47
        texts = [self._text(), self._text(), self._read("16x"), self._text()]
        assert max(map(len, texts)) < 1024

        def level(depth):
            for _ in self._each():
                self._read("I")
                if depth:
                    level(depth - 1)

        level(2 + (self.version >= (0, 11, 2)))
        _, _, key, stack = self._read("QqQI")
        self._keys_used |= {key} - {0}
        self._stacks_used.add(stack)

    def _frames(self):
        sets = self._each()
        assert sets
        for number in sets:
            key, is_continuous = self._read("QB")
            frames = self._list("qi" if is_continuous else "qqi")
            assert (key == 0 and is_continuous and len(frames) >= 2) if number == 0 else key
            self._keys_used |= {key} - {0}
            self._in_order(step for frame in frames for step in frame[:-1])
            self._images_used += [frame[-1] for frame in frames if frame[-1] != -1]
        if self.version >= (0, 13, 5):
            used = {self._read("H")[0]: self._list("12x3s") for _ in self._each()}
            self._indexes_used |= {_u24(text) for items in used.values() for (text,) in items}
            assert set(used) <= {category for (category,) in self._list("H3x")}

    def _strings(self):
        by_handle = {self._read("Q")[0]: self._text() for _ in self._each()}
        self.pool = list(by_handle.values())
        assert not any(b"\0" in text for text in self.pool)
        keyed, named, external = self._list("QQ"), self._list("QQ"), self._list("QQQ")
        assert all(each in by_handle for row in keyed + named + external for each in row[1:])
        self._keys, self._named = set(dict(keyed)), set(dict(named))
        self._tids, self._other_tids = ([tid for (tid,) in self._list("Q")] for _ in "le")
        assert self._tids[0] == 0
        assert len(set(self._tids)) == len(self._tids) <= 65535

    def _locations(self):
        static, keys, dynamic = self._list("QQBQBQB8x"), self._list("Q"), self._list("QBQBQB8x")
        assert keys[0] == (0,)
        assert set(keys[1:]) <= {row[:1] for row in static}
        assert max(len(keys), len(dynamic)) <= 32767
        for row in [row[1:] for row in static] + dynamic:
            for place in (0, 2, 4):
                self._reference(*row[place : place + 2])
        self._known = {*range(-len(dynamic), len(keys))} - {0}
        self._counted, for_gpus = ([key for (key,) in self._list("h8x")] for _ in "cg")
        assert len(set(self._counted)) == len(self._counted)
        self._counted = set(self._counted)
        assert self._counted | set(for_gpus) <= self._known

    def _locks(self):
        for _ in self._each():
            name, location, is_shared, announced = self._read("4x3shBxq8x")
            self._indexes_used.add(_u24(name))
            threads, waiting, held = self._list("Q"), set(), Counter()
            assert (location in self._known, len(threads) <= 64) == (True, True)
            for _, mark, thread, event in self._timed("qhBB", start=announced):
                assert thread < len(threads)
                assert event < (6 if is_shared else 3)
                assert mark in self._known or not mark
                use = (thread, event // 3)
                if event % 3 == 0:
                    waiting.add(use)
                elif event % 3 == 1:
                    waiting.remove(use)
                held[event // 3] += (0, 1, -1)[event % 3]
                assert held[event // 3] >= 0
                self.counts["locks"] += 1

    def _messages(self):
        rows = self._timed("QqQB4x3s" + "2x" * (self.version >= (0, 13, 2)), at=1)
        self._message_order = {row[0]: place for place, row in enumerate(rows)}
        self.counts["messages"] = len(rows)
        for *_, value, flags, stack in rows:
            self._reference(value, flags)
            self._stacks_used.add(_u24(stack))
        self._extras = self._list("3s3s3s3x")
        assert self._extras[0] == (bytes(3),) * 3
        for stack, *texts in self._extras:
            self._stacks_used.add(_u24(stack))
            self._indexes_used |= set(map(_u24, texts))

    def _zones(self):
        left, steps, count = [*self._read("I")], [], 0
        while left[-1] or len(left) > 1:
            if left[-1]:
                left[-1] -= 1
                location, step, extra, children = self._read("hqII")
                assert location in self._counted
                assert extra < len(self._extras)
                self._parents, count = self._parents - bool(children), count + 1
                left.append(children)
                steps.append(step)
            else:
                left.pop()
                steps += self._read("q")
        times = list(accumulate(steps, initial=0))
        while times[-1] == -1:  # only the very last zones may be unfinished
            times.pop()
        assert times == sorted(times)
        assert times[-1] <= self.last_ns
        return count

    def _threads(self):
        (zones, self._parents), claimed = self._read("QQ"), []
        for _ in self._each():
            tid, count = self._read("QQ13x")
            assert tid in self._named
            assert count == self._zones()
            zones -= count
            places = [self._message_order[handle] for (handle,) in self._list("Q")]
            assert places == sorted(places)
            claimed += places
            stacks = [_u24(stack) for _ in "wa" for _, stack in self._timed("q3s")]
            assert 0 not in stacks
            self._stacks_used |= set(stacks)
            self.counts["samples"] += len(stacks)
        assert (zones, self._parents) == (0, 0)
        assert sorted(claimed) == list(range(self.counts["messages"]))

    def _gpus(self):
        has_counters, (_, self._parents) = self.version >= (0, 12, 4), self._read("QQ")

        def zones():
            for _ in (children := self._each()):
                location, stack, thread = self._read("16xh3sH")
                assert (location in self._known, thread < len(self._tids)) == (True, True)
                self._stacks_used.add(_u24(stack))
                has_children = zones()
                self._parents -= has_children
                self._read("16x" + "2x" * has_counters)
            return bool(children)

        for _ in self._each():
            self._indexes_used.add(_u24(*self._read("22x3s8x")))
            if has_counters:
                self._list("11x")
            for _ in self._each():
                self._read("Q")
                zones()
            for _ in self._each() if has_counters else ():
                self._read("H")
                self._list("16x")
        assert self._parents == 0

    def _plots(self):
        for _ in self._each():
            kind, key, least, most = self._read("B7xQdd8x")
            self._keys_used |= {key} if kind != 2 else set()
            values = [value for _, value in self._timed("qd")]
            assert not values or (least, most) == (min(values), max(values))
            self.counts["plots"] += len(values)

    def _memory(self):
        (pools, total), keys = self._read("QQ"), []
        for _ in range(pools):
            key, count, live, freed = self._read("QQQQ")
            rows = self._timed("", at=4, rows=[self._read("qQ3s3sqqHH") for _ in range(count)])
            assert (sum(row[5] >= 0 for row in rows), live + freed) == (freed, count)
            for address, size, stack, free_stack, _, _, *threads in rows:
                assert (abs(address) <= 2**55, size < 2**47) == (True, True)
                assert max(threads) < len(self._tids)
                self._stacks_used |= {_u24(stack), _u24(free_stack)}
            assert self._read("24xQ") == (key,)
            keys.append(key)
            self.counts["memory"] += count
        assert (keys.count(0), total) == (1, self.counts["memory"])
        self._keys_used |= set(keys) - {0}

    def _stacks_and_images(self):
        stacks = [self._list("Q", "H") for _ in self._each()]
        assert (max(self._stacks_used) <= len(stacks), all(stacks)) == (True, True)
        for _ in self._each():
            count, image = self._read("8xB3s")
            assert count
            texts = [text for _ in range(count) for text in self._read("3s3s12x")]
            self._indexes_used |= set(map(_u24, [image, *texts]))
        for reference in self._list("QB"):
            self._reference(*reference)
        self.dictionary = self._text("I")
        for _ in self._each():
            width, height = self._read("HHx")
            self._read(f"{width * height // 2}x")
            self.counts["images"] += 1
        assert sorted(self._images_used) == list(range(self.counts["images"]))

    def _scheduler(self):
        for _ in self._each():
            self._read("Q")
            self.counts["switches"] += len(self._list("35x" + "x" * (self.version >= (0, 11, 3))))
        (total,), slices = self._read("Q"), [row for _ in range(256) for row in self._list("16xH")]
        assert total == len(slices)
        assert all(thread < len(self._other_tids) for (thread,) in slices)
        self.counts["switches"] += total
        self._list("16x")
        self._list("24x")

    def _symbols(self):
        counts, symbols = self._read("QQ"), self._list("Q3s3s4x3s3s4xB3x")
        inlined = sum(row[-1] for row in symbols)
        assert counts == (len(symbols) - inlined, inlined + 1)
        assert len({row[0] for row in symbols}) == len(symbols)
        self._indexes_used |= {_u24(text) for row in symbols for text in row[1:-1]}
        self.code = {self._read("Q")[0]: self._text("I") for _ in self._each()}
        self._list("16x")
        for _ in self._each():
            self._read("Q")
            for _ in range(6):
                self._list("q")
        self.sources = {self._text("I").decode(): self._text("I") for _ in self._each()}
        self.counts["code"], self.counts["sources"] = len(self.code), len(self.sources)
