"""The processes of a recording and their threads: who they are, and how they ended."""

import os
import select
import shlex
import signal
from dataclasses import dataclass, field

from tickscope.model.system.exits import ExitWatch
from tickscope.model.system.processes import pid_namespace
from tickscope.model.tables import Process, Site, Track
from tickscope.store.writer import TraceWriter


@dataclass
class Member:
    """A process whose events may still be arriving."""

    watch: ExitWatch | None = None
    ended_ns: int | None = None
    wait_status: int | None = None
    cause: str | None = None
    exit_ns: int | None = None  # when its exit handlers had run
    exception: str | None = None
    last_words: str | None = None  # why it stopped recording while still alive
    tracks: dict[int, int] = field(default_factory=dict)  # by the system's thread id
    only_sampled: set[int] = field(default_factory=set)  # those threads that have no stream yet
    names: dict[int, tuple[int, str]] = field(default_factory=dict)  # the same, with their time
    stray_names: set[int] = field(default_factory=set)  # of threads that were gone at a sweep

    @property
    def is_recording(self) -> bool:
        return self.ended_ns is None and self.exit_ns is None

    def is_nameless(self, os_thread: int) -> bool:
        """Whether it has a track, though Python has said nothing of it."""
        return os_thread in self.only_sampled and os_thread not in self.names


def program_name(command: list[str], argument_count: int) -> str:
    """The script or module. `argument_count` is the length of the process's `sys.argv`."""
    if "--multiprocessing-fork" in command:
        return "multiprocessing worker"
    if not 0 < argument_count < len(command):
        return os.path.basename(command[0])
    before, program = command[-argument_count - 1], command[-argument_count]
    if not (before.startswith("-") and before.endswith("c")):
        return os.path.basename(program.removeprefix("-m"))
    helpers = [
        name for name in ("forkserver", "resource_tracker") if f"multiprocessing.{name}" in program
    ]
    return f"multiprocessing {helpers[0]}" if helpers else "python -c"


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def describe_status(wait_status: int) -> tuple[int | None, str | None, str]:
    """The exit code, the signal, and both in words."""
    if os.WIFSIGNALED(wait_status):
        name = signal_name(os.WTERMSIG(wait_status))
        return None, name, f"killed by {name}"
    return os.WEXITSTATUS(wait_status), None, f"exited with code {os.WEXITSTATUS(wait_status)}"


class Processes:
    def __init__(self, writer: TraceWriter, crash_sites: dict[int, Site]) -> None:
        self._writer, self._crash_sites = writer, crash_sites
        self._namespace = pid_namespace()
        self._poller = select.poll()
        self._polled: dict[int, int] = {}  # process ids by descriptor
        self._unpolled: set[int] = set()
        self.rows: dict[int, Process] = writer.definitions.rows["processes"]
        self.members: dict[int, Member] = {}
        self.ended: set[int] = set()  # members whose last events are still to be read
        self.latest_by_pid = {row.pid: process_id for process_id, row in self.rows.items()}
        for process_id, row in self.rows.items():
            if row.end_ns is None:
                self._watch(process_id, row.pid)

    def add_thread(self, track_id: int, process_id: int, os_thread: int) -> int:
        """Returns its track, which is the sampler's if that saw the thread first."""
        member = self.members.setdefault(process_id, Member())
        known = self._writer.definitions.rows["tracks"].get(track_id)
        if known is None and os_thread in member.only_sampled:
            member.only_sampled.remove(os_thread)
            return member.tracks[os_thread]
        member.tracks[known.tid if known else os_thread] = track_id
        if known is None:
            # One that only waits for the GIL is named by another thread, perhaps before this.
            _, name = member.names.get(os_thread, (0, f"thread {os_thread}"))
            self._writer.define("tracks", track_id, Track(process_id, name, tid=os_thread))
        return track_id

    def name_thread(self, process_id: int, time_ns: int, os_thread: int, name: str) -> None:
        member = self.members.setdefault(process_id, Member())
        # Any thread can rename another, so the facts can arrive out of order.
        if time_ns >= member.names.get(os_thread, (0, ""))[0]:
            member.names[os_thread] = (time_ns, name)
        if os_thread in member.tracks:
            track = Track(process_id, member.names[os_thread][1], tid=os_thread)
            self._writer.define("tracks", member.tracks[os_thread], track)

    def announce(
        self,
        process_id: int,
        time_ns: int,
        pid: int,
        parent_pid: int,
        namespace: int,
        command: str,
        argument_count: int,
        python: str,
    ) -> None:
        words = command.split("\0")
        name = program_name(words, argument_count)
        self._writer.define(
            "processes",
            process_id,
            Process(pid, parent_pid, name, shlex.join(words), python, time_ns),
        )
        if namespace != self._namespace:
            return  # its pid means nothing here, so it counts as running to the end
        earlier, later = sorted((self.latest_by_pid.get(pid, process_id), process_id))
        self.latest_by_pid[pid] = later
        self._watch(process_id, pid)
        if earlier != later:
            self.end(earlier, self.rows[later].start_ns, "replaced by exec")

    def end(self, process_id: int, time_ns: int, cause: str | None = None) -> None:
        member = self.members.get(process_id)
        if member is None or member.ended_ns is not None:
            return
        member.ended_ns, member.cause = time_ns, cause
        self.ended.add(process_id)
        self._unpolled.discard(process_id)
        if member.watch is not None:
            member.wait_status = member.watch.wait_status() if cause is None else None
            if member.watch.descriptor is not None:
                self._poller.unregister(member.watch.descriptor)
                del self._polled[member.watch.descriptor]
            member.watch.close()

    def wait(self, seconds: float) -> list[int]:
        """Sleep, unless a process ends. Returns those that have."""
        ended = [self._polled[descriptor] for descriptor, _ in self._poller.poll(seconds * 1000)]
        watches = ((process_id, self.members[process_id].watch) for process_id in self._unpolled)
        return ended + [process_id for process_id, watch in watches if watch and watch.has_ended()]

    def close(self, process_id: int, time_ns: int) -> Process:
        """Store how a process ended, once all its events are read."""
        member = self.members.pop(process_id)
        self.ended.discard(process_id)
        row = self.rows.get(process_id, Process())
        cause = (
            member.last_words or member.cause or ("ended" if member.exit_ns is None else "exited")
        )
        if member.exception is not None:
            cause = f"uncaught {member.exception}"
            self._writer.report(
                "uncaught_exception", 1, f"{describe(row)} ended with {member.exception}"
            )
        self._writer.define("processes", process_id, row._replace(end_ns=time_ns, cause=cause))
        if member.wait_status is not None:
            self.set_status(process_id, member.wait_status)
        return self.rows[process_id]

    def set_status(self, process_id: int, wait_status: int) -> None:
        row = self.rows[process_id]
        if row.exit_code is not None or row.signal is not None:
            return
        exit_code, signal_ended, cause = describe_status(wait_status)
        if (row.cause or "").startswith(("uncaught", "crashed")):
            cause = row.cause or cause
        elif signal_ended and (
            signal_ended != "SIGTERM" or row.parent_pid not in self.latest_by_pid
        ):
            # Pools end their idle workers with SIGTERM as a matter of course.
            site = self._crash_sites.get(process_id)
            place = f" at {site.file}:{site.line}" if site else ""
            self._writer.report("process_killed", 1, f"{describe(row)} was {cause}{place}")
        self._writer.define(
            "processes",
            process_id,
            row._replace(exit_code=exit_code, signal=signal_ended, cause=cause),
        )

    def forget(self, gone: set[int]) -> None:
        for pid in [pid for pid, process_id in self.latest_by_pid.items() if process_id in gone]:
            del self.latest_by_pid[pid]

    def _watch(self, process_id: int, pid: int) -> None:
        member = self.members.setdefault(process_id, Member())
        if member.watch is not None:
            return
        member.watch = ExitWatch(pid)
        if member.watch.descriptor is None:
            self._unpolled.add(process_id)
        else:
            self._polled[member.watch.descriptor] = process_id
            self._poller.register(member.watch.descriptor, select.POLLIN)


def describe(process: Process) -> str:
    return f"{process.name} (pid {process.pid})"
