"""The zones and counters of GPUs."""

from tickscope.formats.gpu_runs import GpuRuns, GpuZone
from tickscope.formats.stacks import FIRST_STACK_ID
from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file.container import UnreadableError
from tickscope.formats.tracy_file.context import Context
from tickscope.formats.tracy_file.names import PROCESS_ID
from tickscope.formats.tracy_file.strings import site_of
from tickscope.formats.tracy_terms import gpu_context_name
from tickscope.model.tables import Site, Track

_DEEPEST = 1 << 16


class Gpus:
    def __init__(self, context: Context) -> None:
        self._context, self._payload, self._sink = context, context.payload, context.sink
        self._has_counters = context.version >= versions.GPU_COUNTERS
        self._next_id = 0
        self._query_times: dict[int, int] = {}  # an id is used again, and the last use counts

    def read(self) -> None:
        payload, names = self._payload, self._context.names
        payload.fields("QQ")  # totals
        for number in payload.each():
            owner, _, _, _, api, index, _ = payload.fields("QBQfB3sQ")
            unnamed = gpu_context_name(api, number)
            name = names.indexed(int.from_bytes(index, "little")) or unnamed
            track_id = names.other_track(Track(PROCESS_ID, name, "gpu"))
            counters = dict(payload.items("q3s")) if self._has_counters else {}
            self._query_times.clear()
            runs = GpuRuns(self._sink, by_thread=True)
            for _ in payload.each():
                self._read_timeline(track_id, runs, payload.number() or owner)
            if self._has_counters:
                self._read_counters(track_id, name, counters)

    def _read_timeline(self, track_id: int, runs: GpuRuns, tid: int) -> None:
        payload, context, cpu_ns, gpu_ns = self._payload, self._context, 0, 0
        thread_id = context.names.track(tid) if tid else 0
        left, begun = [payload.number()], list[tuple[int, ...]]()
        while left[-1] or begun:
            if left[-1]:
                left[-1] -= 1
                cpu_step, gpu_step, location, stack, _, children = payload.fields("qqh3sHQ")
                cpu_ns, gpu_ns = cpu_ns + cpu_step, gpu_ns + gpu_step
                stack = int.from_bytes(stack, "little")
                stack_id = stack and FIRST_STACK_ID + stack
                begun.append((self._next_id, site_of(location), stack_id, cpu_ns, gpu_ns))
                left.append(children)
                self._next_id += 1
                if len(begun) > _DEEPEST:
                    raise UnreadableError("GPU zones are nested too deeply")
                continue
            cpu_step, gpu_step, *queries = payload.fields("qqH" if self._has_counters else "qq")
            cpu_ns, gpu_ns = cpu_ns + cpu_step, gpu_ns + gpu_step
            left.pop()
            zone_id, site_id, stack_id, cpu_start_ns, gpu_start_ns = begun.pop()
            if not context.is_time(cpu_start_ns):
                context.report("bad_times", 1)
                continue
            for query in queries:
                self._query_times[query] = max(self._query_times.get(query, 0), cpu_start_ns)
            cpu_times = (cpu_start_ns, cpu_ns - cpu_start_ns if context.is_time(cpu_ns) else 0)
            zone = GpuZone(zone_id, site_id, track_id, *cpu_times, len(begun), thread_id, stack_id)
            self._sink.row("gpu_zones", *zone)
            if context.is_time(gpu_start_ns) and context.is_time(gpu_ns):
                runs.add(zone, gpu_start_ns, gpu_ns)

    def _read_counters(self, track_id: int, name: str, counters: dict[int, bytes]) -> None:
        """Each is a plot. A file holds the values of at most 65,536 zones, in no order."""
        points, names = list[tuple[int, int, float]](), self._context.names
        for _ in self._payload.each():
            time_ns = self._query_times.get(self._payload.number("H"))
            values = list(self._payload.items("qd"))
            if time_ns is None:
                self._context.report("not_imported", len(values), "GPU counters named no zone")
            else:
                points += [(time_ns, counter, value) for counter, value in values]
        for time_ns, counter, value in sorted(points):
            title = names.indexed(int.from_bytes(counters.get(counter, b""), "little"))
            site = Site("plot", f"{name}: {title or f'counter {counter}'}")
            site_id = self._sink.site(site, (track_id, counter))
            self._sink.row("plots", site_id, names.process_track, time_ns, value)
