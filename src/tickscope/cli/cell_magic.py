"""`%%tickscope`, which is to a cell of IPython what `tickscope run` is to a script."""

from __future__ import annotations

import argparse
import ast
import contextlib
import shlex
import sys
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.display import display

import tickscope
from tickscope.cli.recording_flags import add_recording_arguments
from tickscope.cli.reports.summary import summarise
from tickscope.model.errors import TickscopeError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `%%tickscope?`")


def register(shell: Any) -> None:
    parser = _Parser(
        "%%tickscope",
        "%(prog)s [options]",
        "Record this cell, and print a summary.",
        add_help=False,
        allow_abbrev=False,
    )
    add_recording_arguments(parser)

    def magic(line: str, cell: str) -> object:
        return _record(shell, vars(parser.parse_args(_words(line))), cell)

    magic.__doc__ = parser.format_help()
    shell.register_magic_function(magic, "cell", "tickscope")


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError as error:
        raise UsageError(str(error)) from None


def _record(shell: Any, options: dict[str, Any], cell: str) -> object:
    statements, last_expression = _compile(shell, cell)
    is_inline = options["view"] and hasattr(shell, "kernel")
    if is_inline:
        options.update(view=False, view_port=0)
    recording = tickscope.record(**options)
    has_started = False
    try:
        with recording:
            has_started = True
            if is_inline and recording.path:
                with tickscope.open(recording.path) as trace:
                    display(trace)
            exec(statements, shell.user_global_ns, shell.user_ns)
            return eval(last_expression, shell.user_global_ns, shell.user_ns)
    except TickscopeError as error:
        if has_started:
            raise
        raise UsageError(str(error)) from None
    finally:
        if recording.path:
            with contextlib.suppress(TickscopeError, OSError):  # the cell may have removed it
                summarise(recording.path, sys.stdout)


def _compile(shell: Any, cell: str) -> tuple[Any, Any]:
    """Under a name that the shell knows, so that tracebacks and the trace have the source."""
    source = shell.transform_cell(cell)
    name = shell.compile.cache(source, shell.execution_count)
    module = shell.transform_ast(shell.compile.ast_parse(source, name))
    shows_value = module.body and isinstance(module.body[-1], ast.Expr)
    last = module.body.pop().value if shows_value else ast.Constant(None)
    expression = ast.fix_missing_locations(ast.Expression(last))
    return shell.compile(module, name, "exec"), shell.compile(expression, name, "eval")
