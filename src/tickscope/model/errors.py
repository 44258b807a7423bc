"""Expected failures. Each message names the cause and, where there is one, the remedy."""


class TickscopeError(Exception):
    """Base class of every error that tickscope raises on purpose."""


class OptionError(TickscopeError, ValueError):
    """An option, a filter or a name that cannot be used."""


class QueryError(OptionError):
    """SQL that cannot be run."""


class RecordingError(TickscopeError, RuntimeError):
    """A recording could not be started."""


class OutputExistsError(RecordingError, FileExistsError):
    """The output is there already, and overwriting was not asked for."""


class MissingLibraryError(TickscopeError, ModuleNotFoundError):
    """An optional library is not installed."""


class MissingFeatureError(TickscopeError, RuntimeError):
    """A device lacks what an integration needs, or was made without it."""


class TraceError(TickscopeError):
    """A file cannot be read as a trace."""


class TraceMissingError(TraceError, FileNotFoundError):
    """There is no such file."""
