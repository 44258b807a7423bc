"""The tables that users see, and the forms in which they are stored."""

from typing import NamedTuple

COLUMNS: dict[str, tuple[str, ...]] = {
    name: tuple(columns.split())
    for name, columns in {
        "zones": "name label function file line pid track depth start_ns dur_ns self_ns run_ns "
        "text value open kind level color process_id track_id zone_id parent_id stack_id cpu_ns",
        "frames": "set index pid start_ns dur_ns open process_id",
        "sections": "name pid start_ns dur_ns open process_id",
        "plots": "name pid time_ns value format step fill color process_id track_id",
        "messages": "text level pid track time_ns color file line process_id track_id stack_id",
        "attributes": "zone_id key type value process_id track_id",
        "samples": "pid track time_ns weight_ns state stack process_id track_id stack_id",
        "tasks": "name kind function file line pid start_ns dur_ns run_ns turns longest_ns "
        "longest_at_ns open stack process_id track_id stack_id",
        "turns": "pid track thread start_ns dur_ns process_id track_id thread_id",
        "waits": "kind name pid track holder start_ns dur_ns open stack held_ns holder_stack "
        "holder_function holder_file holder_line process_id track_id holder_id lock_id stack_id "
        "holder_stack_id",
        "holds": "name pid track start_ns dur_ns shared open file line stack process_id track_id "
        "lock_id stack_id",
        "flows": "kind from_track from_ns to_track to_ns from_pid to_pid from_track_id to_track_id",
        "cpu_slices": "cpu pid track start_ns dur_ns reason from_cpu ready_ns woken_by waker "
        "process_id track_id waker_id",
        "cpu_times": "pid track start_ns dur_ns run_ns ready_ns process_id track_id",
        "allocations": "pool address size pid alloc_ns free_ns stack process_id track_id stack_id "
        "weight",
        "gpu_zones": "name context pid start_ns dur_ns cpu_start_ns cpu_dur_ns submit_ns delay_ns "
        "depth lane thread file line process_id track_id thread_id",
        "lock_events": "name event pid track time_ns file line process_id track_id lock_id "
        "stack_id",
        "images": "pid time_ns width height flipped process_id",
        "symbols": "name address size file line image inlined pid process_id",
        "hardware_samples": "event address pid time_ns process_id",
        "processes": "process_id pid parent_pid name command python start_ns end_ns exit_code "
        "signal cause",
        "tracks": "track_id name kind pid tid process_id",
        "stack_frames": "stack_id parent_id function file line image address",
        "problems": "kind count detail",
    }.items()
}


class Site(NamedTuple):
    """Anything that events refer to by name: a zone's place in the source, a plot, a key."""

    kind: str = "zone"
    name: str = "<unknown>"
    function: str | None = None
    file: str | None = None
    line: int | None = None
    level: str | None = None
    color: int | None = None
    format: str = "number"
    step: bool = False
    fill: bool = False


MOST_SITES, MOST_TRACKS = 2_000_000, 1_000_000
LONGEST_TEXT = 256 * 1024
FIRST_NATIVE_ID = 1 << 28  # in a recording, the ids from here on are for Tracy's clients


class Track(NamedTuple):
    process_id: int = 0
    name: str = "<unknown>"
    kind: str = "thread"
    tid: int | None = None


LISTENER_THREAD = "tickscope listener"  # the one that waits for `attach`
# The kinds of track that threads run. A lane has its thread's tid.
TAKING_TURNS = ("lane", "fiber")


class Occupant(NamedTuple):
    """The task that has the lane with this id, until it ends and becomes a row of `tasks`."""

    name: str = "<unknown>"
    number: int = 0  # 0 for none
    kind: int = 0
    start_ns: int = 0
    stack_id: int = 0
    function_id: int = 0


class Process(NamedTuple):
    pid: int = 0
    parent_pid: int | None = None
    name: str = "<unknown>"
    command: str | None = None
    python: str | None = None
    start_ns: int = 0
    end_ns: int | None = None
    exit_code: int | None = None
    signal: str | None = None
    cause: str | None = None


class StackFrame(NamedTuple):
    """Stacks form a tree, so a whole stack is the id of its innermost frame."""

    parent_id: int = 0
    function: str = "<unknown>"
    file: str | None = None
    line: int | None = None
    image: str | None = None
    address: int | None = None  # as a signed number


class Section(NamedTuple):
    process_id: int = 0
    name: str = "<unknown>"
    start_ns: int = 0
    end_ns: int | None = None
    open: bool = True


class Problem(NamedTuple):
    kind: str = "<unknown>"
    total: int = 0
    detail: str = ""


class Note(NamedTuple):
    """A fact about the whole trace, such as its host or a line of application info."""

    key: str = "<unknown>"
    value: str | int | float | None = None


Definition = Site | Track | Occupant | Process | StackFrame | Section | Problem | Note

# Definitions are rows with an id, above 0. A later row with the same id replaces an earlier one.
DEFINITIONS: dict[str, type[Definition]] = {
    "sites": Site,
    "tracks": Track,
    "occupants": Occupant,
    "processes": Process,
    "stack_frames": StackFrame,
    "sections": Section,
    "problems": Problem,
    "notes": Note,
}


class Stored(NamedTuple):
    """How one kind of event other than zones is kept. Columns are int64 unless they say not."""

    tag: bytes
    key: str  # each chunk's header holds this column's range
    columns: str


# An allocation's `weight` is the bytes that it stands for in a sampled pool. 0 means its size.
# Facts that arrive after their row (attributes, frees, GPU times) are keyed by that row's id.
STORED = {
    # `marker_id` is the track that marked the frame, where that is known.
    "frames": Stored(
        b"FRAM", "start_ns", "site_id process_id index start_ns dur_ns open marker_id"
    ),
    "plots": Stored(b"PLOT", "time_ns", "site_id track_id time_ns value:float"),
    "messages": Stored(b"MESG", "time_ns", "site_id track_id time_ns stack_id text:text"),
    "attributes": Stored(b"ATTR", "zone_id", "zone_id site_id track_id type bits text:text"),
    "samples": Stored(b"SAMP", "time_ns", "track_id time_ns weight_ns waiting stack_id"),
    # `held_ns` is a moment at which the holder had it, and `lock_id` tells a site's locks apart.
    "waits": Stored(
        b"WAIT",
        "start_ns",
        "site_id track_id holder_id start_ns dur_ns held_ns stack_id holder_stack_id open lock_id",
    ),
    "holds": Stored(
        b"HOLD", "start_ns", "site_id track_id start_ns dur_ns shared stack_id open lock_id"
    ),
    # A stretch for which a task or fiber ran on the thread `host_id`.
    "turns": Stored(b"TURN", "start_ns", "track_id host_id start_ns dur_ns depth function_id"),
    # Tasks take a track of kind "lane" one after another. `number` counts them there, from 1.
    "tasks": Stored(
        b"TASK",
        "start_ns",
        "track_id number kind start_ns dur_ns run_ns turns longest_ns longest_at_ns open stack_id "
        "function_id name:text",
    ),
    "flows": Stored(b"FLOW", "from_ns", "site_id from_track_id from_ns to_track_id to_ns"),
    # Ends whose other end may be in another recording. `role` is an index into FLOW_ROLES.
    "flow_ends": Stored(b"FEND", "time_ns", "site_id track_id time_ns key role"),
    # `from_cpu` is the CPU before, plus one, if the thread has moved. Codes: thread_states.py.
    "cpu_slices": Stored(
        b"CPUS",
        "start_ns",
        "cpu track_id start_ns dur_ns ready_ns reason state host_id from_cpu woken_by waker_id",
    ),
    "off_cpu": Stored(b"OFFC", "start_ns", "track_id start_ns dur_ns state"),
    # Where switches cannot be had: how long a thread ran, and waited for a CPU, in an interval.
    "cpu_times": Stored(b"CPUT", "start_ns", "track_id start_ns dur_ns run_ns ready_ns"),
    "allocations": Stored(
        b"ALOC", "alloc_ns", "allocation_id site_id track_id address size alloc_ns stack_id weight"
    ),
    "frees": Stored(b"FREE", "allocation_id", "allocation_id free_ns track_id stack_id"),
    # `submit_ns` is 0 where only the recording of the commands is known, as with Tracy's clients.
    "gpu_zones": Stored(
        b"GPUZ",
        "cpu_start_ns",
        "gpu_zone_id site_id track_id cpu_start_ns cpu_dur_ns depth thread_id stack_id submit_ns "
        "submitter_id",
    ),
    "gpu_times": Stored(b"GPUT", "gpu_zone_id", "gpu_zone_id start_ns dur_ns lane"),
    # The same by time, for windows and statistics. Lanes: gpu_lanes.py.
    "gpu_runs": Stored(
        b"GPUR",
        "start_ns",
        "gpu_zone_id start_ns dur_ns lane track_id site_id cpu_start_ns submit_ns",
    ),
    "lock_events": Stored(
        b"LOCK", "time_ns", "site_id track_id time_ns event mark_id stack_id lock_id"
    ),
    "images": Stored(b"IMAG", "time_ns", "process_id time_ns width height flipped dxt1:text"),
    "symbols": Stored(
        b"SYMB", "address", "process_id address size line inlined name:text file:text image:text"
    ),
    "machine_code": Stored(b"CODE", "address", "process_id address code:text"),
    "hardware_samples": Stored(b"HARD", "time_ns", "process_id time_ns address event"),
}

# What an `event` column counts among.
LOCK_EVENTS = (
    "wait",
    "obtain",
    "release",
    "wait_shared",
    "obtain_shared",
    "release_shared",
    "give_up",
)
FLOW_ROLES = ("start", "arrival", "guess")  # a guess is an arrival that need have no start
TASK_KINDS = ("task", "greenlet", "fiber")
HARDWARE_EVENTS = ("cycle", "instruction", "cache_reference", "cache_miss", "branch", "branch_miss")

# The definition table that a column points into.
REFERENCES = {
    "site_id": "sites",
    "track_id": "tracks",
    "mark_id": "sites",
    "marker_id": "tracks",
    "holder_id": "tracks",
    "host_id": "tracks",
    "thread_id": "tracks",
    "waker_id": "tracks",
    "submitter_id": "tracks",
    "from_track_id": "tracks",
    "to_track_id": "tracks",
    "process_id": "processes",
    "stack_id": "stack_frames",
    "holder_stack_id": "stack_frames",
    "function_id": "stack_frames",
}

# An attribute's `type`. Its `bits` hold a bool, an int64 or a double.
VALUE_TYPES = ("none", "bool", "int", "float", "str")
