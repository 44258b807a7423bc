"""Turns probes into calls of the functions behind `tickscope.h`.

They are linked by name, and a site is data of the compiled code, so all of it can be cached.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, imputils, lowering, types

from tickscope.integrations.numba._probes import METHODS, Site, ZoneType, probe
from tickscope.model.options import LEVELS
from tickscope.recorder import _native
from tickscope.recorder.decorators import SWITCHED_OFF

_PREFIX = "tickscope_1_"  # the version of `tickscope.h` whose layouts these are
_INT, _WORD, _POINTER = ir.IntType(32), ir.IntType(64), cgutils.voidptr_t
_ZONE = ir.ArrayType(_WORD, 4)
_SLOTS = "tickscope_zones"  # an attribute of an LLVM function


class _Writer:
    """Writes the code of one probe."""

    def __init__(self, context: Any, builder: Any) -> None:
        self._context, self._builder = context, builder
        self._copies: list[Any] = []

    def call(self, name: str, *arguments: Any, result: Any = None) -> Any:
        kind = ir.FunctionType(result or ir.VoidType(), [each.type for each in arguments])
        function = cgutils.get_or_insert_function(self._builder.module, kind, _PREFIX + name)
        return self._builder.call(function, arguments)

    def finish(self) -> None:
        while self._copies:
            self.call("free_copy", self._copies.pop())

    def _constant_text(self, text: str | None) -> Any:
        if text is None:
            return _POINTER(None)
        module, data = self._builder.module, text.encode(errors="backslashreplace") + b"\0"
        name = module.get_unique_name("tickscope.text")
        constant = cgutils.global_constant(module, name, cgutils.make_bytearray(data))
        return constant.bitcast(_POINTER)

    def convert(self, kind: Any, value: Any, number: Any = types.float64) -> Any:
        if isinstance(kind, (types.StringLiteral, types.NoneType)):
            return self._constant_text(getattr(kind, "literal_value", None))
        if not isinstance(kind, types.UnicodeType):
            return self._context.cast(self._builder, value, kind, number)
        text = cgutils.create_struct_proxy(kind)(self._context, self._builder, value)
        copy = self.call("copy_as_utf8", text.data, text.kind, text.length, result=_POINTER)
        self._copies.append(copy)
        return copy

    def site(self, site: Site) -> Any:
        texts = map(self._constant_text, (site.name, site.function, site.file, site.modules))
        level = LEVELS.index(site.level)
        numbers = map(_INT, (site.line, level, -1 if site.color is None else site.color))
        content = ir.Constant.literal_struct([_WORD(0), *texts, *numbers])
        variable = cgutils.add_global_variable(self._builder.module, content.type, "tickscope.site")
        variable.linkage, variable.initializer = "internal", content
        return variable.bitcast(_POINTER)

    def zone(self, site: Site) -> Any:
        slots = vars(self._builder.function).setdefault(_SLOTS, {})
        if site not in slots:
            slots[site] = cgutils.alloca_once(self._builder, _ZONE)
        return self._builder.bitcast(slots[site], _POINTER)

    def begin(self, site: Site, kinds: Any, values: Any) -> None:
        builder, is_active = self._builder, cgutils.true_bit
        if kinds[1] != types.none:
            is_active = self.convert(kinds[1], values[1], types.boolean)
        zone, name = self.zone(site), None
        if isinstance(kinds[0], types.StringLiteral):
            site = site._replace(name=kinds[0].literal_value)
        elif kinds[0] != types.none:
            name = self.convert(kinds[0], values[0])
        with builder.if_then(is_active):
            if name is None:
                self.call("begin", zone, self.site(site))
            else:
                self.call("begin_named", zone, self.site(site), name)


def _lower_probe(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    site, writer = Site.from_text(signature.args[0].literal_value), _Writer(context, builder)
    kinds, values = signature.args[1:], arguments[1:]
    if SWITCHED_OFF:
        pass
    elif site.kind == "zone":
        writer.begin(site, kinds, values)
    elif site.kind == "end":
        writer.call("end", writer.zone(site._replace(kind="zone")))
    elif site.kind == "message":
        writer.call("message", writer.site(site), *map(writer.convert, kinds, values))
    elif site.kind in ("alloc", "free"):
        converted = map(partial(writer.convert, number=types.uintp), kinds, values)
        writer.call("allocated" if site.kind == "alloc" else "freed", *converted)
    else:
        writer.call(site.kind, *map(writer.convert, kinds, values))
    writer.finish()
    return context.get_dummy_value()


def _lower_method(method: str, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if not SWITCHED_OFF:
        writer = _Writer(context, builder)
        given = () if method == "end" else map(writer.convert, signature.args[1:], arguments[1:])
        writer.call(method, writer.zone(signature.args[0].site), *given)
        writer.finish()
    return context.get_dummy_value()


def _end_zones_at_returns(context: Any, function: Any) -> None:
    """An exception and a `yield` are returns too. Ending a zone that is not open does nothing."""
    slots = vars(function).get(_SLOTS, {})
    for block in function.blocks if slots else ():
        if isinstance(block.terminator, ir.Ret):
            builder = ir.IRBuilder(block)
            builder.position_before(block.terminator)
            builder.debug_metadata = block.terminator.metadata.get("dbg")
            for slot in reversed(slots.values()):
                builder.call(_end_if_open(context, function.module), [slot])


def _end_if_open(context: Any, module: Any) -> Any:
    """A function, since a branch in place would split a block that is finished."""
    kind = ir.FunctionType(ir.VoidType(), [_ZONE.as_pointer()])
    function = cgutils.get_or_insert_function(module, kind, "tickscope.end_if_open")
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("alwaysinline")
        builder, (zone,) = ir.IRBuilder(function.append_basic_block()), function.args
        identity = builder.load(cgutils.gep_inbounds(builder, zone, 0, 0))
        with builder.if_then(cgutils.is_not_null(builder, identity), likely=False):
            _Writer(context, builder).call("end", builder.bitcast(zone, _POINTER))
        builder.ret_void()
    return function


def install() -> None:
    for name, address in _native.interface_addresses().items():
        binding.add_symbol(_PREFIX + name, address)
    anything = types.VarArg(types.Any)
    imputils.lower_builtin(probe, types.StringLiteral, anything)(_lower_probe)
    for method in (*METHODS, "end"):
        lower = partial(_lower_method, method)
        imputils.lower_builtin(f"tickscope.{method}", ZoneType, anything)(lower)
    lower_body = lowering.BaseLower.lower_function_body

    def lower_body_and_end_zones(self: Any) -> Any:
        entry = lower_body(self)
        _end_zones_at_returns(self.context, self.function)
        return entry

    lowering.BaseLower.lower_function_body = lower_body_and_end_zones
