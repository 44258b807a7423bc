"""A zone for each step of an optimizer, and a frame from one step to the next."""

from __future__ import annotations

from _thread import get_ident
from typing import Any

from torch.optim import Optimizer

from tickscope.integrations.torch._following.intercepts import Intercepts, place_of
from tickscope.recorder import _native

_FRAME_SET = "step"


class Steps:
    def __init__(self, intercepts: Intercepts) -> None:
        self._intercepts = intercepts
        self._has_optimizer = self._has_begun = False
        self._stepping: set[int] = set()  # threads
        self._leader: int | None = None  # the id of the optimizer whose steps end frames
        self._followers: set[int] = set()  # those that have stepped since it last did
        # Each optimizer calls this when it is made or unpickled, to wrap its class's `step`.
        intercepts.add(Optimizer, "_patch_step_function", type, self._follow_class)
        kinds = [Optimizer]
        while kinds:
            kinds += type.__subclasses__(kind := kinds.pop())
            if getattr(kind.step, "hooked", False):
                self._follow_class(kind, None)

    def _follow_class(self, kind: type, _result: None) -> None:
        self._has_optimizer = True
        self._intercepts.add(kind, "step", self._begin, self._end)

    def begin_first(self) -> None:
        """The first frame starts with the first batch or forward pass that can be trained on."""
        if self._has_optimizer and not self._has_begun:
            self._has_begun = True
            _native.frame(_FRAME_SET)

    def _begin(self, optimizer: Any) -> tuple[_native.OpenZone, int] | None:
        if get_ident() in self._stepping:  # its base class's, or that of one that it wraps
            return None
        self.begin_first()
        kind = type(optimizer)
        zone = _native.begin_zone(place_of(kind, "step"), f"{kind.__name__}.step")
        self._stepping.add(get_ident())
        return zone, id(optimizer)

    def _end(self, step: tuple[_native.OpenZone, int], _result: object) -> None:
        zone, optimizer = step
        zone.end()
        self._stepping.discard(get_ident())
        if self._leader in (None, optimizer) or optimizer in self._followers:
            self._leader = optimizer
            self._followers.clear()
            _native.frame(_FRAME_SET)
        else:
            self._followers.add(optimizer)
