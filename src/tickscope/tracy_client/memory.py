"""Tracy's `alloc` and `free`. An object that is no integer stands for its own address."""

from builtins import id as _address_of
from typing import Any

from tickscope.recorder import _native
from tickscope.tracy_client import names

_ABSENT: Any = object()


def _address(ptr: Any, given_object: Any) -> Any:
    if (ptr is _ABSENT) == (given_object is _ABSENT):
        raise TypeError("give either ptr or object")
    if ptr is _ABSENT:
        return _address_of(given_object)
    # Arrays have `__index__` too, though only that of a single integer works.
    is_integer = hasattr(type(ptr), "__index__") and not hasattr(type(ptr), "__len__")
    return ptr if is_integer else _address_of(ptr)


def _frames(depth: int | None) -> int:
    """One more, for our own frame, which the collector leaves out."""
    return 0 if depth is None or not names.as_depth(depth) else depth + 1


def alloc(
    ptr: object = _ABSENT,
    size: int = _ABSENT,
    name: str | None = None,
    id: int | None = None,
    depth: int | None = None,
    *,
    object: object = _ABSENT,
) -> int | None:
    """Record an allocation in the pool with that id or name. A name gets the pool's id back."""
    if size is _ABSENT:
        raise TypeError("alloc() needs the argument 'size'")
    address = ptr if type(ptr) is int and object is _ABSENT else _address(ptr, object)
    if id is not None:
        if id in names.by_id:
            _native.alloc(address, size, names.by_id[id], stack=_frames(depth))
        return None
    pool_id = None if name is None else names.id_of(name)
    pool = None if pool_id is None else names.by_id[pool_id]
    _native.alloc(address, size, pool, stack=_frames(depth))
    return pool_id


def free(
    ptr: object = _ABSENT,
    id: int | None = None,
    depth: int | None = None,
    *,
    object: object = _ABSENT,
) -> bool:
    """Record a free. False if no pool has that id."""
    address = ptr if type(ptr) is int and object is _ABSENT else _address(ptr, object)
    if id is not None and id not in names.by_id:
        return False
    _native.free(address, None if id is None else names.by_id[id], stack=_frames(depth))
    return True
