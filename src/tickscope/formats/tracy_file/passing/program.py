"""The parts about what the program marked: from the frames to the pools of memory."""

from tickscope.formats import _tracy_tree_totals
from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file.container import UnreadableError
from tickscope.formats.tracy_file.cursor import packing
from tickscope.formats.tracy_file.passing.context import Context

_TREE_BYTES = 1 << 16
_MESSAGE_BYTES, _INFO = 32, 2
_DEEPEST_GPU = 1 << 16
_LAST_GPU_APIS = {11: 5, 12: 8, 13: 9}  # by minor version; its viewer has a table of their names
_ONE_EMPTY_POOL = packing("QQ40xQ16x").pack(1, 0, 2**64 - 1)


def pass_frames(context: Context) -> None:
    for _ in context.each():
        size = 12 if context.fields("QB")[1] else 20

        def remove_images(frames: bytearray, size: int = size) -> None:
            for place in range(size - 4, size):
                frames[place::size] = b"\xff" * (len(frames) // size)

        if "images" in context.changes.without:
            context.edit(size, remove_images)
        else:
            context.pass_over(size)


def pass_sections(context: Context) -> None:
    with context.dropping(is_lost := context.loses(versions.SECTIONS)):
        count = 0
        if context.had(versions.SECTION_CATEGORIES):
            for _ in context.each():
                context.fields("H")
                count += context.pass_over(15)
            context.pass_over(5)
        elif context.had(versions.SECTIONS):
            count = context.pass_over(15)
    context.lost[versions.LOST_SECTIONS] += count * is_lost


def pass_locks(context: Context) -> None:
    with context.part("lock_events"):
        for _ in context.each():
            context.fields("27x")
            context.pass_over(8)
            context.pass_over(12)


def pass_messages(context: Context) -> None:
    size = _MESSAGE_BYTES + 2 * context.had(versions.MESSAGE_LEVELS)

    def remove_levels(messages: bytearray) -> None:
        levels = messages[size - 1 :: size]
        context.lost[versions.LOST_LEVELS] += len(levels) - levels.count(_INFO)
        del messages[size - 1 :: size]
        del messages[size - 2 :: size - 1]

    with context.part("messages"):
        if context.loses(versions.MESSAGE_LEVELS):
            context.edit(size, remove_levels)
        else:
            context.pass_over(size)


def pass_threads(context: Context, totals: _tracy_tree_totals.Totals) -> None:
    context.pass_over(12)  # the extras of zones
    context.fields("QQ")
    for _ in context.each():
        context.fields("25x" + "4x" * context.had(versions.GROUP_HINTS))
        totals.begin_thread(context.number("I"))
        least = 1
        while not totals.is_done():
            data = context.available(_TREE_BYTES, least)
            try:
                context.skip(used := totals.read(data))
            except ValueError as error:
                raise UnreadableError(str(error)) from None
            least = len(data) - used + 1
        for name, size in (("messages", 8), ("samples", 11), ("samples", 11)):
            with context.part(name):
                context.pass_over(size)


def _pass_gpu_timeline(context: Context) -> None:
    left, loses_queries = [context.fields("QQ")[1]], context.loses(versions.GPU_COUNTERS)
    end = "16x" + "2x" * (context.had(versions.GPU_COUNTERS) and not loses_queries)
    while left[-1] or len(left) > 1:
        if left[-1]:
            left[-1] -= 1
            left += context.fields("23xQ")
            if len(left) > _DEEPEST_GPU:
                raise UnreadableError("GPU zones are nested too deeply")
            continue
        left.pop()
        context.fields(end)
        if loses_queries:
            with context.dropping():
                context.fields("H")


def pass_gpus(context: Context) -> None:
    has_counters, is_lost = context.had(versions.GPU_COUNTERS), context.loses(versions.GPU_COUNTERS)
    context.fields("QQ")
    for _ in context.each():
        context.fields("21x")
        with context.dropping():
            api = context.number("B")
        is_too_new = context.new_version < context.old_version and api > _LAST_GPU_APIS.get(
            context.new_version[1], api
        )
        context.put("B", 0 if is_too_new else api)
        context.fields("11x")
        with context.dropping(is_lost):
            context.pass_over(11, None if has_counters else 0)
        for _ in context.each():
            _pass_gpu_timeline(context)
        with context.dropping(is_lost):
            for _ in context.each() if has_counters else ():
                context.fields("H")
                context.lost[versions.LOST_COUNTERS] += context.pass_over(16) * is_lost


def pass_plots_and_memory(context: Context) -> None:
    with context.part("plots"):
        for _ in context.each():
            context.fields("40x")
            context.pass_over(16)
    with context.part("allocations", _ONE_EMPTY_POOL):
        for _ in range(context.fields("QQ")[0]):
            context.pass_over(42, context.fields("8xQ16x")[0])
            context.fields("32x")
