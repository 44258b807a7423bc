"""Puts probes into Numba's first form of a function: for its markup, and for `--numba`."""

from __future__ import annotations

import inspect
import itertools
import re
from collections.abc import Iterator
from typing import Any

from numba.core import bytecode, caching, cpu, interpreter, ir, ir_utils, untyped_passes
from numba.core.dispatcher import Dispatcher

from tickscope.integrations.numba import _code_map
from tickscope.integrations.numba._blocks import keywords_of, without_blocks
from tickscope.integrations.numba._probes import MARKUP, Site, probe
from tickscope.model.options import LEVELS
from tickscope.recorder import _native, session
from tickscope.recorder.decorators import SWITCHED_OFF
from tickscope.recorder.filters import module_names

_FIRST_OFFSET = 2  # Numba puts an instruction of its own before the function's
_CONSTANT = ("color", "level")
_choices: set[bool] = set()  # whether `--numba` was on, for what this process has compiled


def is_users(function: Any) -> bool:
    """Not Numba's own, and not made up by it for an array expression or a class."""
    module = getattr(function, "__module__", None)
    is_named = isinstance(module, str) and module.partition(".")[0] != "numba"
    return is_named and hasattr(function, "__code__")


def _marks_all() -> bool:
    current = session.current
    _choices.add(choice := current is not None and current.options["numba"])
    return choice


class _Editor:
    def __init__(self, code: Any) -> None:
        self._code, self._serials = code, itertools.count()
        self._identity = code.func_id
        self._scope = code.blocks[min(code.blocks)].scope
        self._zones: list[Site] = []

    def _site(self, kind: str, function: Any, line: int, **given: Any) -> Site:
        modules = ",".join(module_names(function.__globals__))
        place = (function.__qualname__, function.__code__.co_filename, modules, line)
        return Site(kind, *place, next(self._serials), **given)

    def _site_of(self, function: Any) -> Site:
        """Of a whole function, which may have been decorated."""
        inner = function.__wrapped__ if _native.marking_of(function) else function
        inner = inner.py_func if isinstance(inner, Dispatcher) else inner
        site = self._site("zone", inner, inner.__code__.co_firstlineno)
        if (marking := _native.marking_of(function)) is None:
            return site
        name, options = marking
        color = (options >> 32) - 1 if options >> 32 else None
        return site._replace(name=name, level=LEVELS[options >> 8 & 0xFF], color=color)

    def _assign(self, value: Any, loc: Any, target: Any = None) -> Any:
        return ir.Assign(value, target or self._scope.redefine("$probe", loc), loc)

    def _probe(self, site: Site, loc: Any, values: Any = (), target: Any = None) -> list[Any]:
        """`values` may have None for one that was not given."""
        function = self._assign(ir.Const(probe, loc), loc)
        text = self._assign(ir.Const(site.as_text(), loc), loc)
        nothing = self._assign(ir.Const(None, loc), loc)
        arguments = [text.target, *(value or nothing.target for value in values)]
        call = ir.Expr.call(function.target, arguments, (), loc)
        return [function, text, nothing, self._assign(call, loc, target)]

    def _end(self, zone: Any, loc: Any) -> Any:
        return self._assign(ir.Expr.call(zone, [], (), loc), loc)

    def _definition(self, variable: Any) -> Any:
        """The only one behind any copies. In a `try`, a value is copied along many paths."""
        names, found = [variable.name], []
        for name in names:
            for value in self._code._definitions.get(name, ()):
                if not isinstance(value, ir.Var):
                    found.append(value)
                elif value.name not in names:
                    names.append(value.name)
        return found[0] if len(found) == 1 else None

    def _constant(self, variable: Any) -> Any:
        """The variable itself if it is not one."""
        found = self._definition(variable)
        if isinstance(found, (ir.Const, ir.Global, ir.FreeVar)):
            return found.value
        if isinstance(found, ir.Expr) and found.op == "getattr":
            owner = self._constant(found.value)
            if inspect.ismodule(owner):
                return vars(owner).get(found.attr, variable)
        return variable

    def _markup(self, statement: Any, kind: str) -> list[Any] | None:
        """None leaves the call to Numba, which then says what is wrong with it."""
        call, loc = statement.value, statement.loc
        values, keywords = list(call.args), dict(call.kws)
        if not keywords and (named := re.match(r"\$(\d+)call", statement.target.name)):
            # In a `try`, Numba can lose the names of keywords.
            names = keywords_of(self._identity.code, int(named[1]) - _FIRST_OFFSET)
            keywords = {name: values.pop() for name in reversed(names)}
        try:
            given = inspect.signature(getattr(_native, kind)).bind(*values, **keywords)
        except TypeError:
            return None
        fixed = {
            key: self._constant(given.arguments[key]) for key in _CONSTANT if key in given.arguments
        }
        if call.vararg or any(isinstance(value, ir.Var) for value in fixed.values()):
            return None
        _native.zone(**fixed)  # raises what Python code would get
        site = self._site(kind, self._identity.func, loc.line, **fixed)
        if kind == "zone":
            self._zones.append(site)
        values = [given.arguments.get(key) for key in MARKUP[kind]]
        return self._probe(site, loc, values, statement.target)

    def _decorated_call(self, statement: Any, callee: Any) -> list[Any] | None:
        """Compiled code goes straight to what is beneath the decorator."""
        inner, loc = callee.__wrapped__, statement.loc
        if not isinstance(inner, Dispatcher) or inspect.isgeneratorfunction(inner.py_func):
            return None
        begin = self._probe(self._site_of(callee), loc, (None, None))
        return [*begin, statement, self._end(begin[-1].target, loc)]

    def _replacement(self, statement: Any) -> list[Any] | None:
        call = statement.value if isinstance(statement, ir.Assign) else None
        if not (isinstance(call, ir.Expr) and call.op == "call"):
            return None
        callee = self._constant(call.func)
        if _native.marking_of(callee):
            return self._decorated_call(statement, callee)
        kind = next((name for name in MARKUP if callee is getattr(_native, name)), None)
        return self._markup(statement, kind) if kind else None

    def mark_calls(self, caught: dict[int, set[int | None]]) -> None:
        is_changed = False
        for block in self._code.blocks.values():
            parts = [self._replacement(each) or [each] for each in block.body]
            if sum(map(len, parts)) > len(block.body):
                block.body, is_changed = list(itertools.chain(*parts)), True
        for offset, lines in caught.items():
            block = self._code.blocks.get(offset + _FIRST_OFFSET)
            for site in self._zones:
                if block and site.line in lines:
                    block.body[:0] = self._probe(site._replace(kind="end"), block.loc)
        if is_changed:
            self._code._definitions = ir_utils.build_definitions(self._code.blocks)

    def mark_function(self) -> None:
        """A generator gets a zone for each of its turns."""
        site, first = self._site_of(self._identity.func), self._code.blocks[min(self._code.blocks)]
        begin = self._probe(site, first.loc, (None, None))

        def marked(statement: Any) -> Iterator[Any]:
            if isinstance(statement, ir.Return):
                yield self._end(begin[-1].target, statement.loc)
            yield statement
            if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Yield):
                yield from self._probe(site, statement.loc, (None, None), begin[-1].target)

        for block in self._code.blocks.values():
            block.body = [each for statement in block.body for each in marked(statement)]
        after_arguments = self._identity.arg_count
        first.body[after_arguments:after_arguments] = begin
        self._code._definitions = ir_utils.build_definitions(self._code.blocks)


def _keep_temporaries(reader: Any, lines: set[int | None]) -> None:
    """For `as z`, Numba would store the zone straight in `z`, and lose the copy that ends it."""
    is_needed = reader._var_used_in_binop
    reader._var_used_in_binop = lambda name, value: (
        value.loc.line in lines or is_needed(name, value)
    )


def install() -> None:
    interpret = interpreter.Interpreter.interpret
    translate, index_key = untyped_passes.TranslateByteCode.run_pass, caching.Cache._index_key

    def interpret_markup(self: Any, instructions: Any) -> Any:
        identity = instructions.func_id
        if not is_users(identity.func):
            return interpret(self, instructions)
        if plain := without_blocks(identity.func, identity.code):
            identity = object.__new__(type(identity))
            vars(identity).update(vars(instructions.func_id), code=plain.code)
            instructions = bytecode.ByteCode(identity)
            _keep_temporaries(self, plain.lines)
        code = interpret(self, instructions)
        _Editor(code).mark_calls(plain.caught if plain else {})
        return code

    def translate_and_mark(self: Any, state: Any) -> Any:
        is_changed, function = translate(self, state), state["func_id"].func
        if isinstance(state.get("targetctx"), cpu.CPUContext) and is_users(function):
            _code_map.note_function(function)
            if _marks_all() or _native.marking_of(function):
                _Editor(state["func_ir"]).mark_function()
        return is_changed

    def index_key_with_probes(cache: Any, *arguments: Any) -> Any:
        """Code with probes has its own entry. So has a mix, since a function holds its callees."""
        key = index_key(cache, *arguments)
        if not is_users(cache._py_func):
            return key
        _code_map.note_function(cache._py_func)
        _marks_all()
        if SWITCHED_OFF:
            return (*key, "tickscope off")
        return (*key, "tickscope", *sorted(_choices)) if True in _choices else key

    interpreter.Interpreter.interpret = interpret_markup
    untyped_passes.TranslateByteCode.run_pass = translate_and_mark
    caching.Cache._index_key = index_key_with_probes
