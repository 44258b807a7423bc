import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from types import TracebackType
from typing import (
    Any,
    Literal,
    Self,
    SupportsFloat,
    SupportsIndex,
    SupportsInt,
    TypeAlias,
    TypeVar,
    final,
    overload,
)

from _typeshed import ReadableBuffer

_Level: TypeAlias = Literal["trace", "debug", "info", "warning", "error", "fatal"]
_F = TypeVar("_F", bound=Callable[..., Any] | classmethod[Any, ..., Any] | property)

@final
class Zone:
    def __enter__(self) -> Self: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...
    def __call__(self, function: _F, /) -> _F: ...
    def text(self, text: object, /) -> None: ...
    def value(self, value: SupportsFloat, /) -> None: ...
    def label(self, label: object, /) -> None: ...
    def color(self, color: int, /) -> None: ...
    def set(self, /, **attributes: object) -> None: ...

@overload
def zone(
    name: str | None = None,
    *,
    color: int | None = None,
    active: object = True,
    level: _Level = "info",
    args: bool = False,
    skip: Iterable[str] = (),
    stack: int | None = 0,
) -> Zone: ...
@overload
def zone(
    name: _F,
    *,
    color: int | None = None,
    active: object = True,
    level: _Level = "info",
    args: bool = False,
    skip: Iterable[str] = (),
    stack: int | None = 0,
) -> _F: ...
def frame(name: str | None = None) -> None: ...
def frame_span(name: str) -> AbstractContextManager[None, None]: ...
def section(name: str) -> AbstractContextManager[None, None]: ...
def plot(
    name: str,
    value: SupportsFloat,
    *,
    format: Literal["number", "bytes", "percent"] | None = None,
    step: bool | None = None,
    fill: bool | None = None,
    color: int | None = None,
) -> None: ...
def message(
    text: object, *, level: _Level = "info", color: int | None = None, stack: int | None = 0
) -> None: ...
def alloc(
    address: SupportsIndex, size: SupportsIndex, pool: str | None = None, *, stack: int | None = 0
) -> None: ...
def free(address: SupportsIndex, pool: str | None = None, *, stack: int | None = 0) -> None: ...

class _BaseLock:
    def __init__(self, name: str | None = None) -> None: ...
    def __enter__(self) -> bool: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...
    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool: ...
    def release(self) -> None: ...
    def locked(self) -> bool: ...
    def _at_fork_reinit(self) -> None: ...

# To a type checker they extend the standard locks, so that they fit wherever those are asked for.
class Lock(_BaseLock, threading.Lock): ...  # type: ignore[misc]
class RLock(_BaseLock, threading.RLock): ...  # type: ignore[misc]

class LockMarks:
    def __init__(self, name: str | None = None) -> None: ...
    def wait(self, *, shared: bool = False) -> None: ...
    def obtain(self, *, shared: bool = False) -> None: ...
    def give_up(self) -> None: ...
    def release(self, *, shared: bool = False) -> None: ...
    def _mark(self, event: int, flags: int, ends_wait: bool = False, /) -> None: ...

# For `tickscope.tracy_client`.

class ScopedZone:
    def __init__(
        self,
        name: str | bytes | None = None,
        color: SupportsInt = 0,
        depth: int | None = None,
        active: object = True,
    ) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
    @property
    def is_active(self) -> bool: ...
    def enter(self) -> None: ...
    def exit(self) -> None: ...
    def text(self, text: object) -> bool: ...
    def name(self, name: str | bytes) -> bool: ...
    def color(self, color: SupportsInt) -> None: ...

def tracy_message(message: object, color: SupportsInt = 0) -> bool: ...
def frame_image(rgba: ReadableBuffer, width: int, height: int, lag: int, flipped: bool, /) -> bool:
    """False if these describe no image, whether or not a recording runs."""

# The rest is for the recorder's own Python code.

_Field: TypeAlias = str | float | None
_T = TypeVar("_T")

HEADER_FIELDS: str
SITE_KINDS: str
MONITORING_CALLBACKS: dict[str, Callable[..., object]]  # 3.12 and later

@final
class MarkedFunction: ...

@final
class MarkedCallable: ...

def set_callbacks(**callbacks: Callable[..., object]) -> None: ...
def attach(path: str, /) -> None: ...
def detach() -> None: ...
def resume() -> None:
    """Start recording, as a new process of the attached arena."""

def pause() -> None: ...
def is_live() -> bool: ...
def name_system_thread(name: str, /) -> None: ...
def admit_collector() -> None:
    """Let the collector read this process's memory, where Yama would forbid it."""

def define_site(*fields: _Field) -> int:
    """The new site's id, or -1 if there was no room for it."""

def write_fact(*fields: _Field) -> bool: ...
def forget_sites() -> None:
    """Empty every thread's cache of sites."""

def quietly(function: Callable[..., _T], /, *arguments: object) -> _T:
    """Call `function` unseen by any profiler or debugger, ours included."""

def set_manual_clock(ns: int, /) -> None: ...
def time_clock_reads(clock: int, count: int, /) -> int: ...
def mark(function: _T, name: str | None, options: int, binder: object, mode: int, /) -> _T: ...
def mark_in_place(marked: object, enable: bool, /) -> None: ...
def gc_callback(zone: int, generation: int, collected: int, /) -> Callable[..., None]: ...
def import_hook(
    load: object, timed: bool, watched: frozenset[str], on_loaded: Callable[[str], None], /
) -> object: ...
def configure_auto(enabled: bool, c_calls: bool, max_depth: int, /) -> None: ...
def force_stacks(depth: int, /) -> None: ...
def write_exception(level: int, text: str, traceback: TracebackType, /) -> None: ...
def follow_locks(enable: bool, /) -> bool:
    """False if the standard locks cannot be hooked."""

def name_lock_helpers(
    helper_files: tuple[str, ...],
    plumbing_files: tuple[str, ...],
    threading_file: tuple[str],
    forwarders: tuple[str, ...],
    module_code: str,
    thread_body: str,
    /,
) -> None: ...
def watch_crashes(enable: bool, /) -> None: ...
def track_memory(interval: int, depth: int, python_site: int, numpy_site: int, /) -> None:
    """An interval of 0 records every allocation."""

def watch_gil(safe_seccomp_mode: int, /) -> bool:
    """Record waits for the GIL until the next `pause`. False if they cannot be intercepted."""

def track_numpy(array_api: object, /) -> bool:
    """False if this NumPy has no allocator that can be hooked."""

def untrack_memory() -> bool:
    """False if another tool had taken the hooks out."""

# CPython 3.11 only.
def start_profiling() -> int:
    """Hook all threads. Returns how many have another profiler."""

def stop_profiling() -> None: ...
def is_profiling() -> bool: ...
def watch_generators(enable: bool, /) -> None: ...
