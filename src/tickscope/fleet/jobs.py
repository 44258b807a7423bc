"""What is asked of each trace. A job runs the same here, in a worker process or on a cluster."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tickscope.formats.opening import explore
from tickscope.model.errors import OptionError, TickscopeError
from tickscope.query.barriers import Calls, Strides, read_calls
from tickscope.query.comparing.profiles import Profile, profile_of
from tickscope.query.explorer import Explorer
from tickscope.query.statistics import Row, Selection

Job = Callable[[Explorer], Any]  # it must survive pickling


class Unreadable(NamedTuple):
    reason: str


def attempt(job: Job, path: str, shown_as: str) -> Any:
    try:
        with explore(path) as trace:
            trace.path = shown_as
            return job(trace)
    except TickscopeError as error:
        return Unreadable(str(error).replace(path, shown_as))
    except Exception as error:  # one trace in hundreds must not end the job, whatever is in it
        return Unreadable(f"cannot read {shown_as}: {type(error).__name__}: {error}")


def profile(selection: Selection, trace: Explorer) -> Profile:
    found = profile_of(trace.lookups, trace.path, selection)
    return found._replace(problems=list(trace.table("problems")))


def calls(strides: Strides, trace: Explorer) -> Calls:
    return read_calls(trace.lookups, strides)


def explained(selection: Selection, question: Row, trace: Explorer) -> tuple[Profile, Row | str]:
    """A trace that lacks what was asked about gives the words for that."""
    try:
        found: Row | str = trace.explain(**question)
    except OptionError as error:
        found = str(error)
    return profile(selection, trace), found
