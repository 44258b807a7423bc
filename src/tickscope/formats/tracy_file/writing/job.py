"""What the writers of all parts of a `.tracy` file share."""

from tickscope.formats.tracy_file.versions import Version
from tickscope.formats.tracy_file.writing.locations import Locations
from tickscope.formats.tracy_file.writing.origin import Origin
from tickscope.formats.tracy_file.writing.stacks import Stacks
from tickscope.formats.tracy_file.writing.threads import Threads
from tickscope.query.explorer import Explorer


class Job(Origin):
    def __init__(self, trace: Explorer, version: Version) -> None:
        super().__init__(trace, version)
        self.threads, self.locations, self.stacks = Threads(self), Locations(self), Stacks(self)
