"""What every handler of one connection's events works with."""

from functools import cached_property

from tickscope.formats.tracy_wire.destination import Destination, Program
from tickscope.formats.tracy_wire.link import Link
from tickscope.formats.tracy_wire.locations import Locations
from tickscope.formats.tracy_wire.questions import Questions
from tickscope.formats.tracy_wire.threads import Threads
from tickscope.model.tables import Track

_MOST_NOTES = 1000


class Peer:
    def __init__(self, link: Link, destination: Destination, program: Program) -> None:
        self.link, self.destination, self.program = link, destination, program
        self.sink, self.writer = destination.sink, destination.writer
        self.process_id = program.process_id
        self.questions = Questions(link)
        self.locations = Locations(link, self.questions, destination)
        self.threads = Threads(self.questions, destination, program)

    def new_track(self, name: str, kind: str) -> int:
        track_id = next(self.destination.track_ids)
        self.writer.define("tracks", track_id, Track(self.process_id, name, kind))
        return track_id

    @cached_property
    def process_track(self) -> int:
        """For what belongs to no thread."""
        return self.new_track("process", "process")

    def note(self, key: str, value: str) -> None:
        """An on-demand client says the same again on each connection."""
        notes = self.program.notes
        if (key, value) not in notes and len(notes) < _MOST_NOTES:
            notes.add((key, value))
            self.writer.note(key, value)


class Handler:
    """Takes some kinds of event, in methods that are marked with `handles`."""

    def __init__(self, peer: Peer) -> None:
        self._peer, self._sink, self._questions = peer, peer.sink, peer.questions

    def finish(self, end_ns: int) -> None:
        """Writes what was still waiting for an event that will not come now."""
