"""What single zones add to their location: a name, a text, a colour and a call stack."""

from typing import Any

import numpy as np

from tickscope.formats.tracy_file.container import Write
from tickscope.formats.tracy_file.writing.draft import Draft, pack, u24
from tickscope.formats.tracy_file.writing.job import Job
from tickscope.formats.tracy_file.writing.locations import bgr
from tickscope.formats.tracy_file.writing.numbering import Numbering
from tickscope.formats.tracy_terms import zone_text
from tickscope.model.tables import Site
from tickscope.query import rows as tables
from tickscope.store.columns import Array

_KEYS = ("label", "text", "value", "color", "stack_id")


def _text(text: str | None, value: Any, attributes: dict[str, Any]) -> str | None:
    lines = zone_text(text, value) + [f"{key}: {each}" for key, each in attributes.items()]
    return "\n".join(lines) if lines else None


class Extras:
    def __init__(self, job: Job) -> None:
        self._job, self._draft, self._count = job, Draft(), 0
        self._add()  # a placeholder
        self._for_sites = Numbering(self._add_for_site)

    def _add(
        self, label: Any = None, text: str | None = None, color: Any = None, stack_id: Any = None
    ) -> int:
        job = self._job
        numbers = (
            job.stacks.numbers.one(stack_id) if type(stack_id) is int else 0,
            0 if text is None else job.pool.text(text),
            0 if label is None else job.pool.text(str(label)),
            bgr(color) if type(color) is int else 0,
        )
        self._draft.write(b"".join(map(u24, numbers)))
        self._count += 1
        return self._count - 1

    def _add_for_site(self, site_id: int) -> int:
        site: Site = self._job.defined("sites", site_id)
        return self._add(site.name, color=site.color)

    def numbers(self, slices: Array, is_homeless: Array) -> Array:
        """A zone whose site has no location of its own carries the site's name and colour."""
        job, numbers = self._job, np.zeros(len(slices), np.int64)
        numbers[is_homeless] = self._for_sites.many(slices["site_id"][is_homeless])
        if not job.lookups.late("attributes").count_chunks(slices["id"]):
            return numbers
        zone_ids, firsts, members = np.unique(slices["id"], return_index=True, return_inverse=True)
        said = tables.annotations(job.lookups, zone_ids, _KEYS)
        attributes = tables.attributes_of(job.lookups, zone_ids)
        has_any = np.logical_or.reduce([np.not_equal(said[key], np.array(None)) for key in _KEYS])
        has_any[list(attributes)] = True
        places, own = np.flatnonzero(has_any), []
        site_ids = np.where(is_homeless, slices["site_id"].astype(np.int64), -1)[firsts[places]]
        for place, site_id, label, text, value, color, stack_id in zip(
            places.tolist(), site_ids.tolist(), *(said[key][places] for key in _KEYS), strict=True
        ):
            if site_id >= 0:
                site: Site = job.defined("sites", site_id)
                label = site.name if label is None else f"{site.name}: {label}"
                color = site.color if color is None else color
            text = _text(text, value, attributes.get(place, {}))
            own.append(self._add(label, text, color, stack_id))
        numbers = numbers[firsts]
        numbers[places] = own
        return numbers[members]

    def write(self, write: Write) -> None:
        write(pack("Q", self._count))
        self._draft.copy_to(write)
