"""The parts about the machine and the code: its topology, and all from the call stacks on."""

from collections import defaultdict

from tickscope.formats.merging import sources
from tickscope.formats.spill import Spill
from tickscope.formats.tracy_file import versions
from tickscope.formats.tracy_file.cursor import packing
from tickscope.formats.tracy_file.image_dictionary import dictionary_for
from tickscope.formats.tracy_file.passing.context import EMPTY, Context
from tickscope.formats.tracy_file.passing.renaming import Renaming
from tickscope.formats.tracy_terms import FIBER_REASON

_CPUS, _HARDWARE_EVENTS, _SWITCH_BYTES = 256, 6, 35
_PIECE_BYTES = 1 << 20
_SYMBOL = "Q3s3sI3s11s"  # its address, name, file, line and image, and the rest


def pass_topology(context: Context) -> None:
    """Without dies, their cores are the package's."""
    has_dies = context.had(versions.DIES)
    for _ in context.each():
        context.fields("I")
        cores = defaultdict[int, list[int]](list)
        with context.dropping(context.loses(versions.DIES)):
            for _ in context.each() if has_dies else range(1):
                context.fields("4x" * has_dies)
                for _ in context.each():
                    core = context.number("I")
                    cores[core] += [cpu for (cpu,) in context.items("I")]
        if context.loses(versions.DIES):
            context.put("Q", len(cores))
            for core, cpus in cores.items():
                context.put(f"IQ{len(cpus)}I", core, len(cpus), *cpus)


def _note_file(context: Context, index: bytes) -> None:
    if context.changes.more_sources:
        context.file_indexes.add(int.from_bytes(index, "little"))


def _rename_frame(context: Context, renaming: Renaming) -> None:
    with context.dropping():
        frame_id, count, image = context.fields("QB3s")
        entries = [context.fields("3s3sIQ") for _ in range(count)]
    entries = renaming.entries(context.strings, frame_id, image, entries)
    context.put("QB3s", frame_id, len(entries), image)
    for entry in entries:
        context.put("3s3sIQ", *entry)
        _note_file(context, entry[1])


def _rename_symbols(context: Context, renaming: Renaming) -> None:
    for _ in context.each():
        with context.dropping():
            address, *place, image, rest = context.fields(_SYMBOL)
        place = [*(renaming.symbol(image, address) or place)[:3]]
        context.put(_SYMBOL, address, *place, image, rest)
        _note_file(context, place[1])


def pass_stacks(context: Context) -> None:
    for _ in context.each():
        context.take(8 * context.number("H"))
    for _ in context.each():
        if context.changes.renaming:
            _rename_frame(context, context.changes.renaming)
            continue
        for _ in context.each("8xB3x"):
            _note_file(context, *context.fields("3x3s12x"))
    context.pass_over(9)  # application info


def pass_images(context: Context) -> None:
    is_trained = context.changes.image_dictionary and "images" not in context.changes.without
    spill, extents = Spill(), []
    with context.dropping(is_trained), context.part("images", bytes(4) + EMPTY):
        context.take(context.number("I"))
        for _ in context.each():
            width, height, _ = header = context.fields("HHB")
            pixels = context.take(width * height // 2)
            if is_trained:
                image = packing("HHB").pack(*header) + pixels
                extents.append((spill.size, len(image)))
                spill.write(image)
    if is_trained:
        dictionary = dictionary_for(spill, extents)
        context.put(f"I{len(dictionary)}sQ", len(dictionary), dictionary, len(extents))
        for extent in extents:
            context.insert(spill.read(*extent))


def pass_scheduler(context: Context) -> None:
    size = _SWITCH_BYTES + context.had(versions.WAKING_CPUS)

    def remove_waking_cpus(switches: bytearray) -> None:
        pairs = zip(switches[24::size], switches[size - 1 :: size], switches[25::size], strict=True)
        context.lost[versions.LOST_WAKING_CPUS] += sum(
            own != waking and reason != FIBER_REASON for own, waking, reason in pairs
        )
        del switches[size - 1 :: size]

    with context.part("cpu_slices", EMPTY * (2 + _CPUS)):
        for _ in context.each():
            context.fields("Q")
            if context.loses(versions.WAKING_CPUS):
                context.edit(size, remove_waking_cpus)
            else:
                context.pass_over(size)
        context.fields("Q")
        for _ in range(_CPUS):
            context.pass_over(18)
    context.pass_over(16)  # each thread's process
    context.pass_over(24)  # and its totals


def pass_symbols(context: Context) -> None:
    context.fields("QQ")
    if context.changes.renaming:
        _rename_symbols(context, context.changes.renaming)
    else:
        for (file,) in context.items("11x3s18x"):
            _note_file(context, file)
    with context.part("machine_code"):
        for _ in context.each():
            context.take(context.number("8xI"))
    context.pass_over(16)
    for _ in context.each():
        context.fields("Q")
        for _ in range(_HARDWARE_EVENTS):
            context.pass_over(8)


def pass_sources(context: Context, built: int) -> None:
    """`built` is in Unix seconds."""
    spill, known = Spill(), []

    def add(path: bytes, text: bytes) -> None:
        known.append(path.decode(errors="backslashreplace"))
        spill.write(b"".join(packing("I").pack(len(each)) + each for each in (path, text)))

    with context.dropping():
        for _ in context.each():
            path, text = context.take(context.number("I")), context.take(context.number("I"))
            if "sources" not in context.changes.without:
                add(path, text)
    if context.changes.more_sources:
        named = {site.file for site in context.strings.sites.values()}
        named.update(map(context.strings.indexed, context.file_indexes))
        named.update(context.changes.renaming.files if context.changes.renaming else ())
        for name, text in sources.found(named - set(known), built):
            add(name.encode(), text)
    context.put("Q", len(known))
    for offset in range(0, spill.size, _PIECE_BYTES):
        context.insert(spill.read(offset, _PIECE_BYTES))
