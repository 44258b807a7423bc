"""One reason why a period was slow, and the sentence that says it."""

import os
from dataclasses import dataclass

from tickscope.model.units import format_duration


@dataclass
class Cause:
    """Its fields are those of the report, and docs/explain.md describes them."""

    kind: str
    name: str
    excess_ns: int
    dur_ns: int = 0
    typical_ns: int = 0
    culprit: str | None = None
    culprit_ran: str | None = None
    culprit_file: str | None = None
    culprit_line: int | None = None
    culprit_process: str | None = None
    held_the_loop: bool = False
    zone: str | None = None
    calls: int | None = None
    typical_calls: float | None = None
    function: str | None = None
    file: str | None = None
    line: int | None = None
    start_ns: int | None = None
    end_ns: int | None = None

    def ran_more_often(self) -> bool:
        usual = self.typical_calls or 0
        return usual > 0 and (self.calls or 0) >= max(1.5 * usual, usual + 1)

    def sentence(self) -> str:
        """Each line stands by the one whose line it is."""
        text, place = self._claim(), _place(self.file, self.line)
        if self.held_the_loop:
            return f"{text}{self._about_culprit() if self.culprit else ''}{place}."
        if self.function not in (None, self.name) and self.kind in _LEADS_TO_FUNCTION:
            text += f", {_LEADS_TO_FUNCTION[self.kind]} {self.function}"
        return f"{text}{place}{self._about_culprit() if self.culprit else ''}."

    def _about_culprit(self) -> str:
        other = str(self.culprit)
        if self.culprit_process:
            other = f"{other} of " * (other != "MainThread") + self.culprit_process
        other += f" in {self.culprit_ran}" if self.culprit_ran else ""
        if self.held_the_loop:
            return f", held by {other}"
        other += _place(self.culprit_file, self.culprit_line)
        match self.kind:
            case "gil" | "lock":
                return f", held by {other}"
            case "cpu":
                return f", which {other} had"
            case "gpu":
                return f", which ran {self.name}"
            case "blocked":
                return f", waiting for {other}"
        return f", until {other} ended" * (self.kind == "zone")

    def _claim(self) -> str:
        name, took = self.name, format_duration(self.dur_ns)
        spent = took + (f" instead of {format_duration(self.typical_ns)}" * (self.typical_ns > 0))
        where = f" in {self.zone}" if self.zone and self.zone != name else ""
        if self.held_the_loop:
            return f"It waited {spent} for {EVENT_LOOP}"
        match self.kind:
            case "zone":
                return self._zone_claim(spent)
            case "unmarked" if self.function:
                return f"{name}, which has no zone, took {spent}{where}"
            case "unmarked":
                return f"Code with no zone took {spent}; a zone or samples would name it"
            case "gc":
                return f"Garbage collection took {spent}{where}"
            case "import":
                return f"Importing {name} took {spent}{where}"
            case "gil" | "lock":
                awaited = "the GIL" if self.kind == "gil" else f"the lock {name}"
                return f"It waited {spent} for {awaited}"
            case "cpu":
                return f"It waited {spent} for a CPU"
            case "gpu":
                return f"It waited {spent}{where} for the GPU"
            case "blocked":
                return f"It was blocked for {spent} in {name}{where}"
        return _UNKNOWN[name].format(
            spent=spent, excess=format_duration(self.excess_ns), where=where
        )

    def _zone_claim(self, spent: str) -> str:
        if self.ran_more_often():
            usual = self.typical_calls or 0
            usually = f"{usual:.3g}" if usual < 100 else f"{usual:,.0f}"
            return f"{self.name} ran {self.calls:,} times instead of {usually}, and took {spent}"
        if not self.typical_ns:
            return f"{self.name}, which does not usually run, took {spent}"
        return f"{self.name} took {spent}"


def _place(file: str | None, line: int | None) -> str:
    return f" ({os.path.basename(file)}{f':{line}' if line else ''})" if file else ""


_LEADS_TO_FUNCTION = {"zone": "mostly in", "unmarked": "mostly in", "blocked": "at"}
EVENT_LOOP, UNMARKED = "the event loop", "code with no zone"
SLOWER, SPREAD, UNSEEN = "the same code, slower", "many small things", "no data"
_UNKNOWN = {
    SLOWER: "Cannot tell: the usual work took {spent}{where}, as it would on a slower CPU",
    SPREAD: "Cannot tell: {excess} is spread over too many things to name one",
    UNSEEN: "Cannot tell: nothing was recorded of what its thread did for {excess}",
}
