"""The classes of what tickscope returns, for annotations. Their constructors are not public."""

from tickscope.fleet.fleet import Fleet
from tickscope.query.table import Table
from tickscope.query.trace import Trace

__all__ = ["Fleet", "Table", "Trace"]
