"""Makes zones vanish from code that `torch.compile` traces. Importing this does it.

The operations of a graph are fused and reordered, so a zone has no place in it. Left in, it would
keep its whole function from being compiled.
"""

from __future__ import annotations

from typing import Any, Self

from torch._dynamo import decorators, trace_rules, variables
from torch._dynamo.guards import GuardBuilder
from torch._dynamo.source import AttrSource
from torch._dynamo.variables.builder import VariableBuilder
from torch._dynamo.variables.ctx_manager import ContextWrappingVariable

from tickscope.recorder import _native

_METHODS = ("text", "value", "label", "color", "set")
# The compiler would otherwise trace the recorder's own callbacks.
_OWN_CODE = ("recorder", "model", "integrations.logging", "integrations.torch._following")


class _IdleZone:
    """What the parts of a function that stay in Python get for a zone."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __call__(self, function: object) -> object:
        return function

    def _ignore(self, *arguments: object, **keywords: object) -> None:
        pass

    text = value = label = color = set = _ignore


_IDLE = _IdleZone()


def idle_zone(name: object = None, **options: object) -> object:
    return _IDLE if name is None or isinstance(name, str) else name


class _ZoneVariable(ContextWrappingVariable):  # type: ignore[misc]
    """Unlike a context manager that is merely traced, it lets a graph break inside its block."""

    def enter(self, tracer: Any) -> Self:
        return self

    def exit(self, tracer: Any, *exception: Any) -> Any:
        return variables.ConstantVariable.create(None)

    def call_function(self, tracer: Any, arguments: Any, keywords: Any) -> Any:
        return arguments[0]

    def call_method(self, tracer: Any, name: str, arguments: Any, keywords: Any) -> Any:
        if name in _METHODS:
            return variables.ConstantVariable.create(None)
        return super().call_method(tracer, name, arguments, keywords)

    def python_type(self) -> type:
        return _IdleZone

    def module_name(self) -> str:
        return __name__

    def fn_name(self) -> str:
        return idle_zone.__name__


def _as_zone(builder: Any, zone: object) -> Any:
    builder.install_guards(GuardBuilder.TYPE_MATCH)
    return _ZoneVariable(None, source=builder.source)


def _as_bare_function(builder: Any, marked: Any) -> Any:
    builder.install_guards(GuardBuilder.TYPE_MATCH)
    source = AttrSource(builder.source, "__wrapped__")
    return VariableBuilder(builder.tx, source)(marked.__wrapped__)


_source_of = variables.UserFunctionVariable.get_source


def _source_of_bare_function(variable: Any) -> Any:
    """Methods come this way. The guards of defaults and closures take only a real function."""
    source = _source_of(variable)
    is_marked = source and type(variable.fn) is _native.MarkedFunction
    return AttrSource(source, "__wrapped__") if is_marked else source


variables.UserFunctionVariable.get_source = _source_of_bare_function
for _part in _OWN_CODE:
    trace_rules.add(f"tickscope.{_part}")
for _with_numpy in (False, True):
    VariableBuilder._type_dispatch_impl(_with_numpy).update(
        dict.fromkeys([_native.Zone, _IdleZone], _as_zone)
        | dict.fromkeys([_native.MarkedFunction, _native.MarkedCallable], _as_bare_function)
    )
for _function in (_native.zone, _native.section, _native.frame_span):
    decorators.substitute_in_graph(_function, skip_signature_check=True)(idle_zone)
