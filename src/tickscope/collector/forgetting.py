"""What the intake of a flight recording lets go of: threads, processes and their sites."""

from collections.abc import Container

from tickscope.collector import _drain
from tickscope.collector.processes import Member, Processes
from tickscope.sampler import cpus
from tickscope.store.sweep import Sweep


class Lineage:
    """A forked child goes on using the sites of those that it descends from."""

    def __init__(self, processes: Processes) -> None:
        self._rows = processes.rows
        self._parents: dict[int, int] = {}  # pids, until the next sweep
        self._ancestors: dict[int, frozenset[int]] = {}

    def add_fork(self, process_id: int, parent_pid: int) -> None:
        self._parents[process_id] = parent_pid

    def settle(self) -> None:
        """Not at once, since a child's words can be read before its parent's."""
        for process_id, pid in sorted(self._parents.items()):
            earlier = (
                key for key, row in self._rows.items() if row.pid == pid and key < process_id
            )
            parent = max(earlier, default=0)
            self._ancestors[process_id] = self._ancestors.get(parent, frozenset()) | {parent}
        self._parents.clear()

    def needed(self, members: dict[int, Member]) -> set[int]:
        """The processes whose sites may still be used."""
        present = {*self._rows, *members}
        self._ancestors = {key: each for key, each in self._ancestors.items() if key in present}
        return present.union(*self._ancestors.values())


def forget_threads(
    sweep: Sweep, drain: _drain.Drain, processes: Processes, shared: Container[int]
) -> None:
    """The processes in `shared` have a Tracy client, which knows their tracks too."""
    for track_id in sweep.gone_tracks:
        drain.forget_track(track_id)
    living, tracks = set[int](), sweep.rows["tracks"]
    members = {key: each for key, each in processes.members.items() if key not in shared}
    alive = {
        key: set(cpus.threads_of(each.watch.pid) if each.watch else ())
        for key, each in members.items()
    }
    for process_id, member in members.items():
        living.update(member.tracks.get(tid, 0) for tid in alive[process_id])
    for track_id, track in list(tracks.items()):
        is_ours = track.kind == "thread" and track.process_id in members
        if is_ours and track_id not in living and sweep.is_idle(track_id):
            lanes = drain.forget_track(track_id)
            sweep.drop_tracks([] if lanes is None else [track_id, *lanes])
    for process_id, member in members.items():
        # In place, since others hold them.
        for tid in [tid for tid, track_id in member.tracks.items() if track_id not in tracks]:
            del member.tracks[tid]
            member.only_sampled.discard(tid)
        # A name waits one round for its thread's first event.
        strays = member.names.keys() - member.tracks.keys() - alive[process_id]
        for tid in strays & member.stray_names:
            del member.names[tid]
        member.stray_names = strays
